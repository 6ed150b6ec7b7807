"""The Gymnasium VectorEnv shell around an environment's kernels."""

from __future__ import annotations

import copy
import functools
import math
import numbers
from collections.abc import Sequence
from typing import Any, TypeGuard

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from animatgym import checks
from animatgym.envs.base import MAX_SEED, MAX_STEPS, KernelEnv, assigned_by_itself
from animatgym.envs.single_kernels import HIGH, LOW
from animatgym.envs.vector_kernels import (
    ENDED,
    FLAGS,
    STEPPED,
    SUCCESS,
    TERMINATED,
    TRUNCATED,
    vector_kernels,
)
from animatgym.fixed import read_only
from animatgym.lanes import WIDTH, aligned
from animatgym.overrides import overrides

#: The most envs, and the most numbers in all their observations and states together.
MAX_ENVS = 2**22
MAX_NUMBERS = 2**28

_SPACES = "observation_space", "action_space", "single_observation_space", "single_action_space"
_FIXED = "num_envs", "autoreset_mode", *_SPACES


def runs_as_kernels(env: gym.Env) -> TypeGuard[KernelEnv]:
    """False for a wrapper, or if a subclass has put Python code where the kernels would skip it."""
    return isinstance(env, KernelEnv) and not overrides(env, KernelEnv, "reset", "step", "look")


def check_size(num_envs: int, numbers_each: int = 1) -> int:
    return checks.whole("num_envs", num_envs, 1, min(MAX_ENVS, MAX_NUMBERS // numbers_each))


class KernelVectorEnv(VectorEnv):
    """`num_envs` copies of a KernelEnv, which give what a SyncVectorEnv would, bit for bit.

    `gym.make_vec` makes one, and passes on `autoreset_mode` and `max_episode_steps`.

    Args:
        env: a KernelEnv with no wrappers, and no `step`, `reset` or `look` of its own.
        num_envs: how many copies.
        autoreset_mode: when an env whose episode has ended starts the next one.
        max_episode_steps: a time limit, as `gym.make` takes it.
    """

    def __init__(
        self,
        env: KernelEnv,
        num_envs: int,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
    ) -> None:
        self._env = env  # first, as Gymnasium 1.1 closes even a vector env that was refused
        if not runs_as_kernels(env):
            raise ValueError(f"{env} is wrapped or has its own step or reset: use a SyncVectorEnv")
        words = env.dynamics.words
        self.num_envs = check_size(num_envs, len(env.elements) + words)
        if not isinstance(autoreset_mode, AutoresetMode):
            checks.one_of("autoreset_mode", autoreset_mode, [m.value for m in AutoresetMode])
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**env.metadata, "autoreset_mode": self.autoreset_mode}
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self._action_shape = (self.num_envs, *(env.action_space.shape or ()))
        self._limit = MAX_STEPS
        if max_episode_steps is not None:
            self._limit = checks.whole("max_episode_steps", max_episode_steps, 1, 2**63)

        lanes = self.num_envs + -self.num_envs % WIDTH
        #: The seeds of the next episodes.
        self._seeds = np.random.default_rng().bit_generator.random_raw(lanes)
        self._all = np.ones(lanes, bool)
        self._ended = np.zeros(lanes, bool)
        self._waiting = False
        #: The boxed parameters of the present episodes, each with the envs that have them.
        self._groups: list[tuple[np.ndarray, np.ndarray]] = []
        self._shape = (self.num_envs, *env._shape)
        self._dtype = env._dtype
        self._bind()
        # Once `cached_property` has written to a dict that shares its keys, Python 3.11 reads
        # every attribute slowly. This one has its own.
        self.__dict__ = dict(vars(self).items())

    # Made only when asked for, since they take longer than a short episode of every env.
    @functools.cached_property
    def observation_space(self) -> gym.Space:  # type: ignore[override]
        return batch_space(self.single_observation_space, self.num_envs)

    @functools.cached_property
    def action_space(self) -> gym.Space:  # type: ignore[override]
        return batch_space(self.single_action_space, self.num_envs)

    def _bind(self) -> None:
        env = self._env
        words = env.dynamics.words
        self._memory = aligned(len(self._all) // WIDTH, words).view(np.uint32)
        self._spare = aligned(words + env.box.shape[1] + len(env.elements) + WIDTH).view(np.uint32)
        self._kernels = vector_kernels(env.dynamics, self._dtype.type, math.prod(env._shape))

    def __getstate__(self) -> dict[str, Any]:
        state = {name: v for name, v in vars(self).items() if name not in ("_kernels", "_spare")}
        # None stands for the env's own parameters, of which joblib would make a second array.
        usual = self._env.boxed_params()
        return state | {"_groups": [(None if p is usual else p, m) for p, m in self._groups]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # A loaded array may be read-only, or a map of its file, and kernels check for neither.
        for name in ("_seeds", "_all", "_ended"):
            vars(self)[name] = np.array(state[name])
        usual = self._env.boxed_params()
        self._groups = [(usual if p is None else np.array(p), np.array(m)) for p, m in self._groups]
        self._bind()
        self._memory[:] = state["_memory"]

    def __setattr__(self, name: str, value: object) -> None:
        """Refuse an assignment that the kernels would ignore."""
        if not name.startswith("_") and hasattr(self, "_kernels"):
            if name in _FIXED:
                ignored = value != getattr(self, name)
            else:
                ignored = self._belongs_to_each(name) and not assigned_by_itself(self)
            if ignored:
                raise AttributeError(
                    f"{name} cannot be assigned on a native vector env, whose kernels would ignore "
                    'it: give options to gym.make_vec, or use vectorization_mode="sync"'
                )
        super().__setattr__(name, value)

    def _belongs_to_each(self, name: str) -> bool:
        """Whether this names something of the single envs, and nothing of the vector env."""
        if hasattr(self, name) and name != "field":
            return False
        return name in dir(self._env) or self._env._is_built_in(name)

    @property
    def render_mode(self) -> str | None:
        return self._env.render_mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        self._env.render_mode = mode

    @property
    def np_random(self) -> np.random.Generator:
        """Assigning a generator makes it draw the seed of each env's next episode."""
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._seeds[: self.num_envs] = generator.bit_generator.random_raw(self.num_envs)
        self._np_random = generator
        self._np_random_seed = -1  # Gymnasium's mark for an unknown seed

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Env i gets `seed + i`, or `seed[i]`. `options["reset_mask"]` picks the envs to reset,
        and any other options hold for their next episode only."""
        options = dict(options or {})
        chosen = self._chosen(options.pop("reset_mask")) if "reset_mask" in options else self._all
        params = self._env.boxed_params(options)
        if seed is not None:
            self._sow(seed, chosen)
        self._begin(params, chosen)
        self._ended = self._ended & ~chosen
        self._waiting = self._waiting and bool(self._ended.any())
        return self._observe(), {}

    def _chosen(self, mask: ArrayLike) -> np.ndarray:
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != (self.num_envs,) or not mask.any():
            raise ValueError(f"reset_mask must be {self.num_envs} bools, at least one of them true")
        if not (self._groups or mask.all()):
            raise gym.error.ResetNeeded("reset every env before resetting only some")
        chosen = np.zeros_like(self._all)
        chosen[: self.num_envs] = mask
        return chosen

    def _sow(self, seed: object, chosen: np.ndarray) -> None:
        count = self.num_envs
        if isinstance(seed, numbers.Number):
            first = checks.whole("seed", seed, 0, MAX_SEED - count + 1)
            np.copyto(
                self._seeds[:count], np.arange(count, dtype="u8") + first, where=chosen[:count]
            )
            super().reset(seed=first)
            return
        if not (isinstance(seed, Sequence | np.ndarray) and len(seed) == count):
            raise ValueError(f"seed must be a whole number or a list of {count} seeds")
        if isinstance(seed, np.ndarray) and seed.dtype == np.uint64 and seed.ndim == 1:
            np.copyto(self._seeds[:count], seed, where=chosen[:count])  # every value is a seed
            return
        given = [i for i in range(count) if chosen[i] and seed[i] is not None]
        self._seeds[given] = [checks.whole("seed", seed[i], 0, MAX_SEED) for i in given]

    def _begin(self, params: np.ndarray, chosen: np.ndarray) -> None:
        self._kernels.begin(params, chosen, self._memory, self._spare, self._seeds, self.num_envs)
        groups = self._groups
        if chosen is self._all:
            self._groups = [(params, chosen)]
        elif len(groups) != 1 or groups[0][0] is not params:
            others = [(p, members & ~chosen) for p, members in groups if p is not params]
            others = [(p, members) for p, members in others if members[: self.num_envs].any()]
            same = [members for p, members in groups if p is params]
            members = np.any([chosen, *same], axis=0) if others else self._all
            self._groups = [(params, members), *others]

    def _observe(self, only: np.ndarray | None = None) -> np.ndarray:
        out = np.empty(self._shape, self._dtype)
        elements = self._env._elements
        for params, members in self._groups:
            chosen = members if only is None else members & only
            self._kernels.observe(params, chosen, self._memory, self._spare, elements, out)
        return out

    def step(self, actions: ArrayLike) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        env = self._env
        count = self.num_envs
        mode = self.autoreset_mode
        if not self._groups:
            raise gym.error.ResetNeeded("call reset before step")
        if self._waiting and mode is AutoresetMode.DISABLED:
            raise gym.error.ResetNeeded("some envs have ended: reset them with a reset_mask")
        values = np.array(actions, np.float32, order="C")
        if values.shape != self._action_shape:
            raise ValueError(f"the actions have shape {values.shape}, not {self._action_shape}")
        if env.discrete and not (
            np.asarray(actions).dtype.kind in "iu"
            and env._box[LOW, 0] <= values.min()
            and values.max() <= env._box[HIGH, 0]
        ):
            raise ValueError(f"each action must be in {self.single_action_space}")

        rewards = np.zeros(len(self._all))
        flags = np.zeros((len(FLAGS), len(self._all)), bool)
        values = values.reshape(count, -1)
        steps = 0
        ends = 0
        limit = env.steps if env.steps < self._limit else self._limit  # quicker than `min`
        for params, members in self._groups:
            stepped, ended = self._kernels.advance(
                *(params, members, self._memory, self._spare, self._ended),
                *(limit, env._box, values, rewards, flags),
            )
            if stepped < 0:
                raise ValueError("an action contains NaN")
            steps += stepped
            ends += ended
        terminated = flags[TERMINATED, :count]
        truncated = flags[TRUNCATED, :count]
        success = flags[SUCCESS, :count]
        reported = flags[STEPPED, :count]

        infos: dict[str, Any] = {}
        if mode is not AutoresetMode.SAME_STEP:
            if self._waiting:
                self._begin(env.boxed_params(), self._ended)
            if ends or self._waiting:  # not through `__setattr__`, which is slow
                object.__setattr__(self, "_ended", flags[ENDED])
                object.__setattr__(self, "_waiting", ends > 0)
        elif ends:
            infos = self._finals(flags[ENDED], success)
            self._begin(env.boxed_params(), flags[ENDED])
            reported = ~flags[ENDED, :count]
            steps = count - ends
            success = success & reported
        if steps:
            infos["is_success"] = success
            infos["_is_success"] = reported
        return self._observe(), rewards[:count], terminated, truncated, infos

    def _finals(self, ended: np.ndarray, success: np.ndarray) -> dict[str, Any]:
        """The last observation and info of episodes that are about to be reset."""
        observations = self._observe(ended)
        final = np.empty(self.num_envs, object)
        ended = ended[: self.num_envs]
        for i in np.flatnonzero(ended).tolist():
            final[i] = observations[i].copy()  # a view would keep the whole batch in memory
        return {
            "final_obs": final,
            "_final_obs": ended.copy(),
            "final_info": {"is_success": success & ended, "_is_success": ended.copy()},
            "_final_info": ended.copy(),
        }

    def snapshot(self, index: int) -> KernelEnv:
        """A single env in the present state of env `index`. Stepping it changes nothing here."""
        block, lane = divmod(checks.whole("index", index, 0, self.num_envs - 1), WIDTH)
        env = copy.copy(self._env)
        params = next((p for p, members in self._groups if members[index]), None)
        if params is self._env.boxed_params():
            params = env.boxed_params()
        env.resume(params, self._memory[block, :, lane], int(self._seeds[index]))
        vars(env)["steps"] = min(env.steps, self._limit)  # as a time limit, it changes no reward
        return env

    def field(self, name: str) -> np.ndarray:
        """A copy of the state's field `name`, which must be one number, for each env."""
        layout: Any = self._env.dynamics.state.fields
        dtype, offset = layout[name]
        return self._memory[:, offset // 4].flatten()[: self.num_envs].view(dtype)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """The attribute `name` of each env, such as "state"."""
        values = []
        for i in range(self.num_envs):
            env = self.snapshot(i)
            env._default = read_only(
                env._default, copy=False
            )  # a write into a snapshot's would be lost
            values.append(getattr(env, name))
        return tuple(values)

    def close_extras(self, **options: Any) -> None:
        self._env.close()

    def render(self) -> tuple[Any, ...]:
        return tuple(self.snapshot(i).render() for i in range(self.num_envs))
