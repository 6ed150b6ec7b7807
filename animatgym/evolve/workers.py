"""How many cores to use, and threads for compiled code."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from animatgym import checks

T = TypeVar("T")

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


def in_threads(
    job: Callable[[Any], T], items: Sequence[Any], workers: int, least: int, most: int
) -> list[T]:
    """`job` on slices of `items`, of `least` to `most` each, in order. The caller works too."""
    if len(items) <= (least if workers > 1 else most):
        return [job(items)]
    cuts = [0]
    while cuts[-1] < len(items):
        # Shrinking slices: few of them, yet the threads finish together.
        share = (len(items) - cuts[-1]) // (2 * workers) if workers > 1 else most
        cuts.append(cuts[-1] + min(max(share, least), most))
    waiting = list(range(len(cuts) - 1))[::-1]
    results: list[Any] = [None] * len(waiting)

    def work() -> None:
        try:
            while True:
                try:
                    i = waiting.pop()
                except IndexError:
                    return
                results[i] = job(items[cuts[i] : cuts[i + 1]])
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop too

    others = [_threads(os.getpid()).submit(work) for _ in range(min(workers, len(waiting)) - 1)]
    work()
    for other in others:
        other.result()
    return results
