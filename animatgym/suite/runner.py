"""Running a suite: whatever its folder does not hold yet."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from animatgym import checks, files
from animatgym.evolve.workers import count
from animatgym.suite import pools
from animatgym.suite.folder import Folder
from animatgym.suite.run import pack
from animatgym.suite.settings import describe, sources
from animatgym.suite.studies import get_study
from animatgym.suite.study import MAX_RUNS, Study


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
        checks.whole("runs", runs, 1, MAX_RUNS)
    study = suite if isinstance(suite, Study) else get_study(suite, out)
    folder = Folder(Path(out, study.name))
    folder.description = folder.description or study.description

    todo, total = [], 0
    for condition in study.conditions:
        settings = describe(condition) | ({"sources": s} if (s := sources(condition)) else {})
        row = folder.admit(condition.setting, condition.name, settings)
        planned, packed = study.count(condition, runs), pack(condition)
        row.planned, total = max(row.planned, planned), total + planned
        seeds = range(study.first_seed, study.first_seed + planned)
        todo += [(seed, row, packed) for seed in seeds if seed not in row.runs]
    todo.sort(key=lambda job: job[0])
    folder.write_plan()

    jobs = [(packed, seed) for seed, _, packed in todo]
    outcomes = pools.local(jobs, workers) if scheduler is None else pools.cluster(jobs, scheduler)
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
