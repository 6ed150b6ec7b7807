"""How to make someone's env, and what has been found out about it."""

from __future__ import annotations

import contextlib
import copy
import functools
import math
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from animatgym.controllers.base import Encoding
from animatgym.controllers.spaces import Spaces, spaces_of
from animatgym.envs.base import KernelEnv
from animatgym.episodes import probe
from animatgym.episodes.common import Common
from animatgym.episodes.world import EnvError, blamed, name_of
from animatgym.fused import Pair, bare, fuse
from animatgym.overrides import overrides

#: An env with no time limit may never end under a poor policy.
MAX_STEPS_WITHOUT_LIMIT = 200_000
#: An env that takes longer than this to make is worth an extra reset to use again.
SLOW_SECONDS = 0.002


class Source:
    """A maker of envs.

    Args:
        make: gives a new env; or the same one each time, if there can only be one.
        vector_env: if not None, gives the vector env of n copies in which all trials run.
        copies: the most that may run at once.
        fixed: `make` always gives an equal env, so that the example can stand for it.
    """

    def __init__(
        self,
        make: Callable[[], gym.Env],
        vector_env: Callable[[int], VectorEnv] | None = None,
        copies: int | None = None,
        *,
        fixed: bool = False,
    ) -> None:
        self.make, self.vector_env, self.copies, self.fixed = make, vector_env, copies, fixed
        self._seconds: list[float] = []  # the quickest few times that `make` has taken
        #: Whether there is just one env, which is the user's and so is never closed.
        self.shared = False
        #: Whether two can exist at once.
        self.twice = True
        #: False once a used env has been seen to differ from a new one.
        self.forgets = True
        #: False once another process has failed to repeat an episode.
        self.travels = True
        #: Whatever else has been worked out about the env, by name.
        self.found: dict[str, Any] = {}
        #: What an episode took when it was last timed.
        self.episode_seconds = math.inf

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("example", "vector_example", "common")
        }

    @functools.cached_property
    def example(self) -> gym.Env:
        """An env to look at. It is closed, so that it holds nothing that the next one needs."""
        env = self._made()
        try:
            second = self._made()
        except Exception:  # as when the first has taken a port or a device
            self.twice = False
        else:
            self.shared = second.unwrapped is env.unwrapped
            self.twice = not self.shared
            self.close(second)
        self.close(env)
        return env

    def _made(self) -> gym.Env:
        start = time.perf_counter()
        env = self.make()
        self._seconds = sorted([*self._seconds, time.perf_counter() - start])[:4]
        if isinstance(env, VectorEnv) or not hasattr(env, "unwrapped"):
            hint = ": give that as vector_env=" if isinstance(env, VectorEnv) else ""
            raise ValueError(f"a task's env must be a gymnasium.Env, not {env!r}{hint}")
        return env

    def new(self) -> gym.Env:
        """An env that no trial has changed, as far as that can be had. Give it to `close`."""
        example = self.example
        if not self.shared:
            try:
                return self._made()
            except Exception as error:
                if self.twice or len(self._seconds) > 1:
                    raise blamed(self.name, "when it was made", error) from error
                if overrides(example.unwrapped, gym.Env, "close"):
                    raise EnvError(
                        f"{self.name} can be made only once ({error}), even after it is closed: "
                        "make it yourself, and give the task `lambda: env`"
                    ) from error
                self.shared = True  # closing it has done nothing
        # New wrappers around the one env, so that at least they start afresh.
        with contextlib.suppress(Exception):
            return copy.deepcopy(example, {id(example.unwrapped): example.unwrapped})
        return example

    def close(self, env: gym.Env) -> None:
        if not self.shared:
            env.close()

    @property
    def name(self) -> str:
        return name_of(self.example)

    @property
    def make_seconds(self) -> float:
        return self._seconds[0]

    @property
    def slow(self) -> bool:
        return len(self._seconds) > 2 and self.make_seconds > SLOW_SECONDS

    @functools.cached_property
    def spaces(self) -> Spaces:
        """Those of one copy of the env in which trials run."""
        if self.vector_env is None:
            return spaces_of(self.example)
        return spaces_of(self.vector_example)

    @functools.cached_property
    def vector_example(self) -> VectorEnv:
        """A closed vector env of one copy, to look at."""
        with contextlib.closing(self.new_vector(1)) as envs:
            return envs

    def new_vector(self, count: int) -> VectorEnv:
        assert self.vector_env
        try:
            envs = self.vector_env(count)
        except Exception as error:
            raise blamed(f"the vector env of {self.name}", "when it was made", error) from error
        if getattr(envs, "num_envs", None) != count or not hasattr(envs, "single_action_space"):
            raise ValueError(
                f"vector_env({count}) must give a Gymnasium vector env of {count} copies of "
                f"{self.name}, not {envs!r:.80}"
            )
        return envs

    @functools.cached_property
    def coexists(self) -> bool:
        """Whether several copies can run side by side."""
        common = self.common
        return self.twice and (common is None or probe.coexist(self.name, self.new, common))

    @functools.cached_property
    def common(self) -> Common | None:
        return probe.common_state(self.example)

    def fused(self, encoding: Encoding) -> Pair | None:
        """The env and the encoding as a pair for the fused loop, if they can be one."""
        if self.vector_env or not (self.fixed or bare(self.example)):
            return None
        return fuse(self.current(), encoding)

    def current(self) -> gym.Env:
        """A kernel env to take the parameters from. A user's may read constants that have changed
        since the example was made."""
        return self.example if self.fixed else self.new()


class Given(Source):
    """The caller's own env, in which episodes run one after another, as in a loop of their own."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(lambda: env, fixed=True)
        if isinstance(env, VectorEnv) or not hasattr(env, "unwrapped"):
            raise ValueError(f"give one env, such as gym.make makes, not {env!r:.80}")
        self.example, self.shared, self.twice = env, True, False

    def new(self) -> gym.Env:
        return self.example


def longest(env: gym.Env) -> int:
    """The most steps that an episode may take before it counts as endless."""
    limits: list[Any] = [MAX_STEPS_WITHOUT_LIMIT]
    for layer in probe.layers(env):
        if isinstance(layer, gym.wrappers.TimeLimit):
            limits.append(layer._max_episode_steps)
        elif isinstance(layer, KernelEnv):
            limits.append(layer.steps)
    return max(limits)
