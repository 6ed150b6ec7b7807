"""A suite on two workers against one. Run it on a quiet machine with two cores or more."""

import dataclasses
import tempfile
import time

from animatgym.suite import bench, get_study
from benchmarks.common import Row, table


def measure() -> list[Row]:
    study = get_study("gasnets")
    # Runs of a tenth of the full length, so starting the workers weighs more than it would.
    rows = [
        dataclasses.replace(condition, evaluations=100_000)
        for condition in study.conditions
        if condition.method == "paper-grid"
    ]

    def runs_a_second(conditions: list, runs: int, workers: int) -> float:
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            part = dataclasses.replace(study, conditions=conditions)
            if failures := bench(part, out, workers=workers, runs=runs):
                raise RuntimeError(str(failures[0]))
            return len(conditions) * runs / (time.perf_counter() - start)

    runs_a_second(rows[:1], 1, 1)  # fills the compile cache
    one, two = (runs_a_second(rows, 3, workers) for workers in (1, 2))
    what = "gasnets to 1,000 generations on two workers, start-up included"
    return [Row(what, two, "runs/s", "one worker", one, 1.8)]


if __name__ == "__main__":
    print(table(measure()))
