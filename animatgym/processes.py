"""The one pool of worker processes, for populations and for suites."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
#: loky restarts a worker that has grown by this much. Its own 300 MB is one import of JAX.
_ROOM = {"LOKY_MAX_MEMORY_LEAK_SIZE": "2e9"}


class Pool:
    """Each worker is a loky executor of its own, so that one that crashes takes no other with it.

    Unlike multiprocessing, loky can send lambdas, and does not run the user's script again.
    """

    def __init__(self, idle_seconds: float | None = None) -> None:
        self._idle_seconds = idle_seconds
        self._executors: dict[int, Any] = {}

    def _submit(self, worker: int, function: Callable[..., Any], job: Sequence[Any]) -> Future:
        import loky

        if worker not in self._executors:
            self._executors[worker] = loky.ProcessPoolExecutor(
                1,
                timeout=self._idle_seconds,
                initializer=_serve,
                initargs=(os.getpid(),),
                env=ONE_THREAD | _ROOM,
            )
        try:
            with _ctrl_c_held():  # a worker starts here, and inherits this until it can ignore it
                return self._executors[worker].submit(function, *job)
        except BrokenExecutor:  # it has died while it had nothing to do
            self._stop(worker)
            return self._submit(worker, function, job)

    def run(
        self, function: Callable[..., Any], jobs: Sequence[Sequence[Any]], workers: int
    ) -> Generator[tuple[int, Future], None, None]:
        """Yields (the job's index, its finished Future) as they finish. The first jobs go to one
        worker each. Closing this early kills the workers that are busy."""
        waiting = iter(enumerate(jobs))
        running: dict[Future, tuple[int, int]] = {}

        def feed(worker: int) -> None:
            if following := next(waiting, None):
                running[self._submit(worker, function, following[1])] = worker, following[0]

        try:
            for worker in range(workers):
                feed(worker)
            while running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    worker, index = running.pop(future)
                    if future.exception():
                        self._stop(worker)
                    yield index, future
                    feed(worker)
        finally:
            for worker, _ in running.values():
                self._stop(worker)

    def _stop(self, worker: int) -> None:
        self._executors.pop(worker).shutdown(kill_workers=True)

    def close(self) -> None:
        while self._executors:
            self._executors.popitem()[1].shutdown()


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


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
