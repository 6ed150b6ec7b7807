"""A batch made of separate envs, in which no trial can leave a trace in another."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from animatgym import checks
from animatgym.controllers.spaces import BadObservation, spaces_of
from animatgym.controllers.spaces.parts import NUMERIC, Unbatched, at, joined, named, nested, parts
from animatgym.envs.base import KernelEnv
from animatgym.envs.resets import Setting
from animatgym.episodes import probe
from animatgym.episodes.source import Given, Source, longest
from animatgym.episodes.world import EnvError, World, as_success, blamed


class Copy:
    """An env that starts every trial as new. It is used again only if a reset is seen to bring
    back all that it held after its first one. Else a new env takes its place."""

    def __init__(self, source: Source, env: gym.Env) -> None:
        self.source, self.env = source, env
        self._trusted = isinstance(source, Given) or probe.known_to_forget(env)
        self._used = False
        self._as_new: tuple[int, Setting | None, bytes | None] = 0, None, None

    def reset(self, seed: int, setting: Setting | None, *, again: bool) -> Any:
        """The first observation. `again` says that this seed is likely to come next time too."""
        source = self.source
        if self._trusted:
            return self._first(seed, setting)
        first_seed, first_setting, expected = self._as_new
        same = seed == first_seed and setting is first_setting
        if expected and source.forgets and (seed == first_seed or source.slow):
            observation = self._first(first_seed, first_setting)
            if probe.state(self.env) == expected:
                return observation if same else self._first(seed, setting)
            source.forgets = False
        if self._used:
            self.close()
            self.env = source.new()
        self._used = True
        observation = self._first(seed, setting)
        self._as_new = seed, setting, None
        if source.forgets and (again or source.slow):
            self._as_new = seed, setting, probe.state(self.env)
            source.forgets = self._as_new[2] is not None
        return observation

    def _first(self, seed: int, setting: Setting | None) -> Any:
        # A copy, since an env may keep its options and change them.
        given = {"options": copy.deepcopy(dict(setting))} if setting else {}
        result = self.env.reset(seed=seed, **given)
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise ValueError("it must return (observation, info), as in Gymnasium and unlike Gym")
        return result[0]

    def close(self) -> None:
        self.source.close(self.env)


class Copies(World):
    """Up to `size` envs. Only those whose episodes are running are stepped."""

    def __init__(
        self,
        source: Source,
        env: gym.Env,
        size: int,
        measures: Sequence[str],
        *,
        batched: bool,
        repeats: bool,
    ) -> None:
        """`env` is the first copy. `repeats` says that each copy always gets the same seed."""
        super().__init__(source.name, spaces_of(env), longest(env), measures)
        self.size, self.batched = size, batched
        self._source, self._repeats = source, repeats
        self._copies = [Copy(source, env)]
        self._parts = parts(self.spaces.observation_space)
        self._nested_actions = nested(self.spaces.action_space)
        self._columns: list[Any] = []

    @property
    def env(self) -> gym.Env:
        """The first copy."""
        return self._copies[0].env

    def reset(self, seeds: list[int], running: np.ndarray, settings: Sequence[Setting]) -> Any:
        count = self.left = len(seeds)
        self._seeds, self._running, self._active = seeds, running, list(range(count))
        self.returns, self.successes = [0.0] * count, [False] * count
        self.values = np.zeros((count, len(self.measures)))
        self.lengths = np.zeros(count, int)
        self._taken = 0
        if not self._columns or len(self._columns[0]) != count:
            self._columns = [_column(part, count) for _, part in self._parts]
            self._gather()
        while len(self._copies) < count:
            self._copies.append(Copy(self._source, self._source.new()))
        for i, seed in enumerate(seeds):
            try:
                setting = settings[i] if settings else None
                observation = self._copies[i].reset(seed, setting, again=self._repeats)
                self._put(i, observation)
            except EnvError:
                raise
            except Exception as error:
                raise blamed(self.name, f"in reset(seed={seed})", error) from error
        self._steps = [one.env.step for one in self._copies]
        if self.watches:
            self.refuse_nan(self._batch, running)
        self._common = self._source.common if count > 1 else None
        self._before = self._common and self._common.now()
        return self._handed_out() if self.batched else observation

    def _handed_out(self) -> Any:
        """A user's controller may keep its observations, so it does not get the arrays in use."""
        if not self.watches:
            return self._batch
        return joined(self.spaces.observation_space, (column.copy() for column in self._columns))

    def spoilt(self) -> bool:
        """A good policy can reach shared state that the random steps of the first test did not."""
        if self._common is None or self._common.now() == self._before:
            return False
        self._source.coexists, self.size = False, 1
        return True

    def _gather(self) -> None:
        self._batch = joined(self.spaces.observation_space, iter(self._columns))
        # The usual observation, one array, goes straight into its row.
        plain = isinstance(self._batch, np.ndarray)
        self._usual = (self._batch.shape[1:], self._batch.dtype) if plain else (None, None)

    def _put(self, i: int, observation: object) -> None:
        for k, (path, part) in enumerate(self._parts):
            value, column = at(observation, path), self._columns[k]
            if isinstance(column, np.ndarray):
                value = np.asarray(value)
                if value.shape != part.shape or value.dtype.kind not in "biuf":
                    raise BadObservation(
                        f"the {named('observation', path)} is {value.dtype} of shape "
                        f"{value.shape}, but its space is {part}"
                    )
                if not np.can_cast(value.dtype, column.dtype):  # many envs misdeclare their dtype
                    column = column.astype(np.result_type(value, column))
                    self._columns[k] = column
                    self._gather()
            column[i] = value

    def step(self, actions: Any) -> Any:
        if not self.batched:
            actions = (actions,)
        elif self._nested_actions:
            actions = Unbatched(self.spaces.action_space, actions)
        steps, returns, batch, (shape, dtype) = self._steps, self.returns, self._batch, self._usual
        left = self.left
        self._taken += 1
        try:
            for i in self._active:
                observation, reward, terminated, truncated, info = steps[i](actions[i])
                returns[i] += float(reward)
                if terminated or truncated:
                    self._end(i, info)
                elif getattr(observation, "dtype", 0) is dtype and observation.shape == shape:
                    batch[i] = observation
                else:
                    self._put(i, observation)
                    batch, (shape, dtype) = self._batch, self._usual
        except Exception as error:
            raise blamed(self.name, f"in the trial with seed {self._seeds[i]}", error) from error
        self.reward = reward
        self.info = info
        if self.left != left:
            self._active = self._running.nonzero()[0].tolist()
        if self.watches:
            self.refuse_nan(batch, self._running)
            batch = self._handed_out() if self.batched else batch
        return batch if self.batched else observation

    def _end(self, i: int, info: dict[str, Any]) -> None:
        if not math.isfinite(self.returns[i]):
            raise ValueError("a reward is NaN or infinite")
        self._running[i] = False
        self.left -= 1
        self.lengths[i] = self._taken
        self.successes[i] = as_success(info.get("is_success", False))
        for k, name in enumerate(self.measures):
            core = self._copies[i].env.unwrapped
            if isinstance(core, KernelEnv):
                self.values[i, k] = core.state[name]
            else:
                self.values[i, k] = info[checks.exactly("measure", name, info)]

    def close(self) -> None:
        with contextlib.ExitStack() as stack:  # all of them, even if one raises
            for one in self._copies:
                stack.callback(one.close)


def _column(part: gym.Space, count: int) -> Any:
    if not isinstance(part, NUMERIC):
        return [None] * count
    return np.zeros((count, *(part.shape or ())), part.dtype)
