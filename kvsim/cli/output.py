"""Standard output, which may be a closed pipe or a full disk."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper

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
