"""Who plays the trials: the genomes of an encoding, or one policy of any kind."""

from __future__ import annotations

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from animatgym.controllers.base import Controller, Encoding, Genome
from animatgym.controllers.spaces import HasSpaces
from animatgym.controllers.spaces.parts import Unbatched, stacked
from animatgym.episodes.common import Common, frozen
from animatgym.episodes.fit import check_actions, check_fit

#: The most trials at once.
MOST_ROWS = 4096


class Policy(Protocol):
    """Anything that plays episodes."""

    def reset(self) -> None: ...

    def act(self, observation: Any, /) -> Any: ...


class Predictor(Protocol):
    """Stable-Baselines3's interface."""

    predict: Callable[..., tuple[Any, Any]]


#: What `rollout`, `score` and `show` take.
AnyPolicy = Policy | Predictor | Callable[[Any], Any]


def as_policy(policy: Any) -> Policy:
    """Something with `reset` and `act`: the policy itself, or an adapter of a model or function."""
    if isinstance(policy, type):
        raise ValueError(f"{policy.__name__} is a class: a policy is an instance")
    if callable(getattr(policy, "act", None)) and callable(getattr(policy, "reset", None)):
        return policy
    if callable(getattr(policy, "predict", None)):
        return Model(policy)
    if callable(policy):
        return Function(policy)
    raise ValueError(
        "a policy has `reset` and `act`, is a Stable-Baselines3 model, or is a function from an "
        f"observation to an action, and a {type(policy).__name__} is none of these: get one from "
        "`animatgym.load` or an encoding's `build`"
    )


class Function:
    """A function from an observation to an action."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.act, self.name = function, getattr(function, "__name__", type(function).__name__)

    def reset(self) -> None:
        """A callable object, such as a recurrent torch module, may have a memory to clear."""
        getattr(self.act, "reset", lambda: None)()


class Model:
    """A Stable-Baselines3 model, recurrent or not, which acts deterministically on so many rows."""

    def __init__(self, model: Predictor, rows: int = 1) -> None:
        self.model, self.name, self._rows = model, type(model).__name__, rows
        # A model that was trained behind VecNormalize has never seen a raw observation.
        self._normalizer = getattr(model, "get_vec_normalize_env", lambda: None)()
        self.reset()

    def reset(self) -> None:
        self._state, self._starts = None, np.ones(self._rows, bool)

    def act(self, observation: Any) -> Any:
        if self._normalizer is not None:
            observation = self._normalizer.normalize_obs(observation)
        action, self._state = self.model.predict(
            observation, state=self._state, episode_start=self._starts, deterministic=True
        )
        self._starts = np.zeros(self._rows, bool)
        return action[()] if isinstance(action, np.ndarray) else action  # a choice as a number


def check_policy(env: HasSpaces, policy: Policy) -> None:
    """Raise a ValueError if the policy is known to be for other spaces."""
    if isinstance(encoding := getattr(policy, "encoding", None), Encoding):
        check_fit(env, encoding)
    elif isinstance(policy, Model) and hasattr(policy.model, "action_space"):
        check_actions(env, policy.model.action_space)


class Players(ABC):
    """The owners of some trials, by number."""

    #: Whether `population` is quicker than running `policy` for each row.
    batches: bool
    #: Whether `population` can have several rows even so.
    separates = False
    #: As for an Encoding; or None for a batch whose size must not follow from timings.
    act_seconds: float | None
    most_rows: int = MOST_ROWS

    @abstractmethod
    def check(self, env: HasSpaces) -> None: ...

    @abstractmethod
    def policy(self, owner: int) -> Any:
        """For single observations."""

    @abstractmethod
    def population(self, owners: list[int], spaces: HasSpaces) -> Any:
        """For batches, with a row for each of these."""

    def nodes(self, owners: list[int], playing: Policy) -> Any:
        return getattr(playing, "nodes", 0)


class Genotypes(Players):
    def __init__(self, encoding: Encoding, genomes: Sequence[Genome]) -> None:
        self._encoding, self._genomes = encoding, list(genomes)
        self.batches, self.act_seconds = encoding.batches, encoding.act_seconds
        self.most_rows = max(min(encoding.most_rows(self._genomes), MOST_ROWS), 1)
        self._last: tuple[int, Any] = -1, None

    @functools.cached_property
    def separates(self) -> bool:  # type: ignore[override]
        """It is common to load each genome into one network, which controllers then share."""
        encoding, first = self._encoding, self.policy(0)
        common, space = (
            Common([type(encoding), type(first)]),
            copy.deepcopy(encoding.observation_space),
        )
        space.seed(0)
        before = frozen(vars(encoding)), common.now()
        try:
            other = encoding.build(self._genomes[-1])
            other.reset()
            for _ in range(3):
                other.act(space.sample())
        except Exception:  # such as at an impossible observation; one at a time is always right
            return False
        finally:
            self._last = -1, None
        after = frozen(vars(encoding)), common.now()
        return other is not first and None not in before and before == after

    def check(self, env: HasSpaces) -> None:
        check_fit(env, self._encoding)

    def policy(self, owner: int) -> Any:
        if self._last[0] != owner:
            self._last = owner, self._encoding.build(self._genomes[owner])
        return self._last[1]

    def population(self, owners: list[int], spaces: HasSpaces) -> Any:
        return self._encoding.build_many([self._genomes[owner] for owner in owners])

    def nodes(self, owners: list[int], playing: Policy) -> Any:
        nodes = super().nodes(owners, playing)
        # A population that does not count its nodes must not escape a penalty on them.
        if self.batches and np.ndim(nodes) == 0 and not nodes and self._counts_nodes:
            return [self.policy(owner).nodes for owner in owners]
        return nodes

    @functools.cached_property
    def _counts_nodes(self) -> bool:
        return bool(getattr(self.policy(0), "nodes", 0))


class OnePolicy(Players):
    def __init__(self, policy: AnyPolicy) -> None:
        self._policy = policy = as_policy(policy)
        self.act_seconds = None  # a model's last bits can depend on the size of the batch
        if isinstance(policy, Controller) and hasattr(policy, "encoding"):
            self.act_seconds = policy.encoding.act_seconds

    @functools.cached_property
    def batches(self) -> bool:  # type: ignore[override]
        policy = self._policy
        if isinstance(policy, Model):  # any other `predict` may not take a batch
            return hasattr(policy.model, "observation_space")
        return isinstance(policy, Controller) and policy.replicated(1) is not None

    @functools.cached_property
    def most_rows(self) -> int:  # type: ignore[override]
        policy = self._policy
        if isinstance(policy, Controller) and self.batches:
            return max(min(policy.encoding.most_rows([policy.genome]), MOST_ROWS), 1)
        return MOST_ROWS if self.batches else 1

    def check(self, env: HasSpaces) -> None:
        check_policy(env, self._policy)

    def policy(self, owner: int) -> Any:
        return self._policy

    def population(self, owners: list[int], spaces: HasSpaces) -> Any:
        if not self.batches:
            return _OneRow(self._policy, spaces.observation_space, spaces.action_space)
        if isinstance(self._policy, Model):
            return Model(self._policy.model, len(owners))
        assert isinstance(self._policy, Controller)
        return self._policy.replicated(len(owners))

    def nodes(self, owners: list[int], playing: Policy) -> Any:
        return super().nodes(owners, self._policy)


class _OneRow:
    """A policy on a vector env of one copy."""

    def __init__(self, policy: Policy, observations: gym.Space, actions: gym.Space) -> None:
        self._policy, self._observations, self._actions = policy, observations, actions
        self.reset = policy.reset

    def act(self, batch: object) -> Any:
        return stacked(self._actions, [self._policy.act(Unbatched(self._observations, batch)[0])])
