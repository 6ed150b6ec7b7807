"""The Gymnasium shell around an environment's kernels."""

from __future__ import annotations

import functools
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from animatgym import checks
from animatgym.envs.dynamics import Dynamics, episode
from animatgym.envs.spec import KernelSpec
from animatgym.lanes import (
    WIDTH,
    Fields,
    Kernel,
    Params,
    aligned,
    cast,
    clip,
    compiled,
    fields,
    kernel,
    lane,
    rows,
)

MAX_STEPS = 10**7
MAX_SEED = 2**64 - 1

#: Arrays are passed in faster to a function that does not allocate.
for_python = functools.partial(compiled, allocates=False)


def next_seed(seed: Any) -> Any:
    """The seed of the episode that follows when `reset` gets none; an int or uint64 lanes."""
    return (seed * 6364136223846793005 + 1442695040888963407) & MAX_SEED


@functools.cache
def observer(dynamics: Dynamics, dtype: type) -> Kernel:
    """observe(p, s, elements, observation): lanes across elements, for a state whose lanes are
    all the same. `elements` is padded to whole rows, and `observation` is flat."""
    aim, sense = dynamics.aim, dynamics.sense

    @kernel
    def observe(p: Params, s: Fields, elements: np.ndarray, observation: np.ndarray) -> None:
        for first in range(0, observation.size, WIDTH):
            value = cast(sense(p, s, aim(p, s, rows(elements)[first // WIDTH])), dtype)
            if first + WIDTH <= observation.size:
                rows(observation)[first // WIDTH] = value
            else:
                for j in range(observation.size - first):
                    observation[first + j] = lane(value, j)

    return observe


@functools.cache
def _single(dynamics: Dynamics, dtype: type) -> tuple[Kernel, Kernel, Kernel]:
    """Reset, look and step for one env in all the lanes. `memory` is state, then action."""
    (begin, advance), observe = episode(dynamics), observer(dynamics, dtype)
    layout, words = dynamics.state, dynamics.state.itemsize // 4

    @for_python
    def reset(p: Any, memory: Any, elements: Any, seed: int, observation: Any) -> None:
        begin(p[0], fields(memory, layout), cast(seed, np.uint64))
        observe(p[0], fields(memory, layout), elements, observation.reshape(-1))

    @for_python
    def look(p: Params, memory: Any, elements: Any, observation: Any) -> None:
        observe(p, fields(memory, layout), elements, observation.reshape(-1))

    @for_python
    def step(
        p: Any, memory: Any, elements: Any, limit: int, box: Any, action: Any, observation: Any
    ) -> tuple[bool, float, bool, bool, bool]:
        s, clipped = fields(memory, layout), rows(memory) + words
        for k, value in enumerate(action.flat):
            if np.isnan(value):
                return False, 0.0, False, False, False
            clipped[k] = clip(cast(value, np.float32), box[0, k], box[1, k])
        reward, terminated, truncated, success = advance(p[0], s, clipped, limit)
        observe(p[0], s, elements, observation.reshape(-1))
        return True, lane(reward, 0), lane(terminated, 0), lane(truncated, 0), lane(success, 0)

    return reset, look, step


class KernelEnv(gym.Env):
    """A Gymnasium env made of kernels, which also gives it the fused rollout and a vector env.

    A subclass sets `dynamics` and calls this constructor. It may define `draw` and `reset_params`.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    dynamics: ClassVar[Dynamics]
    _spec: EnvSpec | None = None

    def __init__(
        self,
        params: Params,
        observation_space: spaces.Box,
        action_space: spaces.Box | spaces.Discrete,
        *,
        steps: int,
        elements: Any = None,
        render_mode: str | None = None,
    ) -> None:
        """`params` comes from `lanes.record`. Episodes are truncated after `steps`. `elements`
        gives the number that `sense` gets for each element of the flat observation: 0, 1, ..."""
        if not (
            isinstance(observation_space, spaces.Box) and observation_space.dtype in ["f4", "u1"]
        ):
            raise ValueError("a kernel env's observation space must be a Box of float32 or uint8")
        if isinstance(action_space, spaces.Discrete):
            box: Any = [[action_space.start], [action_space.start + action_space.n - 1]]
        elif isinstance(action_space, spaces.Box) and action_space.dtype == np.float32:
            box = [action_space.low.ravel(), action_space.high.ravel()]
        else:
            raise ValueError("a kernel env's action space must be Discrete or a Box of float32")
        self.metadata = dict(self.metadata)  # a SyncVectorEnv may write its mode into it
        self.params = params
        self.observation_space = observation_space
        self.action_space = action_space
        self.steps = checks.whole("steps", steps, 1, MAX_STEPS)
        self.render_mode = checks.one_of("render_mode", render_mode, [None, "rgb_array"])
        size = observation_space.low.size
        #: Padded to whole rows of lanes.
        self.elements = np.zeros(size + -size % WIDTH, np.uint32)
        self.elements[:size] = np.arange(size) if elements is None else elements
        #: The lowest and the highest value of each element of the action.
        self.box = np.array(box, np.float32)
        self.discrete = isinstance(action_space, spaces.Discrete)
        self._action_shape = action_space.shape
        self._blank: Any = (observation_space.shape, observation_space.dtype)
        self._memory = aligned(self.dynamics.state.itemsize // 4 + self.box.shape[1])
        self._next_seed: int | None = None
        self._boxed: Any = None  # the parameters of the present episode
        self._bind()

    def _bind(self) -> None:
        self._reset, _, self._step = _single(self.dynamics, self._blank[1].type)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_reset", "_step")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._bind()

    def reset_params(self, options: dict[str, Any]) -> Params:
        """The parameters of an episode that was reset with these options."""
        raise ValueError(f"{type(self).__name__}.reset takes no options, but got {list(options)}")

    def boxed_params(self, options: dict[str, Any] | None = None) -> np.ndarray:
        """An episode's parameters as an array of one, which numba takes in far less time."""
        return np.array([self.reset_params(options)]) if options else self._default

    @property
    def params(self) -> Params:
        """The kernels' `p`, in an episode that was reset with no options."""
        return self._default[0]

    @params.setter
    def params(self, params: Params) -> None:
        self._default = np.array([params])

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec and KernelSpec.of(self._spec, self.steps)

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec

    @property
    def _episode(self) -> Params:
        if self._boxed is None:
            raise gym.error.ResetNeeded("call reset first")
        return self._boxed[0]

    def draw(self) -> np.ndarray:
        """The present state as a (height, width, 3) uint8 picture."""
        raise NotImplementedError(f"{type(self).__name__} does not define draw()")

    @property
    def state(self) -> np.void:
        """A copy of the present state, by field name."""
        layout = self.dynamics.state
        return self._memory[: layout.itemsize // 4, 0].copy().view(layout)[0]

    def look(self, params: Params, elements: np.ndarray, shape: Any, dtype: Any) -> np.ndarray:
        """Sense these uint32 elements, padded to whole rows, in the present state."""
        observation = np.empty(shape, dtype)
        _single(self.dynamics, observation.dtype.type)[1](
            params, self._memory, elements, observation
        )
        return observation

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        params = self.boxed_params(options)
        if seed is not None:
            if not (type(seed) is int and 0 <= seed <= MAX_SEED):
                seed = checks.whole("seed", seed, 0, MAX_SEED)
            self._np_random_seed = seed
            vars(self).pop("_np_random", None)
        elif (seed := self._next_seed) is None:
            seed = int(self.np_random.bit_generator.random_raw())
        self._boxed, self._next_seed = params, next_seed(seed)
        observation = np.empty(*self._blank)
        signed = seed - (seed >> 63 << 64)  # the same bits, in the type that numba takes quickest
        self._reset(params, self._memory, self.elements, signed, observation)
        return observation, {}

    @functools.cached_property
    def _np_random(self) -> np.random.Generator | None:  # type: ignore[override]
        """Gymnasium's generator, made only when asked for: it costs more than a reset does."""
        return None if self._np_random_seed is None else np.random.default_rng(self._np_random_seed)

    def resume(self, params: Any, words: np.ndarray, seed: int) -> None:
        """Take up an episode from its boxed parameters and the uint32 words of its state. The
        episode after it will have this seed."""
        self._boxed, self._next_seed = params, seed
        self._memory = aligned(len(self._memory))
        self._memory.view(np.uint32)[: len(words)] = words[:, None]

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._boxed is None:
            raise gym.error.ResetNeeded("call reset before step")
        if self.discrete and not self.action_space.contains(action):
            raise ValueError(f"the action {action!r} is not in {self.action_space}")
        action = np.array(action, np.float32, order="C")
        if action.shape != self._action_shape:
            raise ValueError(f"the action has shape {action.shape}, not {self._action_shape}")
        observation = np.empty(*self._blank)
        valid, reward, terminated, truncated, success = self._step(
            self._boxed, self._memory, self.elements, self.steps, self.box, action, observation
        )
        if not valid:
            raise ValueError(f"the action {action} contains NaN")
        return observation, reward, terminated, truncated, {"is_success": success}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self._boxed is None:
            raise gym.error.ResetNeeded("call reset before render")
        return self.draw()
