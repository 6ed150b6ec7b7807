"""Each evolution method beside `evaluate`, and what a new process takes to get going."""

import itertools
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

import animatgym as ag
from animatgym.evolve import Racing
from benchmarks.common import Row, seconds, table

FIRST_EVALUATION = """
import numpy as np, animatgym as ag
encoding = ag.get_task("gantry").encoding()
ag.evaluate("gantry", encoding, [encoding.sample(np.random.default_rng(0))])
"""


def _process(*arguments: str, cache: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of a new Python process."""
    start, settings = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *arguments], env=settings, cwd=cache, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{arguments} failed"
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def _starting() -> list[Row]:
    evolve = "-m", "animatgym", "evolve", "gantry"
    with tempfile.TemporaryDirectory() as cache:

        def best(*arguments: str) -> float:
            return min(_process(*arguments, cache=cache)[0] for _ in range(3))

        cold, compiling = _process(*evolve, "--generations", "1", cache=cache)
        _, running = _process(*evolve, "--evaluations", "300000", cache=cache)
        libraries = best("-c", "import gymnasium, numba")
        return [
            Row(
                "`import animatgym`",
                best("-c", "import animatgym"),
                "s",
                "its two libraries",
                libraries,
            ),
            Row("`evolve gantry` for one generation, compiling", cold, "s", target=20),
            Row("the same, cached", best(*evolve, "--generations", "1"), "s"),
            Row(
                "a second process to its first evaluation",
                best("-c", FIRST_EVALUATION),
                "s",
                target=3,
            ),
            Row(
                "peak memory of `evolve gantry`, compiling or not",
                max(compiling, running),
                "MB",
                target=500,
            ),
        ]


def _racing(population: int, workers: int) -> Row:
    """Beside `evaluate` on as many children of its best genome, so the rest is its own cost."""
    encoding = ag.get_task("gantry").encoding()
    method = Racing("gantry", encoding, seed=0, workers=workers, population=population)
    *_, start = itertools.islice(method, 10)
    state, spent = method.state(), []

    def generations() -> None:
        method.restore(state)
        *_, last = itertools.islice(method, 10)
        spent.append(last.evaluations - start.evaluations)

    children = encoding.offspring([start.best] * 2000, np.random.default_rng(0), np.ones(2000))
    whole, alone = seconds(
        generations, lambda: ag.evaluate("gantry", encoding, children, workers=workers)
    )
    what = f"racing, a population of {population:,}, workers={workers}"
    return Row(what, spent[0] / whole, "evaluations/s", "evaluate", len(children) / alone)


def _python_env() -> Row:
    encoding, rng = ag.get_task("Acrobot-v1").encoding("citrus"), np.random.default_rng(0)
    genomes = [encoding.sample(rng) for _ in range(48)]
    jobs = [lambda n=n: ag.evaluate("Acrobot-v1", encoding, genomes, workers=n) for n in (2, 1)]
    two, one = (len(genomes) / time for time in seconds(*jobs, rounds=3))
    return Row("CiTRuS on Acrobot-v1, two processes", two, "evaluations/s", "one", one)


def measure() -> list[Row]:
    return [*_starting(), _racing(192, 1), _racing(192, 2), _racing(1920, 2), _python_env()]


if __name__ == "__main__":
    print(table(measure()))
