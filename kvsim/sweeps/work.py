"""Runs one point, in whichever process it lands."""

import pickle
from functools import lru_cache

from kvsim.config.resolve import build_setup
from kvsim.errors import InputError
from kvsim.results.folder import Outcome
from kvsim.results.identity import code_hash
from kvsim.runner import collector_paused, simulate
from kvsim.sweeps.grid import Task
from kvsim.traces.assemble import Trace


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
