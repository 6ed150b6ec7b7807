"""What a suite is made of: conditions, each run once for each seed."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from animatgym import checks
from animatgym.controllers.base import Encoding
from animatgym.evolve.grid import CAP, CELLS
from animatgym.evolve.tasks import MAX_TRIALS, Task, get_task

MAX_RUNS = 100_000
BASELINES = ("random", "constant")
METHODS = ("grid", "default", "feed", *BASELINES)


def _check_label(what: str, label: Any) -> None:
    if not (isinstance(label, str) and 0 < len(label) <= 200 and label.isprintable()):
        raise ValueError(f"{what} must be one line of 1 to 200 characters, not {label!r:.50}")


@dataclasses.dataclass(frozen=True, eq=False)
class Condition:
    """One row of a report: a controller, evolved for a task by a method."""

    #: What the report calls the row.
    name: str
    task: Task | str
    #: A controller's name, or an Encoding class. By default, the task's own.
    encoding: str | Callable[..., Encoding] | None = None
    _: dataclasses.KW_ONLY
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    #: What the report calls the table; by default, the task's name. Its rows are compared.
    setting: str = ""
    #: "grid" is the paper's GA and "default" the default method. The baselines "random" and
    #: "constant" evolve nothing, and "feed" is the experiment of Brain in a Box.
    method: str = "grid"
    #: A run stops at success, or after this many. The grid GA makes 100 in a generation.
    evaluations: int = CAP * CELLS
    #: Tasks by label. After a success, the grid GA's last population is evolved again for each.
    again: Mapping[str, Task | str] = dataclasses.field(default_factory=dict)
    again_evaluations: int = 1000 * CELLS
    #: The number of unseen trials that score the result.
    unseen: int = 1024
    #: If not None, in place of the study's.
    runs: int | None = None

    def __post_init__(self) -> None:
        task = get_task(self.task)
        object.__setattr__(self, "setting", self.setting or task.name or "task")
        _check_label("a condition's name", self.name)
        for label in (self.setting, *self.again):
            _check_label("a setting", label)
        checks.one_of("method", self.method, METHODS)
        for name in ("evaluations", "again_evaluations"):
            checks.whole(name, getattr(self, name), CELLS, 10**12)
        checks.whole("unseen", self.unseen, 1, MAX_TRIALS)
        if self.runs is not None:
            checks.whole("runs", self.runs, 1, MAX_RUNS)
        if not (self.encoding is None or isinstance(self.encoding, str) or callable(self.encoding)):
            raise ValueError("encoding must be a name or an Encoding class, with `options` apart")
        if self.again and self.method != "grid":
            raise ValueError('only method="grid" can evolve a population again')

    def make_encoding(self) -> Encoding:
        task = get_task(self.task)
        if callable(self.encoding):
            defaults = task.options.get(getattr(self.encoding, "name", ""), {})
            return checks.call(self.encoding, task.example, **{**defaults, **self.options})
        return task.encoding(self.encoding, **self.options)


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """Conditions, each run with the seeds `first_seed`, `first_seed + 1` and so on."""

    #: Also the name of its folder.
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
        checks.whole("runs", self.runs, 1, MAX_RUNS)
        checks.whole("first_seed", self.first_seed, 0, 2**53)
        labels = [(c.setting, c.name) for c in self.conditions]
        for setting, name in labels:
            if labels.count((setting, name)) > 1:
                raise ValueError(f"two conditions of {setting!r} are called {name!r}: rename one")

    def count(self, condition: Condition, runs: int | None = None) -> int:
        """How many runs a condition gets, if the user asked for `runs`."""
        return 1 if condition.method in BASELINES else runs or condition.runs or self.runs

    def for_controller(
        self, name: str, encoding: str | Callable[..., Encoding], **options: Any
    ) -> Study:
        """This study for one other controller, which gets a row in each of its tables."""
        rows: dict[str, Condition] = {}
        for first in self.conditions:
            if first.method not in BASELINES and first.setting not in rows:
                method = "default" if first.method == "feed" else first.method
                rows[first.setting] = dataclasses.replace(
                    first, name=name, encoding=encoding, options=options, method=method
                )
        return dataclasses.replace(self, conditions=list(rows.values()))
