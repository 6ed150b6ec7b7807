"""A suite on two workers against one, what its curves cost, and how its file scales.

Run it on a quiet machine with two cores or more.
"""

import dataclasses
import tempfile
import time
from pathlib import Path

from animatgym.evolve.budget import Spending
from animatgym.suite import Condition, Results, bench, get_study
from animatgym.suite.curves import Curve
from animatgym.suite.folder import Folder
from animatgym.suite.run import outcome
from animatgym.suite.settings import describe
from benchmarks.common import Row, table


def workers() -> Row:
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
    return Row(what, two, "runs/s", "one worker", one, 1.8)


def curve() -> Row:
    condition = Condition("gnet", "gantry", method="paper-grid", evaluations=100_000)
    encoding = condition.make_encoding()
    outcome(dataclasses.replace(condition, evaluations=100), 0)  # compiles
    evolving = scoring = 0.0
    for seed in range(3):
        method, points = condition.make_method(encoding, seed), Curve()
        start = time.process_time()
        for record in Spending(method, condition.evaluations):
            points.see(record)
        middle = time.process_time()
        points.scored(method.task, encoding, condition.unseen)
        evolving += middle - start
        scoring += time.process_time() - middle
    what = "scoring a learning curve, as a share of a gantry run of up to 1,000 generations"
    return Row(what, 100 * scoring / evolving, "%", target=2)


def storing() -> Row:
    condition = Condition("gnet", "pattern-10-4", evaluations=1000)
    run = outcome(condition, 0)

    def runs_a_second(runs: int) -> float:
        with tempfile.TemporaryDirectory() as out:
            folder = Folder(Path(out))
            row = folder.admit(condition.setting, condition.name, describe(condition))
            folder.save()
            start = time.process_time()
            for seed in range(runs):
                folder.add(row, seed, run)
            folder.save()
            Results(out)
            return runs / (time.process_time() - start)

    few, many = map(runs_a_second, (1000, 10_000))
    return Row("storing and reading 10,000 runs, in CPU time", many, "runs/s", "1,000", few, 0.7)


def measure() -> list[Row]:
    return [workers(), curve(), storing()]


if __name__ == "__main__":
    print(table(measure()))
