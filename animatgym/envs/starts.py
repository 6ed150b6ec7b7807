"""Reset options as the fused rollout takes them.

The lanes of a block share one `p`. So trials are sorted into groups that agree in every parameter
that is read during an episode. If they differ in others, each trial's first state is made alone.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from animatgym.envs.base import KernelEnv
from animatgym.envs.dynamics import Dynamics, episode
from animatgym.envs.options import all_read
from animatgym.envs.resets import Resets, Setting, Varied, distinct
from animatgym.envs.single_kernels import for_python
from animatgym.lanes import Kernel, Records, at_width, cast, fields
from animatgym.lanes.reading import fields_read

_ENDLESS = np.array([np.iinfo(np.int64).max])
_NO_STATES = np.zeros((0, 0), np.uint32)
_NUMBERS = {int, float, np.int64, np.float64}


class Starts(NamedTuple):
    """How some trials start, in the order in which they are run."""

    params: Records  # of each group
    ends: np.ndarray = _ENDLESS  # the trial before which each group ends
    states: np.ndarray = _NO_STATES  # (trials, words); or none, if the group's `p` makes them
    order: np.ndarray | None = None  # the trials' own numbers, if they have been sorted


def starts_of(env: KernelEnv, seeds: np.ndarray, resets: Resets | None) -> Starts:
    """For the trials with these uint64 seeds."""
    if resets is None or not resets.settings:
        return Starts(env.boxed_params())
    if len(resets.settings) == 1:
        return Starts(env.boxed_params(dict(resets.settings[0])))
    params, places = _params_of(env, resets.settings)
    which = places[resets.which]
    raw = params.view(np.uint8).reshape(len(params), -1)
    words = raw.view(f"u{math.gcd(params.itemsize, 8)}")  # which are quicker to compare
    differences = np.zeros_like(words[0])
    _mark_differences(words, differences)
    varies = differences.view(np.uint8)
    later, only_first = _bytes_read(env.dynamics, params.dtype)
    starts = Starts(params[:1])
    if varies[later].any():
        telling = raw[:, later & (varies != 0)]
        _, firsts, groups = np.unique(telling, axis=0, return_index=True, return_inverse=True)
        groups = groups.ravel()[which]
        order = np.argsort(groups, kind="stable")
        present, sizes = np.unique(groups, return_counts=True)
        starts = Starts(params[firsts[present]], np.cumsum(sizes), order=order)
        seeds = seeds[order]
        which = which[order]
    if varies[only_first].any():
        states = np.empty((len(seeds), env.dynamics.words), np.uint32)
        _first_states(env.dynamics)(params, which, seeds, states)
        starts = starts._replace(states=states)
    return starts


def _params_of(env: KernelEnv, settings: Sequence[Setting]) -> tuple[np.ndarray, np.ndarray]:
    """Some records, and the place of each setting's among them."""
    if _takes_arrays(env) and (arrays := _as_arrays(settings)):
        records = all_read(env.many_reset_params, arrays)
        return np.ascontiguousarray(records), np.arange(len(settings))
    kept, places = distinct(settings)
    boxed = [env.boxed_params(dict(setting)) for setting in kept]
    params = np.zeros(len(boxed), boxed[0].dtype)
    raw = params.view(np.uint8).reshape(len(params), -1)  # records are slow to assign
    for i, one in enumerate(boxed):
        if one.dtype != params.dtype:
            raise ValueError(
                f"{type(env).__name__}.reset_params gives parameters of other types for {kept[i]} "
                f"than for {kept[0]}: write the options into a copy of self.params"
            )
        raw[i] = one.view(np.uint8)
    return params, places


def _takes_arrays(env: KernelEnv) -> bool:
    """A parent's `many_reset_params` would skip a subclass's `reset_params`."""
    names = {"reset_params", "many_reset_params", "boxed_params"}
    nearest = next(owner for owner in (env, *type(env).__mro__) if names & set(vars(owner)))
    return nearest is not KernelEnv and "many_reset_params" in vars(nearest)


def _as_arrays(settings: Sequence[Setting]) -> dict[str, np.ndarray] | None:
    """A float64 array for each option, if all the settings give numbers for the same options."""
    if isinstance(settings, Varied):
        numbers = all(values.dtype.kind in "iuf" for values in settings.arrays.values())
        if not (numbers and set(map(type, settings.common.values())) <= _NUMBERS):
            return None
        given = {name: np.full(len(settings), x, float) for name, x in settings.common.items()}
        return given | {name: values.astype(float) for name, values in settings.arrays.items()}
    if len(set(map(len, settings))) > 1:
        return None
    lists = {name: [setting.get(name) for setting in settings] for name in settings[0]}
    if not all(set(map(type, values)) <= _NUMBERS for values in lists.values()):
        return None
    return {name: np.fromiter(values, float, len(values)) for name, values in lists.items()}


@for_python
def _mark_differences(raw: np.ndarray, varies: np.ndarray) -> None:
    """Mark the bits in which some row differs from the first."""
    for i in range(1, len(raw)):
        for b in range(len(varies)):
            varies[b] |= raw[i, b] ^ raw[0, b]


@functools.cache
def _bytes_read(dynamics: Dynamics, layout: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Which bytes of `p` may be read after `start`, and which hold the other parameters."""
    read = [fields_read(kernel, 0) for kernel in (dynamics.advance, dynamics.aim, dynamics.sense)]
    later = np.zeros(layout.itemsize, bool)
    only_first = np.zeros(layout.itemsize, bool)
    for name, (dtype, offset, *_) in (layout.fields or {}).items():
        marks = later if any(names is None or name in names for names in read) else only_first
        marks[offset : offset + dtype.itemsize] = True
    return later, only_first


@functools.cache
def _first_states(dynamics: Dynamics) -> Kernel:
    begin = episode(dynamics).begin
    layout = dynamics.state

    @for_python
    def first_states(
        params: Records, which: np.ndarray, seeds: np.ndarray, states: np.ndarray
    ) -> None:
        for i in range(len(seeds)):
            begin(params[which[i]], fields(states[i], layout), cast(seeds[i], np.uint64))

    return at_width(first_states, 1)
