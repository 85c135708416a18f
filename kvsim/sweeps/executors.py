"""Runs points: in this process, on this machine's cores, or on a Dask cluster."""

import logging
import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from functools import lru_cache

from loky import ProcessPoolExecutor
lazy from distributed import Client

from kvsim.config.resolve import build_setup
from kvsim.errors import InputError, needs_extra
from kvsim.results.folder import Outcome
from kvsim.results.identity import code_hash
from kvsim.runner import collector_paused, simulate
from kvsim.sweeps.grid import Task
from kvsim.traces.assemble import Trace

type Finished = Generator[tuple[Task, Outcome]]


def run_here(tasks: Sequence[Task]) -> Finished:
    for task in tasks:
        try:
            yield task, run_task(task, code_hash())
        except Exception as error:
            yield task, _crash(error)


def run_on_cores(tasks: Sequence[Task], processes: int) -> Finished:
    """If a process dies, the points under way run again one at a time, to find the culprit."""
    queue = deque(tasks)
    while queue:
        pool = ProcessPoolExecutor(processes, initializer=_follow, initargs=(os.getpid(),))
        try:
            _start(pool)
            suspects = yield from _drain(pool, queue, lambda: processes + (processes > 1))
        finally:
            pool.shutdown(kill_workers=True)
        for task in suspects:
            if processes > 1:
                yield from run_on_cores([task], 1)
            else:
                yield task, failure("its process died, perhaps for lack of memory")


def connect(address: str) -> Client:
    with needs_extra("dask"):
        from distributed import Client
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: {error}; start `dask scheduler` there") from None


def run_on_cluster(tasks: Sequence[Task], client: Client) -> Finished:
    """Dask runs a point again if its worker is lost."""

    def room() -> int:
        if client.status != "running":
            raise CancelledError
        return 2 + 2 * sum(client.nthreads().values())

    try:
        if tasks and not client.nthreads():
            logging.getLogger("kvsim").warning("The cluster has no workers yet; waiting for some.")
        yield from _drain(client.get_executor(pure=False), deque(tasks), room)
    except CancelledError, OSError:
        raise InputError("the Dask scheduler is lost; the same command resumes") from None


def _drain(
    executor: Executor, queue: deque[Task], room: Callable[[], int]
) -> Generator[tuple[Task, Outcome], None, list[Task]]:
    """Each task carries its trace, so few are sent at once. Returns those of a broken executor."""
    running: dict[Future[Outcome], Task] = {}
    try:
        while queue or running:
            for _ in range(min(len(queue), room() - len(running))):
                future = executor.submit(run_task, queue[0], code_hash())
                running[future] = queue.popleft()
            for future in wait(running, 5, FIRST_COMPLETED).done:
                error = future.exception()
                if isinstance(error, BrokenExecutor | CancelledError):
                    raise error
                yield running.pop(future), _crash(error) if error else future.result()
    except BrokenExecutor:
        pass
    return list(running.values())


def _crash(error: BaseException) -> Outcome:
    return failure(f"{type(error).__name__}: {error}")


def _start(pool: Executor) -> None:
    """Workers inherit an ignored Ctrl-C, so that one during their imports prints no tracebacks."""
    if threading.current_thread() is threading.main_thread():
        before = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            pool.submit(int)
        finally:
            signal.signal(signal.SIGINT, before)


def _follow(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def run_task(task: Task, expected_code: str) -> Outcome:
    if code_hash() != expected_code:
        return failure("the worker has another version of kvsim; install this one there")
    try:
        with collector_paused():
            return simulate(task.config, build_setup(task.config), _unpickle(task.trace)).outcome()
    except InputError as error:
        return failure(str(error))


def failure(message: str) -> Outcome:
    return Outcome({"error": message})


@lru_cache(maxsize=2)
def _unpickle(data: bytes) -> Trace:
    """Points share a trace, which a replay only reads."""
    trace: Trace = pickle.loads(data)
    return trace
