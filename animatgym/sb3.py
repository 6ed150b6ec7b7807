"""The native vector envs as Stable-Baselines3 wants them. It needs `animatgym[sb3]`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from stable_baselines3.common import env_util
from stable_baselines3.common.monitor import ResultsWriter
from stable_baselines3.common.vec_env import VecEnv, VecMonitor

from animatgym.envs import ENVS, KernelEnv, KernelVectorEnv
from animatgym.envs.vector import runs_as_kernels
from animatgym.files import StrPath

_Step = tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]


def make_vec_env(
    env_id: str | Callable[..., gym.Env],
    n_envs: int = 1,
    seed: int | None = None,
    start_index: int = 0,
    monitor_dir: StrPath | None = None,
    wrapper_class: Callable[..., gym.Env] | None = None,
    env_kwargs: dict[str, Any] | None = None,
    vec_env_cls: type[VecEnv] | None = None,
    vec_env_kwargs: dict[str, Any] | None = None,
    monitor_kwargs: dict[str, Any] | None = None,
    wrapper_kwargs: dict[str, Any] | None = None,
    **options: object,
) -> VecEnv:
    """SB3's `make_vec_env`, on the native vector env wherever that skips none of your code.

    Args:
        env_id, n_envs, seed, start_index, monitor_dir, monitor_kwargs: as in SB3.
        wrapper_class, wrapper_kwargs, vec_env_cls, vec_env_kwargs: as in SB3.
        env_kwargs, options: keywords for the env.
    """
    env_kwargs = dict(**env_kwargs or {}, **options)
    monitor_kwargs = monitor_kwargs or {}
    if env_id in ENVS:
        env_id = f"animatgym:{env_id}"  # SubprocVecEnv's processes have yet to register it
    each_on_its_own = wrapper_class or vec_env_cls or vec_env_kwargs
    native = None
    if not each_on_its_own and set(monitor_kwargs) <= {"info_keywords", "override_existing"}:
        native = _native(env_id, n_envs, env_kwargs)
    if native is None:
        return env_util.make_vec_env(
            env_id,
            n_envs,
            seed,
            start_index=start_index,
            monitor_dir=monitor_dir,
            wrapper_class=wrapper_class,
            env_kwargs=env_kwargs,
            vec_env_cls=vec_env_cls,
            vec_env_kwargs=vec_env_kwargs,
            monitor_kwargs=monitor_kwargs,
            wrapper_kwargs=wrapper_kwargs,
        )
    envs = VecEnvAdapter(native)
    envs.action_space.seed(None if seed is None else seed + start_index)
    envs.seed(seed)
    return _Monitors(envs, monitor_dir, start_index, **monitor_kwargs)


def _native(env_id: Any, n_envs: int, env_kwargs: dict[str, Any]) -> KernelVectorEnv | None:
    """Copies of the env that SB3 would make, if the kernels are all there is to it."""
    is_class = isinstance(env_id, type) and issubclass(env_id, KernelEnv)
    if not (is_class or isinstance(env_id, str)):
        return None  # a function may make another env at each call
    # Without a seed, SB3 would draw one from NumPy's global generator.
    env = env_util.make_vec_env(env_id, seed=0, env_kwargs=env_kwargs).envs[0].env
    limits = []
    while type(env) in (OrderEnforcing, PassiveEnvChecker, TimeLimit):
        if type(env) is TimeLimit:
            limits.append(env._max_episode_steps)
        env = env.env
    if not runs_as_kernels(env):
        env.close()
        return None
    limit = min(limits, default=None)
    return KernelVectorEnv(env, n_envs, autoreset_mode="SameStep", max_episode_steps=limit)


class _Monitors(VecMonitor):
    """What a Monitor round each env gives. A VecMonitor has one file, and sums in float32."""

    def __init__(
        self,
        venv: VecEnvAdapter,
        folder: StrPath | None,
        start_index: int,
        info_keywords: tuple[str, ...] = (),
        override_existing: bool = True,
    ) -> None:
        super().__init__(venv, info_keywords=info_keywords)
        self.writers = []
        if folder is not None:
            os.makedirs(folder, exist_ok=True)
            spec = venv.get_attr("spec", 0)[0]
            header = {"t_start": self.t_start, "env_id": str(spec and spec.id)}
            for rank in range(start_index, start_index + self.num_envs):
                path = os.path.join(folder, str(rank))
                self.writers.append(ResultsWriter(path, header, info_keywords, override_existing))

    def reset(self) -> np.ndarray:
        observations = super().reset()
        self.episode_returns = np.zeros(self.num_envs)
        return observations

    def step_wait(self) -> _Step:
        observations, rewards, dones, infos = super().step_wait()
        for i in np.flatnonzero(dones).tolist():
            episode = infos[i]["episode"]
            episode["r"] = round(float(episode["r"]), 6)
            episode["l"] = int(episode["l"])
            if self.writers:
                self.writers[i].write_row(episode)
        return observations, rewards, dones, infos

    def close(self) -> None:
        for writer in self.writers:
            writer.close()
        super().close()


class VecEnvAdapter(VecEnv):
    """Gives what DummyVecEnv would, from `envs`, a native vector env in SameStep autoreset mode."""

    def __init__(self, envs: Any) -> None:
        if envs.metadata.get("autoreset_mode") is not AutoresetMode.SAME_STEP:
            raise ValueError('SB3 needs a vector env made with autoreset_mode="SameStep"')
        self.envs, self._started = envs, False
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata.update(envs.metadata | self.metadata)

    def reset(self) -> np.ndarray:
        first = self._options[0]
        if all(options is first for options in self._options) or not any(self._options):
            observations, infos = self.envs.reset(seed=self._seeds, options=first or None)
            self.reset_infos = _split(infos, self.num_envs)
        else:
            observations = self._reset_each()
        self._started = True
        self._reset_seeds()
        self._reset_options()
        return observations

    def _reset_each(self) -> np.ndarray:
        if not self._started:
            self.envs.reset()  # a reset_mask cannot come first
        for i, options in enumerate(self._options):
            only = {**options, "reset_mask": np.arange(self.num_envs) == i}
            observations, infos = self.envs.reset(seed=self._seeds, options=only)
            self.reset_infos[i] = _split(infos, self.num_envs)[i]
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> _Step:
        observations, rewards, terminated, truncated, batched = self.envs.step(self._actions)
        infos = _split(batched, self.num_envs)
        for i, cut_short in enumerate((truncated & ~terminated).tolist()):
            if "final_obs" in infos[i]:
                infos[i] = self._last_info(i, infos[i])
            infos[i]["TimeLimit.truncated"] = cut_short
        return observations, rewards.astype(np.float32), terminated | truncated, infos

    def _last_info(self, i: int, info: dict[str, Any]) -> dict[str, Any]:
        """Gymnasium keeps an env's last info apart, and mixes that of its reset with whatever the
        vector wrappers add to the last step, such as "episode"."""
        last = info.pop("final_info") | {"terminal_observation": info.pop("final_obs")}
        base = self.envs.unwrapped
        self.reset_infos[i] = {} if isinstance(base, KernelVectorEnv) else info
        return last if self.envs is base else info | last

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> Any:
        return self.envs.render()

    def get_attr(self, attr_name: str, indices: int | Iterable[int] | None = None) -> list[Any]:
        values = self.envs.unwrapped.get_attr(attr_name)
        return [values[i] for i in self._get_indices(indices)]

    def set_attr(self, *arguments: object, **keywords: object) -> NoReturn:
        raise ValueError("these envs are not separate objects: pass vec_env_cls=DummyVecEnv")

    env_method = set_attr

    def env_is_wrapped(
        self, wrapper_class: type, indices: int | Iterable[int] | None = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


def _split(batched: dict[str, Any], count: int) -> list[dict[str, Any]]:
    """Gymnasium's dict of arrays as a dict for each env. An entry with no mask is for them all."""
    infos: list[dict[str, Any]] = [{} for _ in range(count)]
    masks = {f"_{name}" for name in batched}
    for name, values in batched.items():
        if name in masks:
            continue
        if isinstance(values, dict):
            values = _split(values, count)
        elif not isinstance(values, np.ndarray) or values.shape[:1] != (count,):
            values = [values] * count
        elif values.ndim == 1:
            values = values.tolist()
        mask = batched.get(f"_{name}")
        for i in range(count) if mask is None else np.flatnonzero(mask).tolist():
            infos[i][name] = values[i]
    return infos
