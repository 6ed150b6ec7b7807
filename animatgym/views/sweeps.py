"""A policy's unseen score over a grid of env options or reset options."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from animatgym import checks
from animatgym.envs.base import KernelEnv
from animatgym.episodes.players import AnyPolicy
from animatgym.evolve import Task
from animatgym.evolve.named import env_defaults
from animatgym.fused import bare
from animatgym.recording import ColumnTable
from animatgym.views import scores

ENV, RESET = "env_", "option_"  # before an option's name, in its column's

Options = Mapping[str, Any] | None


def map_table(
    policy: AnyPolicy,
    task: Task | str | None = None,
    *,
    env_options: Options = None,
    reset_options: Options = None,
    trials: int | None = None,
) -> ColumnTable:
    """The unseen score of a policy, with a row for each combination of one or two options.

    Args:
        policy: anything that `animatgym.score` takes.
        task: a Task, a task's name or a Gymnasium id; by default the policy's own.
        env_options: keywords for the env. One with a list of values is varied, and one with a
            single value holds in every row. They go over the task's own.
        reset_options: the same, for the `options` of `env.reset`.
        trials: how many of the trials of `score`, which are the same in each row. By default 256,
            or 16 where they are not fused.
    """
    task = scores.task_for(policy, task)
    given = {ENV: _checked("env", env_options), RESET: _checked("reset", reset_options)}
    axes = {p + name: x for p in given for name, x in given[p].items() if is_list(x)}
    if len(axes) not in (1, 2):
        raise ValueError(
            "give a list of values for one or two options, such as "
            f"reset_options={{'x': [30, 75, 120]}}, and not for {len(axes)}"
        )
    cells = math.prod(map(len, axes.values()))
    trials = scores.trials_for(task, policy, trials, cells, "cells")
    for name, values in axes.items():
        if not len(values) or len(set(map(repr, values))) < len(values):
            raise ValueError(f"{option_of(name)} must have some values, and none of them twice")

    def options(prefix: str, cell: scores.Scored) -> dict[str, Any]:
        usual = {name: x[0] if is_list(x) else x for name, x in given[prefix].items()}
        return {name: cell.get(prefix + name, x) for name, x in usual.items()}

    # A wrong name or value is refused before any trial is run.
    for name, values in axes.items():
        for value in values:
            _varied(task, options(ENV, {name: value}), options(RESET, {name: value}))

    rows = []
    made = None
    for values in itertools.product(*axes.values()):
        cell = dict(zip(axes, values, strict=True))
        # The env's options change slowest, and cells that share them share an env.
        if made != (wanted := [repr(x) for name, x in cell.items() if name.startswith(ENV)]):
            varied = _varied(task, options(ENV, cell), {})
            made = wanted
        rows.append(cell | scores.scored(varied, policy, trials, options(RESET, cell))[0])
    return scores.as_table(rows)


def _checked(kind: str, options: Options) -> Mapping[str, Any]:
    if not isinstance(options, Mapping | None):
        raise ValueError(f"{kind}_options must be a dict from each option's name to its values")
    for name, value in (options or {}).items():
        if isinstance(value, Iterator | Set):
            raise ValueError(f"give the values of {name} as a list")
    return options or {}


def is_list(value: object) -> bool:
    """An array and a range are lists too, and text is not."""
    listed = isinstance(value, Sequence) and not isinstance(value, str)
    return listed or getattr(value, "ndim", 0) > 0


def option_of(column: str) -> str:
    return column.partition("_")[2]


def _varied(task: Task, env_options: dict[str, Any], reset_options: dict[str, Any]) -> Task:
    """The task with these env options, once its env has accepted both kinds."""
    varied = task
    if env_options:
        varied = dataclasses.replace(task, env_options={**task.env_options, **env_options})
    try:
        env = varied.example
    except TypeError:
        make = task.env
        known = env_defaults(make) if isinstance(make, str) else checks.defaults(make, KernelEnv)
        for name in env_options:
            checks.exactly("env option", name, {**known, **task.env_options})
        raise
    if found := bare(env):
        found[0].boxed_params(reset_options)
    return varied
