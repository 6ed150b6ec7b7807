"""How many cores to use, and threads for compiled code."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from animatgym import checks

#: Processes take about this long to start, so less work than this stays in the caller's.
START_SECONDS = 2.0
#: A job of less than this is not worth sending to them even when they are running.
SEND_SECONDS = 0.05


def count(workers: int | None) -> int:
    """The number of workers to use: by default, every core that this process may run on."""
    if workers is not None:
        return checks.whole("workers", workers, 1, 1024)
    return _cores(os.getpid())


@functools.cache
def _cores(process: int) -> int:
    import loky

    return loky.cpu_count()  # which knows of affinity, and of a container's quota


@functools.cache
def _threads(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1024, "animatgym")  # started as needed; a forked child needs its own


class Threads(NamedTuple):
    """So many threads, of which the caller's is one, for a job that shares out its own work."""

    size: int

    def __call__(self, job: Callable[[], None]) -> None:
        others = [_threads(os.getpid()).submit(job) for _ in range(self.size - 1)]
        try:
            job()
        finally:
            started = [other for other in others if not other.cancel()]
        for other in started:
            other.result()
