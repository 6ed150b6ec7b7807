"""Sharing episodes of Python code among processes, where that is right and has come to pay."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import multiprocessing
import os
import pickle
import re
import sys
import threading
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from animatgym.controllers.base import Encoding, Genome, Trials
from animatgym.episodes import EnvError, Source
from animatgym.episodes.loop import play
from animatgym.episodes.players import MOST_ROWS, Genotypes
from animatgym.evolve import modules
from animatgym.evolve import workers as pools
from animatgym.fused import bare
from animatgym.processes import ONE_THREAD, Pool

_seconds_alone = 0.0


@dataclasses.dataclass
class Job:
    """Genomes on seeds. Episode e is genome `e // len(seeds)` on seed `e % len(seeds)`."""

    source: Source
    encoding: Encoding
    seeds: np.ndarray
    measures: Sequence[str]

    def cut(self, genomes: Sequence[Genome], span: range) -> tuple[Sequence[Genome], range]:
        """Only the genomes that these episodes need, and the episodes renumbered."""
        trials = len(self.seeds)
        first, end = span.start // trials, -(-span.stop // trials)
        return genomes[first:end], range(span.start - first * trials, span.stop - first * trials)

    def run(self, genomes: Sequence[Genome], span: range) -> Trials:
        return play(self.source, Genotypes(self.encoding, genomes), self.seeds, span, self.measures)


def share(job: Job, genomes: Sequence[Genome], workers: int) -> list[Trials]:
    """Every episode, in order, in parts."""
    global _seconds_alone
    source, encoding = job.source, job.encoding
    rest = range(len(genomes) * len(job.seeds))
    # In these, a whole batch costs little more than one row.
    wide = encoding.batches and (encoding.act_seconds > 1e-4 or bare(source.example))
    least = MOST_ROWS if wide else 1
    if workers == 1 or len(rest) < 4 * least or not _can_leave(source):
        return [job.run(genomes, rest)]

    def here(span: range) -> Trials:
        global _seconds_alone
        start = time.perf_counter()
        result = job.run(*job.cut(genomes, span))
        _seconds_alone += (seconds := time.perf_counter() - start)
        source.episode_seconds = seconds / len(span)
        return result

    def pays() -> bool:
        expected = source.episode_seconds * len(rest)
        return expected > pools.SEND_SECONDS and _seconds_alone + expected > pools.START_SECONDS

    parts = []
    if source.episode_seconds == math.inf:  # the very first may include compiling
        parts, rest = [here(rest[:least])], rest[least:]
    if pays():
        parts, rest = [*parts, here(rest[:least])], rest[least:]
    if pays():
        pool, lock = _pool(os.getpid())
        with lock:
            briefing = _prepare(pool, job, genomes, parts[0], workers)
            source.travels = briefing is not None
            if briefing:
                _seconds_alone, start = (
                    max(_seconds_alone, pools.START_SECONDS),
                    time.perf_counter(),
                )
                size = max(-(-len(rest) // (4 * workers)), least)
                spans = [rest[i : i + size] for i in range(0, len(rest), size)]
                parts += _gather(
                    pool,
                    job,
                    [(briefing, cloudpickle.dumps(job.cut(genomes, s))) for s in spans],
                    workers,
                )
                source.episode_seconds = (time.perf_counter() - start) * workers / len(rest)
                return parts
    return [*parts, here(rest)]


def _can_leave(source: Source) -> bool:
    """A vector env has its own way to use cores, and a daemon may not have children."""
    free = not (source.vector_env or multiprocessing.current_process().daemon)
    return free and source.twice and source.travels


@functools.cache
def _pool(process: int) -> tuple[Pool, threading.Lock]:
    return Pool(idle_seconds=60), threading.Lock()  # a forked child needs its own


class _Briefing(NamedTuple):
    """What makes a worker like the caller's process. It goes with every piece of a job, since
    loky may replace a worker at any time."""

    token: uuid.UUID
    path: list[str]
    folder: str
    environment: dict[str, str]
    snapshot: tuple[modules.Snapshot, modules.Snapshot]
    job: bytes
    specs: bytes


def _prepare(
    pool: Pool, job: Job, genomes: Sequence[Genome], first: Trials, workers: int
) -> _Briefing | None:
    """None unless each worker repeats the first episode as it went here."""
    source, trial = job.source, job.cut(genomes, range(1))
    if job.encoding.batches:
        source.coexists  # noqa: B018, found once here and not in every worker
    try:
        briefing = _Briefing(
            *(uuid.uuid4(), sys.path, os.getcwd(), dict(os.environ) | ONE_THREAD),
            modules.snapshot(modules.defining(source)),
            cloudpickle.dumps(job),
            cloudpickle.dumps(modules.registered(source)),
        )
        test = briefing, cloudpickle.dumps(trial)
    except Exception:  # whatever anyone's objects raise when they are pickled
        return None
    for _ in range(2):
        futures = [future for _, future in pool.run(_work, [test] * workers, workers)]
        if not any(future.exception() for future in futures):
            if all(future.result().returns[0] == first.returns[0] for future in futures):
                return briefing
            if job.run(*trial).returns[0] != first.returns[0]:
                return briefing  # no seed fixes its episodes, so there is nothing to compare
        pool.close()  # they may hold an earlier version of the user's code
    return None


def _gather(pool: Pool, job: Job, pieces: list[Any], workers: int) -> list[Trials]:
    results: list[Any] = [None] * len(pieces)
    with contextlib.closing(pool.run(_work, pieces, workers)) as finished:
        for index, future in finished:
            if isinstance(error := future.exception(), BrokenExecutor):
                codes = "".join(f", with exit code {x}" for x in re.findall(r"{(.+?)}", str(error)))
                raise EnvError(
                    f"{job.source.name} crashed a worker process{codes}: use one worker to see why"
                ) from error
            results[index] = future.result()
    return results


_briefed: dict[uuid.UUID, Job] = {}  # in a worker, the present job


def _work(briefing: _Briefing, piece: bytes) -> Trials:
    if briefing.token not in _briefed:
        sys.path[:] = briefing.path
        os.chdir(briefing.folder)
        os.environ.clear()
        os.environ.update(briefing.environment)
        job = pickle.loads(briefing.job)
        modules.adopt_registry(pickle.loads(briefing.specs), lambda: job.source.example)
        if not modules.adopt(*briefing.snapshot):
            raise ImportError("a module has changed since it was imported: start Python again")
        _briefed.clear()
        _briefed[briefing.token] = job
    return _briefed[briefing.token].run(*pickle.loads(piece))
