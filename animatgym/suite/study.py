"""What a suite is made of: conditions, each run once for each seed."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from animatgym import checks
from animatgym.controllers.base import Encoding
from animatgym.controllers.gasnet import Variant
from animatgym.evolve.description import of_encoding, of_task
from animatgym.evolve.grid import CAP, CELLS
from animatgym.evolve.named import get_task
from animatgym.evolve.tasks import MAX_TRIALS, Task
from animatgym.fixed import Frozen

MAX_RUNS = 100_000
BASELINES = ("random", "constant")
GRIDS = ("grid", "paper-grid")
PROTOCOLS = ("grid", "paper-grid", "default", "feed", *BASELINES)


def _check_label(what: str, label: object) -> None:
    if not (isinstance(label, str) and 0 < len(label) <= 200 and label.isprintable()):
        raise ValueError(f"{what} must be one line of 1 to 200 characters, not {label!r:.50}")


@dataclasses.dataclass(frozen=True, eq=False)
class Condition:
    """One row of a report: a controller, evolved for a task by a method.

    Args:
        name: what the report calls the row.
        task: a `Task`, a task's name or a Gymnasium id.
        encoding: a controller's name, or an Encoding class. By default, the task's own.
        options: keywords for the encoding.
        setting: what the report calls the table; by default, the task's name. Its rows are
            compared.
        method: "grid" is the grid GA, "paper-grid" the same with the paper's lenient rule for
            success, and "default" the default method. The baselines "random" and "constant" evolve
            nothing, and "feed" is the experiment of Brain in a Box.
        evaluations: a run stops at success, or after this many. The grid GA makes 100 in a
            generation.
        again: tasks by label. After a success, the grid GA's last population is evolved again for
            each.
        again_evaluations: the budget for each of those.
        unseen: the number of unseen trials that score the result.
        runs: if not None, in place of the study's.
    """

    name: str
    task: Task | str
    encoding: str | Callable[..., Encoding] | None = None
    _: dataclasses.KW_ONLY
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    setting: str = ""
    method: str = "grid"
    evaluations: int = CAP * CELLS
    again: Mapping[str, Task | str] = dataclasses.field(default_factory=dict)
    again_evaluations: int = 1000 * CELLS
    unseen: int = 1024
    runs: int | None = None

    def __post_init__(self) -> None:
        task = get_task(self.task)
        object.__setattr__(self, "setting", self.setting or task.name or "task")
        _check_label("a condition's name", self.name)
        for label in (self.setting, *self.again):
            _check_label("a setting", label)
        own = vars(self)
        own["method"] = checks.one_of("method", self.method, PROTOCOLS)
        for name in ("evaluations", "again_evaluations"):
            own[name] = checks.whole(name, own[name], CELLS, 10**12)
        own["unseen"] = checks.whole("unseen", self.unseen, 1, MAX_TRIALS)
        if self.runs is not None:
            own["runs"] = checks.whole("runs", self.runs, 1, MAX_RUNS)
        own["options"], own["again"] = Frozen(self.options), Frozen(self.again)
        if not (self.encoding is None or isinstance(self.encoding, str) or callable(self.encoding)):
            raise ValueError("encoding must be a name or an Encoding class, with `options` apart")
        if self.again and self.method not in GRIDS:
            raise ValueError('only method="grid" or "paper-grid" can evolve a population again')
        idle = ["again_evaluations"] if not self.again else []
        idle += ["encoding", "options", "evaluations", "runs"] if self.method in BASELINES else []
        for name in idle:
            if own[name] != getattr(Condition, name, {}):
                raise ValueError(
                    f"{name} has no effect on the condition {self.name!r}: leave it out"
                )

    def make_encoding(self) -> Encoding:
        return get_task(self.task).encoding(self.encoding, **self.options)


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """Conditions, each run with the seeds `first_seed`, `first_seed + 1` and so on.

    Args:
        name: also the name of its folder.
        conditions: the rows of its report.
        runs: the number of seeds for each condition.
        first_seed: the seed of each condition's first run.
        description: a sentence for the top of the report.
    """

    name: str
    conditions: Sequence[Condition]
    _: dataclasses.KW_ONLY
    runs: int = 20
    first_seed: int = 0
    description: str = ""

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and re.fullmatch(r"\w[\w-]{0,99}", self.name)):
            raise ValueError(f"a study's name takes letters, digits and hyphens, not {self.name!r}")
        object.__setattr__(self, "conditions", tuple(self.conditions))
        if not self.conditions or not all(isinstance(c, Condition) for c in self.conditions):
            raise ValueError("a study needs a list of one or more Conditions")
        given = (condition.options.get("variant") for condition in self.conditions)
        names = [variant.name for variant in {x for x in given if isinstance(x, Variant)}]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two variants have the name {twice[0]!r}: give each its own")
        vars(self)["runs"] = checks.whole("runs", self.runs, 1, MAX_RUNS)
        vars(self)["first_seed"] = checks.whole("first_seed", self.first_seed, 0, 2**53)
        labels = [(c.setting, c.name) for c in self.conditions]
        for setting, name in labels:
            if labels.count((setting, name)) > 1:
                raise ValueError(f"two conditions of {setting!r} are called {name!r}: rename one")

    def count(self, condition: Condition, runs: int | None = None) -> int:
        """How many runs a condition gets, if the user asked for `runs`."""
        return 1 if condition.method in BASELINES else runs or condition.runs or self.runs

    def for_controller(
        self, name: str, encoding: str | Callable[..., Encoding], **options: object
    ) -> Study:
        """This study for one other controller, which gets a row in each of its tables.

        A table is left out if it differs from an earlier one only in options that this controller
        does not get, such as a GasNet's width of mutation.

        Args:
            name: what the report calls the controller.
            encoding: a controller's name, or an Encoding class.
            options: keywords for the encoding.
        """
        rows: dict[str, Condition | None] = {}
        seen: list[Any] = []
        for first in self.conditions:
            if first.method in BASELINES or first.setting in rows:
                continue
            method = "default" if first.method == "feed" else first.method
            row = dataclasses.replace(
                first, name=name, encoding=encoding, options=options, method=method
            )
            task = get_task(row.task)
            experiment = [
                of_task(task),
                of_encoding(row.make_encoding()),
                row.evaluations,
                row.again,
            ]
            repeats = any(experiment == other and task.options != had for other, had in seen)
            rows[first.setting] = None if repeats else row
            seen.append((experiment, task.options))
        return dataclasses.replace(self, conditions=list(filter(None, rows.values())))
