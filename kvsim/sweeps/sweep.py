"""`kvsim.sweep`: runs the points that a folder lacks, and saves each as it ends."""

import logging
import os
from collections.abc import Mapping
from contextlib import closing, nullcontext
from typing import Any

from loky import cpu_count

from kvsim.config.loading import Source
from kvsim.errors import InputError
from kvsim.results.folder import ResultWriter, new_manifest, results_folder
from kvsim.results.tables import Tables, load
from kvsim.runner import collector_paused
from kvsim.sim.replay import Progress
from kvsim.sweeps.executors import connect, failure, run_here, run_on_cluster, run_on_cores
from kvsim.sweeps.grid import Task, plan_tasks


def sweep(
    config: Source = None,
    *overrides: Mapping[str, Any],
    out: str | os.PathLike[str],
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    save_csv: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> Tables:
    """Replay every combination in the config's `sweep` section, and save the results in `out`.

    Settings are given as to `kvsim.run`. Points that `out` has already are not run again. `jobs`
    is the number of processes, by default one for each core; `scheduler` is a Dask cluster's
    address. A point that fails has its `error` in the table of points.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs {jobs}: give 1 or more")
    with results_folder(out, save_csv) as output:
        with collector_paused():
            axes, tasks = plan_tasks(config, *overrides, settings)
        manifest = new_manifest(axes, [task.point for task in tasks])
        _fill(ResultWriter(output, manifest, overwrite), tasks, jobs, scheduler, progress)
        tables = load(output)
        if save_csv:
            tables.write_csv(output)
    return tables


def _fill(
    folder: ResultWriter,
    tasks: list[Task],
    jobs: int | None,
    scheduler: str | None,
    progress: Progress | None,
) -> None:
    # An address that is wrong must not cost the results that `overwrite` removes.
    with connect(scheduler) if scheduler else nullcontext() as client:
        folder.begin()
        todo = _to_run(tasks, folder)
        # Live replays would slow each other down, and spoil their measurements.
        live = any(task.config.tensors.text != "none" for task in todo)
        processes = min(1 if live else jobs or cpu_count(), len(todo))
        if client:
            finished = run_on_cluster(todo, client)
        else:
            finished = run_on_cores(todo, processes) if processes > 1 else run_here(todo)
        with closing(finished):
            for done, (task, outcome) in enumerate(finished, 1):
                folder.save(task.point, outcome)
                if progress:
                    progress(done, len(todo))
    folder.finish()


def list_points(
    config: Source = None, *overrides: Mapping[str, Any], **settings: Any
) -> list[dict[str, Any]]:
    """Check a sweep and run nothing. Each point has its value on every axis, and any `error`."""
    axes, tasks = plan_tasks(config, *overrides, settings)
    return [{**{axis: t.point.labels[axis] for axis in axes}, "error": t.error} for t in tasks]


def _to_run(tasks: list[Task], folder: ResultWriter) -> list[Task]:
    """Each point that is missing, once. Those that cannot run are saved with their error."""
    missing = [task for task in tasks if not folder.is_done(task.point)]
    if saved := len(tasks) - len(missing):
        logging.getLogger("kvsim").warning(f"{saved:,} of {len(tasks):,} points are saved already.")
    for task in missing:
        if task.error:
            folder.save(task.point, failure(task.error))
    return [*{task.point.key: task for task in missing if not task.error}.values()]
