"""Running a suite: whatever its folder does not hold yet."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from animatgym import checks, files
from animatgym.evolve.modules import defining
from animatgym.evolve.named import get_task
from animatgym.evolve.workers import count
from animatgym.suite import pools
from animatgym.suite.folder import Folder, Row, StoredRun
from animatgym.suite.run import changed_since, pack
from animatgym.suite.settings import describe, sources
from animatgym.suite.studies import get_study
from animatgym.suite.study import MAX_RUNS, Condition, Study


class Failure(NamedTuple):
    """A run that raised an error or crashed. The next `bench` tries it again."""

    setting: str
    name: str
    seed: int
    error: str

    def __str__(self) -> str:
        return f"{self.name} on {self.setting}, seed {self.seed}: {self.error}"


def bench(
    suite: str | Study,
    out: files.StrPath,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    runs: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> list[Failure]:
    """Run a suite into the folder `out/NAME`, a file for each run, and return the runs that failed.

    Runs that are there already are kept, so the same call resumes a suite, and more `runs` extend
    it. They go seed by seed through the conditions, so that a part of a suite is balanced.

    Args:
        suite: a name in `SUITES`, or a Study.
        workers: local processes; by default, one for each core.
        scheduler: the address of a Dask scheduler, in place of local workers.
        runs: for each condition, in place of the suite's own number.
        progress: called with (done, total) at the start and after each run.
    """
    if scheduler is not None and workers is not None:
        raise ValueError("give workers or a scheduler, not both: a cluster has its own workers")
    if scheduler is not None and not (isinstance(scheduler, str) and scheduler.strip()):
        raise ValueError(f"scheduler must be an address like tcp://host:8786, not {scheduler!r}")
    workers = count(workers)
    if runs is not None:
        runs = checks.whole("runs", runs, 1, MAX_RUNS)
    study = suite if isinstance(suite, Study) else get_study(suite, out)
    described = [(condition, describe(condition)) for condition in study.conditions]
    with files.locked(Path(out, study.name), "bench"):
        folder = Folder(Path(out, study.name))
        folder.description = folder.description or study.description
        todo, total = _plan(folder, study, described, runs)
        folder.write_plan()
        own = set().union(*(defining(get_task(c.task).source) for c in study.conditions))
        jobs = [(packed, seed) for seed, _, packed in todo]
        outcomes = (
            pools.local(jobs, workers, own) if scheduler is None else pools.cluster(jobs, scheduler)
        )
        return _collect(folder, todo, outcomes, total, progress)


Todo = list[tuple[int, Row, bytes]]


def _plan(
    folder: Folder, study: Study, described: list[tuple[Condition, Any]], runs: int | None
) -> tuple[Todo, int]:
    """The runs that are missing, seed by seed, and the number of all runs."""
    todo, total = [], 0
    for condition, settings in described:
        row = folder.row(condition.setting, condition.name)
        if condition.method == "grid" and any(_was_grid(run) for run in row.runs.values()):
            condition = dataclasses.replace(condition, method="paper-grid")
            settings = settings | {"method": "paper-grid"}
        code = sources(condition)
        folder.admit(
            condition.setting, condition.name, settings | ({"sources": code} if code else {})
        )
        planned, packed = study.count(condition, runs), pack(condition, settings)
        row.planned, total = max(row.planned, planned), total + planned
        if changed := changed_since(condition, row.runs.values()):
            raise ValueError(
                f"the runs of {row.name!r} on {row.setting!r} in {folder.path} are of another "
                f"experiment ({changed}): use another folder or another name"
            )
        seeds = range(study.first_seed, study.first_seed + planned)
        todo += [(seed, row, packed) for seed in seeds if seed not in row.runs]
    return sorted(todo, key=lambda job: job[0]), total


def _was_grid(run: StoredRun) -> bool:
    """In format version 1, "grid" meant the paper's rule, and a row goes on as it was begun."""
    return bool(run["version"] == 1 and run["settings"]["method"] == "paper-grid")


def _collect(
    folder: Folder,
    todo: Todo,
    outcomes: pools.Outcomes,
    total: int,
    progress: Callable[[int, int], object] | None,
) -> list[Failure]:
    failures, progress = [], progress or (lambda done, total: None)
    progress(total - len(todo), total)
    with contextlib.closing(outcomes):
        for done, (index, outcome) in enumerate(outcomes, total - len(todo) + 1):
            seed, row, _ = todo[index]
            folder.write_run(row, seed, outcome)
            if "error" in outcome:
                failures.append(Failure(row.setting, row.name, seed, outcome["error"]))
            progress(done, total)
    return sorted(failures)
