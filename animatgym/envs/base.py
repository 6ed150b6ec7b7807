"""The Gymnasium shell around an environment's kernels."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, DTypeLike

from animatgym import checks
from animatgym.envs.dynamics import Dynamics
from animatgym.envs.options import all_read
from animatgym.envs.single_kernels import resetter, single_kernels
from animatgym.envs.spec import KernelSpec
from animatgym.fixed import read_only
from animatgym.lanes import (
    WIDTH,
    Params,
    Records,
    aligned,
)
from animatgym.overrides import overrides

MAX_STEPS = 10**7
MAX_SEED = 2**64 - 1


def assigned_by_itself(env: object) -> bool:
    """For `__setattr__`: whether one of the env's own methods is making the assignment."""
    return sys._getframe(2).f_locals.get("self") is env


@functools.cache
def _options(kind: type) -> frozenset[str]:
    """The names that the constructors of a class take, and that of a TimeLimit's limit."""
    names = {"max_episode_steps", "_max_episode_steps"}
    for base in kind.__mro__:
        if issubclass(base, KernelEnv):
            parameters = inspect.signature(base).parameters.values()
            names.update(p.name for p in parameters if p.kind is not p.VAR_KEYWORD)
    return frozenset(names)


class KernelEnv(gym.Env):
    """A Gymnasium env made of kernels, which also gives it the fused rollout and a vector env.

    A subclass sets `dynamics` and calls this constructor. It may define `draw` and `reset_params`.

    Args:
        params: the kernels' `p`, from `lanes.record`.
        observation_space: a Box of float32 or uint8.
        action_space: a Box of float32, or Discrete.
        steps: after which an episode is truncated.
        elements: the number that `sense` gets for each element of the flat observation. By
            default 0, 1, 2, ...
        render_mode: None or "rgb_array".
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    dynamics: ClassVar[Dynamics]
    _default: np.ndarray

    def __init__(
        self,
        params: Params,
        observation_space: spaces.Box,
        action_space: spaces.Box | spaces.Discrete,
        *,
        steps: int,
        elements: ArrayLike | None = None,
        render_mode: str | None = None,
    ) -> None:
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
        self.observation_space = observation_space
        self.action_space = action_space
        self.render_mode = render_mode
        self.discrete = isinstance(action_space, spaces.Discrete)
        self.params = params
        self.steps = steps
        size = observation_space.low.size
        self._elements = np.zeros(size + -size % WIDTH, np.uint32)
        self._elements[:size] = np.arange(size) if elements is None else elements
        self._box = np.array(box, np.float32)
        self._action_shape = action_space.shape
        self._shape = observation_space.shape
        self._dtype = np.dtype(observation_space.dtype)
        self._next_seed: int | None = None
        self._boxed: Any = None  # the parameters of the present episode
        self._bind()

    def _bind(self) -> None:
        kernels = single_kernels(self.dynamics, self._dtype)
        self._reset: tuple[Any, Any] = None, None  # the last `p` that was used, and its `resetter`
        self._step = kernels.step
        # numba is slower to take a read-only array, so `step` keeps the writable ones.
        self._read_only_elements = read_only(self._elements, copy=False)
        self._read_only_box = read_only(self._box, copy=False)
        self._memory = aligned(self.dynamics.words + self._box.shape[1])

    def __getstate__(self) -> dict[str, Any]:
        remade = "_reset", "_step", "_read_only_elements", "_read_only_box"
        state = {name: value for name, value in vars(self).items() if name not in remade}
        # joblib stores an array once for each reference, and so would part these two.
        return state | {"_usual": self._boxed is self._default}

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = vars(self)
        own.update(state)
        # A loaded array may be read-only, or a map of its file, and kernels check for neither.
        for name in ("_default", "_elements", "_box"):
            own[name] = np.array(state[name])
        if own.pop("_usual"):
            self._boxed = self._default
        elif self._boxed is not None:
            self._boxed = np.array(self._boxed)
        self._bind()
        self._memory[:] = state["_memory"]

    def __setattr__(self, name: str, value: Any) -> None:
        """Make an assignment take effect, or refuse it if the kernels would ignore it."""
        made = "_memory" in vars(self)
        if name == "steps":
            value = checks.whole("steps", value, 1, MAX_STEPS)
        elif name == "spec" and value is not None:
            value = KernelSpec.of(value, self.steps)
        elif made and name in ("dynamics", "discrete", "observation_space", "action_space"):
            self._check_fixed(name, value)
        elif made and self._is_built_in(name) and not assigned_by_itself(self):
            raise self._refusal(name)
        super().__setattr__(name, value)
        if made and name == "steps":
            self._follow_steps()

    def set_wrapper_attr(self, name: str, value: object, *, force: bool = True) -> bool:
        if self._is_built_in(name):
            raise self._refusal(name)  # or the outermost wrapper would keep it, to no effect
        return super().set_wrapper_attr(name, value, force=force)

    def _is_built_in(self, name: str) -> bool:
        """Whether this names an option, a parameter or a field of the state, and no attribute."""
        if name in vars(self) or hasattr(type(self), name):
            return False
        records = self._default.dtype, self.dynamics.state
        kind: type = type(self)
        return name in _options(kind) or any(name in (r.names or ()) for r in records)

    def _check_fixed(self, name: str, value: object) -> None:
        if name.endswith("_space") and overrides(self, KernelEnv, "step"):
            return  # the subclass translates between its spaces and the kernels'
        if name == "observation_space" and isinstance(value, spaces.Box):
            same = (value.shape, value.dtype) == (
                self._shape,
                self._dtype,
            )  # the bounds only describe
        else:
            same = value == getattr(self, name)
        if not same:
            raise self._refusal(name)

    def _refusal(self, name: str) -> AttributeError:
        return AttributeError(
            f"{name} cannot be assigned on a {type(self).__name__}, whose kernels would ignore it: "
            "give options to gym.make or to reset, or write into env.unwrapped.params"
        )

    def _follow_steps(self) -> None:
        """Bring up to date whatever depends on `steps`."""
        self.spec = self.spec

    @property
    def elements(self) -> np.ndarray:
        """What `sense` gets for each element of the observation, padded to whole rows of lanes."""
        return self._read_only_elements

    @property
    def box(self) -> np.ndarray:
        """The lowest and the highest value of each element of the action."""
        return self._read_only_box

    @property
    def render_mode(self) -> str | None:
        return self._render_mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        modes = dict.fromkeys([None, "rgb_array", *self.metadata.get("render_modes", ())])
        self._render_mode = checks.one_of("render_mode", mode, modes)

    @property
    def np_random(self) -> np.random.Generator:
        """Assigning a generator makes it draw the seed of the next episode that is given none."""
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random = generator
        self._np_random_seed = -1  # Gymnasium's mark for an unknown seed
        self._next_seed = None

    def reset_params(self, options: dict[str, Any]) -> Params:
        """For subclasses: the `p` of an episode, given the `options` of its `reset`."""
        raise ValueError(f"{type(self).__name__}.reset takes no options, but got {list(options)}")

    def many_reset_params(self, options: dict[str, np.ndarray]) -> Records:
        """For subclasses, and only for speed: what `reset_params` gives for each of n episodes, as
        an array of n records. `options` has n float64 values for each option.
        """
        raise NotImplementedError

    def boxed_params(self, options: dict[str, Any] | None = None) -> np.ndarray:
        """The parameters of an episode that is reset with `options`, as an array of one, which
        numba takes in far less time than a record.
        """
        return np.array([all_read(self.reset_params, options)]) if options else self._default

    @property
    def params(self) -> Params:
        """The kernels' `p`, in an episode that was reset with no options."""
        return self._default[0]

    @params.setter
    def params(self, params: Params) -> None:
        boxed = np.array([params])
        if boxed.dtype.names is None or boxed.shape != (1,):
            raise ValueError(f"params must come from animatgym.lanes.record, not be {params!r}")
        if "_default" in vars(self) and boxed.dtype == self._default.dtype:
            self._default[:] = boxed  # in place, as episodes that are under way refer to it
        else:
            self._default = boxed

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
        """A read-only copy of the present state, by field name."""
        layout = self.dynamics.state
        return read_only(self._memory[: layout.itemsize // 4, 0].copy().view(layout))[0]

    def look(
        self, params: Params, elements: np.ndarray, shape: tuple[int, ...], dtype: DTypeLike
    ) -> np.ndarray:
        """Sense any elements in the present state, such as for a picture.

        Args:
            params: the `p` to sense with.
            elements: uint32 numbers for `sense`, padded to a multiple of 16.
            shape: of the result.
            dtype: of the result: float32 or uint8.
        """
        observation = np.empty(shape, dtype)
        single_kernels(self.dynamics, observation.dtype).look(
            params, self._memory, elements, observation
        )
        return observation

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        params = self.boxed_params(options)
        own = vars(self)  # `__setattr__` would take as long as the rest
        if seed is not None:
            if not (type(seed) is int and 0 <= seed <= MAX_SEED):
                seed = checks.whole("seed", seed, 0, MAX_SEED)
            own["_np_random_seed"] = seed
            own.pop("_np_random", None)
        elif (seed := self._next_seed) is None:
            seed = int(self.np_random.bit_generator.random_raw())
        own["_boxed"] = params
        observation = np.empty(self._shape, self._dtype)
        known, reset = self._reset
        if known is not params:
            reset = resetter(self.dynamics, params.dtype, self._dtype, observation.ndim)
            own["_reset"] = params, reset
        own["_next_seed"] = reset(params, self._memory, self._elements, seed, observation)
        return observation, {}

    @functools.cached_property
    def _np_random(self) -> np.random.Generator | None:  # type: ignore[override]
        """Gymnasium's generator, made only when asked for: it costs more than a reset does."""
        return None if self._np_random_seed is None else np.random.default_rng(self._np_random_seed)

    def resume(self, params: np.ndarray | None, words: np.ndarray, seed: int) -> None:
        """Take up an episode from its boxed `params` and the uint32 `words` of its state. The
        episode after it will have this `seed`.
        """
        self._boxed = params
        self._next_seed = seed
        self._memory.view(np.uint32)[: len(words)] = words[:, None]

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._boxed is None:
            raise gym.error.ResetNeeded("call reset before step")
        if self.discrete and not self.action_space.contains(action):
            raise ValueError(f"the action {action!r} is not in {self.action_space}")
        action = np.array(action, np.float32, order="C")
        if action.shape != self._action_shape:
            raise ValueError(f"the action has shape {action.shape}, not {self._action_shape}")
        observation = np.empty(self._shape, self._dtype)
        valid, reward, terminated, truncated, success = self._step(
            self._boxed, self._memory, self._elements, self.steps, self._box, action, observation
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
