"""The built-in suites. docs/suite.md gives the origin of each size."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from animatgym import checks, files
from animatgym.controllers.gasnet import VARIANTS
from animatgym.evolve.description import env_options
from animatgym.evolve.grid import CAP, CELLS
from animatgym.evolve.named import TASKS
from animatgym.evolve.tasks import Task
from animatgym.suite.folder import Folder
from animatgym.suite.settings import describe
from animatgym.suite.study import Condition, Study

SUITES = {
    "gasnets": "The thirteen GasNet variants on the gantry, by the paper's GA.",
    "timescales": "Evolved gnet and nchem networks, evolved again at other time scales.",
    "patterns": "The four patterns, for four GasNet variants, the CTRNN and CiTRuS.",
    "memory": "The delayed response, at growing delays.",
    "sensitivity": "gnet, nchem and AddMod at other speeds, mutation widths and levels of noise.",
    "sensitivity-confirm": "The two settings of sensitivity that most favour gas, on fresh seeds.",
    "methods": "The default method beside the paper's GA, at the same budget.",
    "retina": "Five controllers on the gantry with 32 fixed pixels, by the default method.",
    "bib": "Brain in a Box on the feed plane, by NEAT.",
    "quick": "Every task and every controller, briefly, to check an installation.",
}

PATTERNS = [name for name in TASKS if name.startswith("pattern")]
_OTHERS = {"CTRNN": "ctrnn", "CiTRuS": "citrus", "VariableCiTRuS": "variable-citrus"}
_FIVE = ("gnet", "nchem", *_OTHERS)

CONFIRMED_SETTINGS = 2


def get_study(name: str, out: files.StrPath = ".") -> Study:
    """A built-in suite. `sensitivity-confirm` depends on the results in `out`."""
    name = checks.one_of("suite", name, SUITES)
    if name == "sensitivity-confirm":
        conditions, runs, first_seed = _confirm(Path(out)), 20, 1_000_000
    else:
        make, runs, first_seed = _STUDIES[name]
        conditions = make()
    return Study(name, conditions, runs=runs, first_seed=first_seed, description=SUITES[name])


def _varied(task: str, **options: Any) -> Task:
    return dataclasses.replace(TASKS[task], env_options=options)


def _gantry_at(factor: float) -> Task:
    speed = env_options(TASKS["gantry"])["speed"]
    return _varied("gantry", speed=factor * speed)


def _rows(names: Iterable[str], task: Task | str, **fields: Any) -> list[Condition]:
    return [
        Condition(name, task, "gasnet", options={"variant": name}, **fields)
        if name in VARIANTS
        else Condition(name, task, _OTHERS[name], **fields)
        for name in names
    ]


#: The studies that repeat the paper's, or test its findings, keep its rule for success.
_paper_rows = functools.partial(_rows, method="paper-grid")


def _baselines(task: Task | str, setting: str = "") -> list[Condition]:
    return [
        Condition("random actions", task, method="random", setting=setting),
        Condition("blind: best constant action", task, method="constant", setting=setting),
    ]


def _quick() -> list[Condition]:
    # Each pair of env and controller is compiled once, which is most of a first run's time.
    budget = 200 * CELLS
    return [
        *_rows(["gnet", "nchem"], "gantry", evaluations=budget),
        *_rows(["CTRNN"], "gantry-retina", evaluations=budget),
        Condition("MLP", "gantry-retina", "mlp", evaluations=budget),
        *(c for task in PATTERNS for c in _rows(["gnet", "CiTRuS"], task, evaluations=budget)),
        *_rows(["VariableCiTRuS"], "delayed-response", evaluations=budget),
        Condition("BIB", "feed", method="default", evaluations=2 * CELLS, unseen=32, runs=1),
    ]


def _gasnets() -> list[Condition]:
    return [*_paper_rows(VARIANTS, "gantry", evaluations=CAP * CELLS), *_baselines("gantry")]


def _timescales() -> list[Condition]:
    speeds = {"double speed": _gantry_at(2), "quarter speed": _gantry_at(1 / 4)}
    periods = {f"{a}:{b}": _varied("pattern-10-4", ones=a, zeros=b) for a, b in ((5, 2), (20, 8))}
    return [
        *_paper_rows(["gnet", "nchem"], "gantry", again=speeds),
        *_baselines("gantry"),
        *_paper_rows(["gnet", "nchem"], "pattern-10-4", again=periods, evaluations=5000 * CELLS),
        *_baselines("pattern-10-4"),
    ]


def _patterns() -> list[Condition]:
    names = ("gnet", "nchem", "AddMod", "nonspatial", "CTRNN", "CiTRuS")
    return [
        condition
        for task in PATTERNS
        for condition in (*_paper_rows(names, task, evaluations=1000 * CELLS), *_baselines(task))
    ]


def _memory() -> list[Condition]:
    shortest, longest = env_options(TASKS["delayed-response"])["delay"]
    conditions = []
    for factor in (0.2, 1, 10, 100):
        delay = round(factor * shortest), round(factor * longest)
        task, setting = _varied("delayed-response", delay=delay), f"delay {delay[0]}-{delay[1]}"
        conditions += _rows(_FIVE, task, setting=setting, evaluations=300 * CELLS)
        if factor == 1:  # a guess is right half the time, whatever the delay
            conditions += _baselines(task, setting)
    return conditions


def _sensitivity() -> list[Condition]:
    """One factor at a time. At each of the three levels of noise, a wall can outshine a shape."""
    gantry = TASKS["gantry"]
    width = gantry.encoding("gasnet").options["mutation_width"]
    grid: dict[str, tuple[Task, float]] = {
        "defaults": (gantry, width),
        "half speed": (_gantry_at(1 / 2), width),
        "double speed": (_gantry_at(2), width),
        "mutation width / 3": (gantry, width / 3),
        "mutation width x 3": (gantry, width * 3),
        "pixel noise 4": (_varied("gantry", pixel_noise=4.0), width),
        "pixel noise 8": (_varied("gantry", pixel_noise=8.0), width),
        "flickering walls": (_varied("gantry", wall_level=15.0, level_steps=1), width),
    }
    conditions = []
    for setting, (task, step) in grid.items():
        # As the task's default, the width also reaches a row that `for_controller` adds.
        options = {"gasnet": {**gantry.options["gasnet"], "mutation_width": step}}
        varied, names = dataclasses.replace(task, options=options), ("gnet", "nchem", "AddMod")
        conditions += _paper_rows(names, varied, setting=setting, evaluations=3000 * CELLS)
        if setting == "defaults" or "speed" in task.env_options:  # noise is nothing to the blind
            conditions += _baselines(task, setting)
    return conditions


def _confirm(out: Path) -> list[Condition]:
    """The settings where gnet most often has a higher unseen return than nchem, over all pairs of
    the planned runs. A tie goes to the earlier setting."""
    folder, first = Folder(out / "sensitivity"), get_study("sensitivity")
    pair = [c for c in first.conditions if c.name in ("gnet", "nchem")]
    returns = {}
    for condition in pair:
        runs = folder.admit(condition.setting, condition.name, describe(condition)).runs
        seeds = range(first.first_seed, first.first_seed + first.runs)
        if not set(seeds) <= set(runs):
            raise ValueError(f"sensitivity is not complete in {out}: run that suite there first")
        returns[condition.setting, condition.name] = [
            runs[seed]["result"]["unseen_return"] for seed in seeds
        ]

    def lead(setting: str) -> int:
        gas, none = returns[setting, "gnet"], returns[setting, "nchem"]
        return sum((a > b) - (a < b) for a in gas for b in none)

    ranked = sorted(dict.fromkeys(c.setting for c in pair), key=lead, reverse=True)
    return [c for c in pair if c.setting in ranked[:CONFIRMED_SETTINGS]]


def _methods() -> list[Condition]:
    budgets = {"gantry": 2_000_000, "gantry-retina": 300_000}
    budgets |= dict.fromkeys([*PATTERNS, "delayed-response"], 100_000)
    conditions = []
    for task, budget in budgets.items():
        runs = 20 if task == "gantry" else None
        for name, method in (("default method", "default"), ("grid GA", "grid")):
            conditions += [Condition(name, task, method=method, evaluations=budget, runs=runs)]
        conditions += _baselines(task)
    return conditions


def _retina() -> list[Condition]:
    rows = _rows(_FIVE, "gantry-retina", method="default", evaluations=60_000)
    return [*rows, *_baselines("gantry-retina")]


def _bib() -> list[Condition]:
    return [Condition("BIB", "feed", method="feed", evaluations=50 * CELLS, unseen=200)]


#: The conditions, the runs of each, and the first seed.
_STUDIES: dict[str, tuple[Callable[[], list[Condition]], int, int]] = {
    "quick": (_quick, 3, 0),
    "gasnets": (_gasnets, 40, 2000),
    "timescales": (_timescales, 20, 3000),
    "patterns": (_patterns, 20, 4000),
    "memory": (_memory, 20, 5000),
    "sensitivity": (_sensitivity, 10, 6000),
    "methods": (_methods, 10, 1000),
    "retina": (_retina, 20, 7000),
    "bib": (_bib, 10, 0),
}
