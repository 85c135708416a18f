"""Standard output, which may be a closed pipe or a full disk, and the progress bar."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from io import TextIOWrapper

lazy from rich.console import Console
lazy from rich.progress import Progress

from kvsim.errors import InputError


def open_streams() -> None:
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if sys.stdout is None:
        raise InputError("standard output is closed; to discard it, send it to /dev/null")
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


@contextmanager
def printing() -> Iterator[None]:
    """Around code that only prints. Ends the process quietly if the reader has gone."""
    try:
        try:
            yield
        except SystemExit as stop:
            # rich answers a closed pipe with status 1, which here means a failed point or target.
            raise stop.__context__ if isinstance(stop.__context__, OSError) else stop from None
        finally:
            sys.stdout.flush()
    except OSError as error:
        # Or Python would fail again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(141)
        raise InputError(f"cannot write to standard output: {error.strerror}") from None


_QUIET_S = 1.0


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """Gives a function of (done, total), or None if standard error is not a terminal."""
    shown_from_s = time.monotonic() + _QUIET_S

    @cache
    def start() -> Callable[[int, int], None]:
        console = Console(stderr=True)
        bar = Progress(*Progress.get_default_columns(), "left", console=console, transient=True)
        stack.enter_context(bar)
        task = bar.add_task(label)
        return lambda done, total: bar.update(task, completed=done, total=total)

    def update(done: int, total: int) -> None:
        if time.monotonic() >= shown_from_s:
            start()(done, total)

    with ExitStack() as stack:
        yield update if sys.stderr.isatty() else None
