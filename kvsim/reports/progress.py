"""A progress bar that appears only when a run is long enough to need one."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

lazy from rich.console import Console
lazy from rich.progress import Progress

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
