"""The native vector envs as Stable-Baselines3 wants them. It needs `animatgym[sb3]`."""

from __future__ import annotations

from typing import Any, NoReturn

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import VecEnv, VecMonitor


def make_vec_env(id: str, n_envs: int = 1, seed: int | None = None, **options: Any) -> VecEnv:
    """`gym.make_vec(id, n_envs, **options)` for a kernel env, as a VecEnv that logs returns."""
    envs = VecEnvAdapter(gym.make_vec(id, n_envs, autoreset_mode="SameStep", **options))
    envs.seed(seed)
    return VecMonitor(envs)


class VecEnvAdapter(VecEnv):
    """A native vector env in the SameStep autoreset mode, which gives what DummyVecEnv would."""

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
        else:
            observations, infos = self._reset_each()
        self.reset_infos, self._started = _split(infos, self.num_envs), True
        self._reset_seeds()
        self._reset_options()
        return observations

    def _reset_each(self) -> tuple[np.ndarray, dict[str, Any]]:
        if not self._started:
            self.envs.reset()  # a reset_mask cannot come first
        for i, options in enumerate(self._options):
            mask = np.arange(self.num_envs) == i
            result = self.envs.reset(seed=self._seeds, options={**options, "reset_mask": mask})
        return result

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, batched = self.envs.step(self._actions)
        infos = _split(batched, self.num_envs)
        for i, cut_short in enumerate((truncated & ~terminated).tolist()):
            if "final_obs" in infos[i]:
                final, observation = infos[i].pop("final_info"), infos[i].pop("final_obs")
                self.reset_infos[i] = infos[i]
                infos[i] = final | {"terminal_observation": observation}
            infos[i]["TimeLimit.truncated"] = cut_short
        return observations, rewards.astype(np.float32), terminated | truncated, infos

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> Any:
        return self.envs.render()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        values = self.envs.unwrapped.get_attr(attr_name)
        return [values[i] for i in self._get_indices(indices)]

    def set_attr(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise ValueError("these envs are not separate objects: use SB3's own make_vec_env")

    env_method = set_attr

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


def _split(batched: dict[str, Any], count: int) -> list[dict[str, Any]]:
    """Gymnasium's dict of arrays, each with its mask, as a dict for each env."""
    infos: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, values in batched.items():
        if f"_{name}" in batched:
            if isinstance(values, dict):
                values = _split(values, count)
            elif values.ndim == 1:
                values = values.tolist()
            for i in np.flatnonzero(batched[f"_{name}"]).tolist():
                infos[i][name] = values[i]
    return infos
