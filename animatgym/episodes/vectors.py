"""A batch that is a Gymnasium vector env, in any autoreset mode."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from animatgym import checks
from animatgym.controllers.spaces import BadObservation, Spaces
from animatgym.controllers.spaces.parts import at, named
from animatgym.envs.resets import Setting
from animatgym.envs.vector import KernelVectorEnv
from animatgym.episodes.world import World, as_success, blamed
from animatgym.lanes import compiled


class Vectors(World):
    """Each copy counts until its first episode ends. After that it runs on, and is ignored."""

    one_setting = True

    def __init__(
        self,
        make: Callable[[int], VectorEnv],
        size: int,
        name: str,
        spaces: Spaces,
        longest: int,
        measures: Sequence[str],
    ) -> None:
        super().__init__(name, spaces, longest, measures)
        self.size, self._make = size, make
        self._envs: Any = None

    def reset(self, seeds: list[int], running: np.ndarray, settings: Sequence[Setting]) -> Any:
        count = self.left = len(seeds)
        self._running = running
        self._ended, self._none = np.zeros(count, bool), np.zeros(count, bool)
        self.returns, self.successes = np.zeros(count), np.zeros(count, bool)
        self.values = np.zeros((count, len(self.measures)))
        self.lengths = np.zeros(count, int)
        self._taken = 0
        self._shapes = [(path, (count, *part.shape)) for path, part in self.numeric]
        # Copies may remember earlier trials. Only those that are processes cost too much to remake.
        kept = self._envs is not None and isinstance(self._envs.unwrapped, AsyncVectorEnv)
        if not (kept and self._envs.num_envs == count):
            self.close()
            self._envs = self._make(count)
        core = self._envs.unwrapped
        mode = getattr(core, "autoreset_mode", None) or self._envs.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._by_hand = self._mode is AutoresetMode.DISABLED
        try:
            return self._checked(self._seeded(seeds, settings[0] if settings else {})[0])
        except Exception as error:
            raise blamed(self.name, "in reset", error) from error

    def _seeded(self, seeds: list[int], setting: Setting) -> tuple[Any, Any]:
        """Reset each copy with its own seed, where the vector env has a way to."""
        envs, core = self._envs, self._envs.unwrapped
        if "reset_mask" in setting:
            raise ValueError("reset_mask cannot be among the reset options of a trial")
        given = {"options": copy.deepcopy(dict(setting))} if setting else {}
        if isinstance(core, KernelVectorEnv):
            return envs.reset(seed=np.array(seeds, np.uint64), **given)
        if isinstance(core, SyncVectorEnv | AsyncVectorEnv):
            return envs.reset(seed=seeds, **given)
        if hasattr(getattr(core.spec, "config", None), "env_seed"):
            if setting:
                raise ValueError("EnvPool takes no reset options: leave out the vector env")
            self._envs = _reseeded_envpool(envs, seeds)
            return self._envs.reset()
        try:
            return envs.reset(seed=seeds, **given)
        except Exception:  # the interface only promises that one number will do
            return envs.reset(seed=seeds[0], **given)

    def step(self, actions: object) -> Any:
        try:
            observations, rewards, terminated, truncated, infos = self._envs.step(actions)
            self._last = rewards, infos
            if isinstance(infos, list):
                infos = self._by_key(infos)
            last = infos.get("final_info", infos)
            none = self._none
            reported = last.get("is_success", none)
            results = (
                np.asarray(rewards, float),
                np.asarray(terminated, bool),
                np.asarray(truncated, bool),
                np.asarray(reported, bool),
            )
            for values in results:
                if values.shape != none.shape:
                    raise _wrong_shape(results, none.shape)
            ended = _tally(*results, self._running, self._ended, self.returns, self.successes)
            if ended < 0:
                raise ValueError("a reward is NaN or infinite")
            self.left -= ended
            self._taken += 1
            if ended:
                self.lengths[self._ended] = self._taken
            if ended and getattr(reported, "dtype", None) != np.bool_:
                self.successes[self._ended] = list(map(as_success, np.array(reported)[self._ended]))
            if ended and self.measures:
                self._measure(last)
            if self._by_hand and self.left:
                over = results[1] | results[2]
                if over.any():
                    self._envs.reset(options={"reset_mask": over})
            return self._checked(observations)
        except Exception as error:
            raise blamed(self.name, "in step", error) from error

    @property
    def reward(self) -> Any:
        return self._last[0][0]

    @property
    def info(self) -> dict[str, Any]:  # type: ignore[override]
        infos = self._last[1]
        if isinstance(infos, list):
            return infos[0].get("final_info", infos[0])
        last = infos.get("final_info", infos)
        given = [key for key in last if last.get(f"_{key}", [True])[0]]
        names = [key for key in given if not (key.startswith("_") and key[1:] in last)]
        return {key: last[key][0] for key in names if np.shape(last[key])[:1] == (1,)}

    def _by_key(self, infos: list[dict[str, Any]]) -> dict[str, Any]:
        """What is needed of the infos that `DictInfoToList` gives."""
        last = [info.get("final_info", info) for info in infos]
        names = [name for name in ("is_success", *self.measures) if any(name in x for x in last)]
        masks = {f"_{name}": np.array([name in x for x in last]) for name in names}
        return masks | {name: [x.get(name, 0) for x in last] for name in names}

    def _checked(self, observations: object) -> Any:
        for path, shape in self._shapes:
            found = getattr(at(observations, path), "shape", "none, as it is no array")
            if found != shape:
                what = named("observations", path)
                raise BadObservation(f"the shape of the {what} is {found}, not {shape}")
        if self.watches:
            self.refuse_nan(observations, self._running)
        return observations

    def _measure(self, infos: dict[str, Any]) -> None:
        core = self._envs.unwrapped
        for k, name in enumerate(self.measures):
            if isinstance(core, KernelVectorEnv):
                if self._mode is AutoresetMode.SAME_STEP:
                    raise ValueError("its last state is gone: for measures, use the NextStep mode")
                values = core.field(name)
            else:
                names = [key for key in infos if not key.startswith("_")]
                values = np.asarray(infos[checks.exactly("measure", name, names)])
                given: Any = infos.get(f"_{name}", self._ended)
                if not given[self._ended].all():
                    raise ValueError(f"the last info of an episode lacks the measure {name!r}")
            self.values[self._ended, k] = values[self._ended]

    def close(self) -> None:
        envs, self._envs = self._envs, None
        if envs is not None:
            envs.close()


def _wrong_shape(results: Sequence[np.ndarray], shape: tuple[int, ...]) -> ValueError:
    names = "rewards", "terminations", "truncations", "successes"
    wrong = [(name, x.shape) for name, x in zip(names, results, strict=True) if x.shape != shape]
    return ValueError("the {} have shape {}, not {}".format(*wrong[0], shape))


@functools.partial(compiled, allocates=False)  # which takes its arrays faster
def _tally(
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    succeeded: np.ndarray,
    running: np.ndarray,
    ended: np.ndarray,
    returns: np.ndarray,
    successes: np.ndarray,
) -> int:
    """Take in a step. Returns how many episodes it ended, or -1 if a reward is not finite."""
    finite, count = True, 0
    for i in range(len(running)):
        returns[i] += rewards[i] if running[i] else 0.0
        finite &= abs(returns[i]) < np.inf
    for i in range(len(running)):
        ended[i] = running[i] & (terminated[i] | truncated[i])
        count += ended[i]
    if count:
        for i in range(len(running)):
            if ended[i]:
                running[i], successes[i] = False, succeeded[i]
    return count if finite else -1


def _reseeded_envpool(envs: Any, seeds: list[int]) -> Any:
    """EnvPool takes its seeds only when it is made, so an equal pool replaces this one."""
    pool = envs.unwrapped
    signed = np.array(seeds, np.uint64).astype(np.int32).tolist()
    new = type(pool)(type(pool.spec)(pool.spec.config._replace(env_seed=signed)))
    pool.close()
    if envs is pool:
        return new
    wrapper = envs
    while wrapper.env is not pool:
        wrapper = wrapper.env
    wrapper.env = new
    return envs
