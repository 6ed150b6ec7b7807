"""Unseen scores with their 95% intervals: what the lesion table and the maps have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy  # which loads `special` on first use

from animatgym import checks
from animatgym.controllers import Controller
from animatgym.envs.resets import ResetOptions
from animatgym.episodes import episodes
from animatgym.episodes.loop import fused_with
from animatgym.episodes.players import AnyPolicy
from animatgym.evolve import Task, get_task, task_of
from animatgym.evolve.evaluation import successes
from animatgym.evolve.tasks import MAX_TRIALS
from animatgym.recording import ColumnTable

MAX_ROWS = 20_000
#: The most trials in a whole table, if they are fused and if they are not.
MAX_FUSED, MAX_UNFUSED = 2**26, 2**20
FUSED_TRIALS, UNFUSED_TRIALS = 256, 16
TAIL = 0.025

#: One row of a table.
Scored = dict[str, object]


def task_for(policy: AnyPolicy, task: Task | str | None) -> Task:
    """The task that is given, or else the policy's own."""
    if task is not None:
        return get_task(task)
    if not isinstance(policy, Controller) or policy.task is None:
        raise ValueError("this policy does not know its task: give one, such as task='gantry'")
    return task_of(policy)


def check_rows(rows: int, what: str) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"{rows:,} {what} are too many: ask for at most {MAX_ROWS:,}")


def trials_for(task: Task, policy: AnyPolicy, trials: int | None, rows: int, what: str) -> int:
    """The trials in each of so many rows, unless that is too much in all."""
    check_rows(rows, what)
    fused = fused_with(task.source, policy) is not None
    if trials is None:
        trials = FUSED_TRIALS if fused else UNFUSED_TRIALS
    trials = checks.whole("trials", trials, 2, MAX_TRIALS)
    most = MAX_FUSED if fused else MAX_UNFUSED
    if rows * trials > most:
        raise ValueError(
            f"{rows:,} {what} of {trials:,} trials each are {rows * trials:,} trials, and the "
            f"limit is {most:,}{'' if fused else ' where they are not fused'}: ask for fewer"
        )
    return trials


def scored(
    task: Task, policy: AnyPolicy, trials: int, options: ResetOptions = None
) -> tuple[Scored, np.ndarray]:
    """The columns of one row, from the trials of `score`; and the return of each trial."""
    result = episodes(task.source, policy, task.unseen_seeds(trials), options=options)
    returns = result.returns[0]
    # Copies of one episode are no sample: they count as one trial, and its score is exact.
    exact = task.deterministic and not np.ptp(returns)
    row: Scored = {"trials": 1 if exact else trials}
    if task.has_success:
        count = int(successes(task, result).sum())
        rate = count / trials
        low, high = (rate, rate) if exact else _clopper_pearson(count, trials)
        row |= {"success": rate, "success_low": low, "success_high": high}
    return row | mean_columns("return", returns), returns


def _clopper_pearson(count: int, n: int) -> tuple[float, float]:
    low = scipy.special.betaincinv(count, n - count + 1, TAIL) if count else 0.0
    high = scipy.special.betaincinv(count + 1, n - count, 1 - TAIL) if count < n else 1.0
    return low, high


def mean_columns(name: str, values: np.ndarray) -> Scored:
    """The mean, and Student's interval for it."""
    mean = values.mean()
    error = values.std(ddof=1) / np.sqrt(len(values))
    margin = scipy.special.stdtrit(len(values) - 1, 1 - TAIL) * error
    return {name: mean, f"{name}_low": mean - margin, f"{name}_high": mean + margin}


def as_table(rows: Sequence[Scored]) -> ColumnTable:
    """With the columns that every row has."""
    names = [name for name in rows[0] if all(name in row for row in rows)]
    return ColumnTable({name: _column([row[name] for row in rows]) for name in names})


def _column(values: list[object]) -> np.ndarray:
    """NumPy would make text of numbers that stand beside text, and a matrix of pairs."""
    kinds = {type(value) for value in values}
    numbers = all(issubclass(kind, int | float | np.number) and kind is not bool for kind in kinds)
    plain = numbers or kinds in ({str}, {bool})
    return np.array(values) if plain else np.fromiter(values, object)


def which_trials(table: ColumnTable) -> str:
    """For a caption."""
    count = table["trials"].max()
    return f"the same {count:,} unseen trials" if count > 1 else "the task's one episode"


def given_table(given: Any) -> ColumnTable | None:
    """A table as it is, and a pandas DataFrame as a table. Anything else may be a policy."""
    if hasattr(given, "itertuples"):
        return ColumnTable({name: _column(given[name].tolist()) for name in given})
    return given if isinstance(given, ColumnTable) else None


def refuse_beside_table(**arguments: object) -> None:
    """A table's trials have been run, so these could have no effect."""
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"{name} has no effect on a table: give it when the table is made")
