"""Where runs take place. Each pool yields (the job's index, its outcome) as they finish."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Generator, Sequence
from typing import Any

from animatgym.evolve import modules
from animatgym.processes import Pool
from animatgym.suite.run import one_line, run

PackedRun = tuple[bytes, int]
Outcomes = Generator[tuple[int, dict[str, Any]], None, None]


def local(jobs: Sequence[PackedRun], workers: int, env_modules: Collection[str]) -> Outcomes:
    snapshot = modules.snapshot(env_modules)  # which never leaves this machine
    sent = [(*job, snapshot) for job in jobs]
    with (
        contextlib.closing(Pool()) as pool,
        contextlib.closing(pool.run(run, sent, workers)) as done,
    ):
        for index, future in done:
            error = future.exception()
            yield index, {"error": one_line(error)} if error else future.result()


def cluster(jobs: Sequence[PackedRun], address: str) -> Outcomes:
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
            # While a result is held, Dask would run it again if its worker died.
            index = indices.pop(future)
            future.release()
            yield index, outcome
