"""Sharing a population out: threads for compiled code, and processes for Python."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from animatgym import checks

T = TypeVar("T")

#: Processes take about this long to start, so less work than this stays in the caller's.
START_SECONDS = 2.0
#: A job of less than this is not worth sending to them even when they are running.
SEND_SECONDS = 0.02

_seconds_alone = 0.0


def count(workers: int | None) -> int:
    """The number of workers to use: by default, every core that this process may run on."""
    if workers is not None:
        return checks.whole("workers", workers, 1, 1024)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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


def in_processes(job: Callable[[Any], T], items: Sequence[Any], workers: int) -> list[T]:
    """`job` on slices of `items`, in order: in other processes, once that has come to pay."""
    global _seconds_alone
    if workers == 1 or len(items) < 3:
        return [job(items)]
    start = time.perf_counter()
    first, rest = job(items[:1]), items[1:]
    expected = (time.perf_counter() - start) * len(rest)
    if expected < SEND_SECONDS or _seconds_alone + expected < START_SECONDS:
        results = [first, job(rest)]
        _seconds_alone += time.perf_counter() - start
        return results

    import loky  # unlike multiprocessing, it can send lambdas, and does not rerun the user's script

    _seconds_alone = START_SECONDS
    size = -(-len(rest) // (4 * workers))
    pool = loky.get_reusable_executor(workers, timeout=60, initializer=_ignore_ctrl_c)
    try:
        with _ctrl_c_held():  # workers start here, and inherit this until they can ignore it
            futures = [pool.submit(job, rest[i : i + size]) for i in range(0, len(rest), size)]
        return [first, *(future.result() for future in futures)]
    except BaseException:
        pool.shutdown(wait=False, kill_workers=True)
        raise


def _ignore_ctrl_c() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the caller decides what it means


@contextlib.contextmanager
def _ctrl_c_held() -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
