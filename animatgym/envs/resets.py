"""The `options` of `reset` for many trials: one setting for all, or one for each."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from animatgym.envs.base import KernelEnv

#: What one `reset` takes.
Setting = Mapping[str, Any]
#: What a user may give: one setting, a list of them, or a dict with arrays of values.
ResetOptions = Setting | Sequence[Setting] | None


class Varied(Sequence[Setting]):
    """Settings that are kept as an array of values for each option that varies."""

    def __init__(self, arrays: dict[str, np.ndarray], common: Setting) -> None:
        lengths = {name: len(values) for name, values in arrays.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the reset options have different numbers of values: {lengths}")
        self.arrays = arrays
        self.common = common
        self._length = max(lengths.values())

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, i: Any) -> Any:
        if isinstance(i, slice | np.ndarray):
            return Varied({name: values[i] for name, values in self.arrays.items()}, self.common)
        return {**self.common, **{name: values.item(i) for name, values in self.arrays.items()}}


def settings_in(options: ResetOptions, env: gym.Env) -> Sequence[Setting]:
    """One or more settings. An env may take an array as one value, so that an array means a value
    for each trial only where a kernel env has one number of that name among its parameters."""
    if options is None:
        return [{}]
    if isinstance(options, Varied):
        return options
    if isinstance(options, Mapping):
        core = env.unwrapped
        layout = core.boxed_params().dtype if isinstance(core, KernelEnv) else np.dtype([])
        numbers = [name for name in options if name in (layout.names or ())]
        numbers = [name for name in numbers if not layout[name].shape]
        arrays = {name: np.array(options[name]) for name in numbers if np.ndim(options[name]) == 1}
        common = {name: value for name, value in options.items() if name not in arrays}
        return Varied(arrays, common) if arrays else [common]
    return listed(options)


def listed(options: Sequence[Setting]) -> list[Setting]:
    """A setting for each trial, checked."""
    is_list = isinstance(options, Sequence | np.ndarray) and not isinstance(options, str)
    if not (is_list and all(issubclass(kind, Mapping) for kind in set(map(type, options)))):
        raise ValueError(
            "reset options must be a dict, or a list with a dict for each trial, "
            f"not {options!r:.80}"
        )
    return list(options)


class Resets(NamedTuple):
    """Trial i is reset with `settings[which[i]]`."""

    settings: Sequence[Setting]
    which: np.ndarray

    @classmethod
    def of(cls, options: ResetOptions, env: gym.Env, trials: int) -> Resets | None:
        """What a user has given for so many trials of this env. None if that is nothing."""
        if options is None:
            return None
        settings = settings_in(options, env)
        if isinstance(options, Mapping) and not isinstance(settings, Varied):
            return cls(settings, np.zeros(trials, int)) if options else None
        if len(settings) != trials:
            raise ValueError(f"there are reset options for {len(settings)} trials, not {trials}")
        return cls(settings, np.arange(trials)) if trials else None

    def at(self, trial: int) -> Setting:
        return self.settings[int(self.which[trial])]

    def part(self, trials: slice) -> Resets:
        """Those of some trials."""
        if len(self.settings) < len(self.which) or len(self.settings) == 1:
            return Resets(self.settings, self.which[trials])
        used = self.which[trials]
        if isinstance(self.settings, Varied):
            return Resets(self.settings[used], np.arange(len(used)))
        return Resets([self.settings[k] for k in used.tolist()], np.arange(len(used)))


class DefaultReset(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Gives options to every `reset`, under any that the caller gives. It is how the env of a task
    has the task's `reset_options`, and it costs no fused rollout.

    Args:
        env: any env.
        options: one setting, or n of them. The episode with seed s gets setting `s % n`, and one
            with no seed gets the next.
    """

    def __init__(self, env: gym.Env, options: ResetOptions) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, options=options)
        super().__init__(env)
        self.settings = settings_in(options, env)
        if not self.settings:
            raise ValueError("the list of reset options is empty")
        self._last = -1

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._last = (self._last + 1 if seed is None else int(seed)) % len(self.settings)
        own = copy.deepcopy(dict(self.settings[self._last]))
        return self.env.reset(seed=seed, options=(own | (options or {})) or None)


def default_settings(env: gym.Env) -> Sequence[Setting]:
    """Those of the outermost DefaultReset around an env. Empty if there is none."""
    while isinstance(env, gym.Wrapper):
        if isinstance(env, DefaultReset):
            return env.settings
        env = env.env
    return ()


def with_defaults(
    defaults: Sequence[Setting], seeds: np.ndarray, given: Resets | None
) -> Resets | None:
    """What a DefaultReset with these settings would pass on, for each of the uint64 seeds."""
    if not defaults:
        return given
    own = Resets(defaults, (seeds % np.uint64(len(defaults))).astype(int))
    if given is None:
        return own
    if len(defaults) == 1 and isinstance(given.settings, Varied):
        common = {**defaults[0], **given.settings.common}
        return Resets(Varied(given.settings.arrays, common), given.which)
    _, firsts, which = np.unique(
        own.which * len(given.settings) + given.which, return_index=True, return_inverse=True
    )
    return Resets([{**own.at(i), **given.at(i)} for i in firsts], which)


def distinct(settings: Sequence[Setting]) -> tuple[list[Setting], np.ndarray]:
    """The settings without repeats, and the place of each among those."""
    places: dict[object, int] = {}
    kept: list[Setting] = []
    which = []
    for setting in settings:
        # The settings keep their values alive, so no two have the same id.
        key = tuple(
            (name, repr(x) if type(x) in (bool, int, float, str, np.float64) else id(x))
            for name, x in setting.items()
        )
        which.append(places.setdefault(key, len(kept)))
        if len(places) > len(kept):
            kept.append(setting)
    return kept, np.array(which, int)
