"""Sharing episodes of Python code among processes, where that is right and has come to pay."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import multiprocessing
import os
import pickle
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from typing import Any

import cloudpickle
import numpy as np

from animatgym.controllers.base import Encoding, Genome, Trials
from animatgym.episodes import EnvError, Source
from animatgym.episodes.loop import play
from animatgym.episodes.players import MOST_ROWS, Genomes
from animatgym.evolve import modules
from animatgym.evolve import workers as pools
from animatgym.fused import bare
from animatgym.processes import Pool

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
        return play(self.source, Genomes(self.encoding, genomes), self.seeds, span, self.measures)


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
            source.travels = _prepare(pool, job, genomes, parts[0], workers)
            if source.travels:
                _seconds_alone, start = (
                    max(_seconds_alone, pools.START_SECONDS),
                    time.perf_counter(),
                )
                size = max(-(-len(rest) // (4 * workers)), least)
                spans = [rest[i : i + size] for i in range(0, len(rest), size)]
                parts += _gather(pool, job, [job.cut(genomes, span) for span in spans], workers)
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


def _prepare(pool: Pool, job: Job, genomes: Sequence[Genome], first: Trials, workers: int) -> bool:
    """Give each worker the job. True if each then repeats the first episode as it went here."""
    source, trial = job.source, job.cut(genomes, range(1))
    if job.encoding.batches:
        source.coexists  # noqa: B018, found once here and not in every worker
    try:
        sent = cloudpickle.dumps(job), cloudpickle.dumps(modules.registered(source))
        setup = sys.path, os.getcwd(), modules.snapshot(), *sent, cloudpickle.dumps(trial)
    except Exception:  # whatever anyone's objects raise when they are pickled
        return False
    for _ in range(2):
        futures = [future for _, future in pool.run(_adopt, [setup] * workers, workers)]
        if not any(future.exception() for future in futures):
            if all(future.result() == first.returns[0] for future in futures):
                return True
            if job.run(*trial).returns[0] != first.returns[0]:
                return True  # no seed fixes its episodes, so there is nothing to compare
        pool.close()  # they may hold an earlier version of the user's code
    return False


def _gather(pool: Pool, job: Job, pieces: list[Any], workers: int) -> list[Trials]:
    results: list[Any] = [None] * len(pieces)
    with contextlib.closing(pool.run(_work, pieces, workers)) as finished:
        for index, future in finished:
            if isinstance(error := future.exception(), BrokenExecutor):
                raise EnvError(
                    f"{job.source.name} crashed a worker process ({str(error).strip()[-120:]}): "
                    "run with one worker to see why"
                ) from error
            results[index] = future.result()
    return results


_job: Job  # in a worker


def _adopt(
    path: list[str], folder: str, snapshot: Any, job: bytes, specs: bytes, trial: bytes
) -> float:
    """Make this worker like the caller's process, and return what the trial gives."""
    global _job
    sys.path[:] = path
    os.chdir(folder)
    _job = pickle.loads(job)
    modules.adopt_registry(pickle.loads(specs), lambda: _job.source.example)
    if not modules.adopt(*snapshot):
        raise ImportError("this worker has other code")
    return _job.run(*pickle.loads(trial)).returns[0]


def _work(genomes: Sequence[Genome], span: range) -> Trials:
    return _job.run(genomes, span)
