"""Where runs take place. Each pool yields (the job's index, its outcome) as they finish."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from animatgym.suite.run import one_line, run

Job = tuple[bytes, int]
Outcomes = Generator[tuple[int, dict[str, Any]], None, None]

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def local(jobs: Sequence[Job], workers: int) -> Outcomes:
    """Each worker is an executor of its own, so that a run that crashes takes no other with it."""
    import loky

    def start() -> Any:
        return loky.ProcessPoolExecutor(
            1, initializer=_serve, initargs=(os.getpid(),), env=_ONE_THREAD
        )

    executors = [start() for _ in range(min(workers, len(jobs)))]
    waiting = iter(enumerate(jobs))
    running: dict[Future, tuple[int, int]] = {}

    def feed(slot: int) -> None:
        if following := next(waiting, None):
            running[executors[slot].submit(run, *following[1])] = slot, following[0]

    try:
        for slot in range(len(executors)):
            feed(slot)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, index = running.pop(future)
                if error := future.exception():
                    executors[slot].shutdown(kill_workers=True)
                    executors[slot] = start()
                feed(slot)
                yield index, {"error": one_line(error)} if error else future.result()
    finally:
        for executor in executors:
            executor.shutdown(kill_workers=bool(running))


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def cluster(jobs: Sequence[Job], address: str) -> Outcomes:
    """Results come back over the network. Dask gives a lost worker's runs to another."""
    try:
        import distributed
    except ImportError:
        raise ValueError("a scheduler needs Dask: pip install 'animatgym[dask]'") from None
    try:
        client = distributed.Client(address, set_as_default=False)
    except OSError as error:
        raise ValueError(f"no Dask scheduler answers at {address}: start it first") from error
    with client:
        indices = {
            client.submit(run, *job, pure=False, priority=-index): index
            for index, job in enumerate(jobs)
        }
        for future in distributed.as_completed(indices, loop=client.loop):
            try:
                outcome = future.result()
            except distributed.client.FutureCancelledError as error:
                raise ConnectionError(f"lost the scheduler {address}: rerun to resume") from error
            except Exception as error:
                outcome = {"error": one_line(error)}
            yield indices[future], outcome
