"""Tasks: an environment, with the protocol that turns its episodes into a fitness."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from animatgym import checks
from animatgym.controllers import ENCODINGS
from animatgym.controllers.base import Controller, Encoding
from animatgym.envs.base import KernelEnv
from animatgym.lanes import kernel

MAX_TRIALS = 2**20


@kernel
def mean_return(returns: np.ndarray, nodes: int) -> float:
    total = 0.0
    for value in returns:
        total += value
    return total / len(returns)


@kernel
def worst_first(returns: np.ndarray, nodes: int) -> float:
    """Eq. 6: of N trials, the worst has weight N and the best has weight 1."""
    # A trial's weight is the number of pairs, itself with itself included, that it is worst in.
    n, total = len(returns), 0.0
    for i in range(n):
        pairs = 0.0
        for j in range(i + 1):
            pairs += min(returns[i], returns[j])
        total += pairs
    return 2 * total / (n * (n + 1))


@kernel
def harvest_less_neurons(returns: np.ndarray, nodes: int) -> float:
    return mean_return(returns, nodes) - nodes / 100


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """What to evolve for. Vary one with `dataclasses.replace`."""

    #: A Gymnasium id, or a function that makes the env.
    env: str | Callable[..., gym.Env]
    _: dataclasses.KW_ONLY
    #: What a saved policy calls it.
    name: str | None = None
    env_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    #: Episodes in one evaluation.
    trials: int = 16
    #: (returns of the trials, number of nodes) -> fitness. As a `@kernel`, it stays compiled.
    fitness: Callable[[np.ndarray, int], float] = mean_return
    #: The mean return that solves the task. If None, every trial must end in `info["is_success"]`.
    threshold: float | None = None
    #: False if there is neither, so that a success rate means nothing.
    has_success: bool = True
    #: The grid GA succeeds when a child solves the task in this many generations in a row.
    streak: int = 1
    #: Whether every episode is the same, so that one trial tells all.
    deterministic: bool = False
    #: The default controller, and default options by controller name.
    controller: str = "gasnet"
    options: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (isinstance(self.env, str) or callable(self.env)):
            raise ValueError(f"env must be a Gymnasium id or a function, not {self.env!r}")
        checks.whole("trials", self.trials, 1, 4096)
        checks.whole("streak", self.streak, 1, 10**6)

    def make(self, **options: Any) -> gym.Env:
        """A new env, with any further options."""
        make = functools.partial(gym.make, self.env) if isinstance(self.env, str) else self.env
        return make(**{**self.env_options, **options})

    @functools.cached_property
    def example(self) -> gym.Env:
        """An env that is only ever looked at, never stepped."""
        return self.make()

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def encoding(self, controller: str | None = None, /, **options: Any) -> Encoding:
        """An encoding for this env, by name, with the task's defaults under `options`."""
        name = controller or self.controller
        kind = Encoding.known.get(name)
        if kind is None or inspect.isabstract(kind):
            raise ValueError(f"unknown controller {name!r}: choose from {', '.join(ENCODINGS)}")
        return checks.call(kind, self.example, **{**self.options.get(name, {}), **options})

    @property
    def stride(self) -> int:
        """Evaluations start at multiples of this, so that their trials are balanced."""
        return self.trials + -self.trials % 4

    @property
    def validation_seed(self) -> int:
        """Training uses trial seeds below this, and validation those from it to twice it."""
        # Many other envs hand the seed to something that takes only 32 bits.
        return 2**60 if isinstance(self.example.unwrapped, KernelEnv) else 2**30

    def unseen_seeds(self, count: int) -> range:
        """Trial seeds that no evolution method uses."""
        first = 2 * self.validation_seed
        return range(first, first + checks.whole("trials", count, 1, MAX_TRIALS))

    def fresh_seed(self, rng: np.random.Generator) -> int:
        """Where to start some evaluations for training, with room for as many again above it."""
        return int(rng.integers(self.validation_seed // 2 // self.stride)) * self.stride

    def seeds(self, seed: int) -> np.ndarray:
        """The trial seeds of `evaluate(..., seed=seed)`. No two values of `seed` share one."""
        first = checks.whole("seed", seed, 0, self.validation_seed // self.stride - 1) * self.stride
        return np.arange(first, first + self.trials, dtype=np.uint64)


_DIRECT = {"motors": "direct", "mutation_width": 10}


def _gantry(env: str, name: str) -> Task:
    # With on-off motors, the grid GA too often settles for stopping between the two shapes.
    options = {"gasnet": {"motors": "direct"}}
    return Task(env, name=name, fitness=worst_first, streak=10, options=options)


def _pattern(ones: int, zeros: int) -> Task:
    return Task(
        "animatgym/Pattern-v0",
        name=f"pattern-{ones}-{zeros}",
        env_options={"ones": ones, "zeros": zeros},
        trials=1,
        deterministic=True,
        options={"gasnet": {"wiring": "full", **_DIRECT}},
    )


_ALL = [
    _gantry("animatgym/Gantry-v0", "gantry"),
    _gantry("animatgym/GantryRetina-v0", "gantry-retina"),
    *(_pattern(ones, zeros) for ones, zeros in ((10, 4), (11, 5), (11, 7), (7, 5))),
    Task(
        "animatgym/DelayedResponse-v0",
        name="delayed-response",
        streak=10,
        options={"gasnet": _DIRECT},
    ),
    Task(
        "animatgym/FeedGrid-v0",
        name="feed",
        trials=6,
        fitness=harvest_less_neurons,
        has_success=False,
        controller="bib",
    ),
]
TASKS = {str(task.name): task for task in _ALL}


def get_task(task: Task | str) -> Task:
    """A task as it is, one of `TASKS` by name, or the task of any Gymnasium id."""
    if isinstance(task, Task):
        return task
    if not isinstance(task, str):
        raise ValueError(f"a task is a Task, a task's name or a Gymnasium id, not {task!r}")
    return _named_task(task)


def with_env_options(name: str, options: Mapping[str, Any]) -> Task:
    """The task of this name, in an env that is made with these further options."""
    task = TASKS.get(name) or next((task for task in _ALL if task.env == name), None)
    if task and task.name == name and not options:
        return task
    defaults = task or Task(name, trials=4, streak=10, options={"gasnet": _DIRECT})
    made = dataclasses.replace(defaults, name=name, env_options={**defaults.env_options, **options})
    try:
        spec = made.example.spec
    except gym.error.UnregisteredEnv as error:
        choices = f"Choose from {', '.join(TASKS)}, or a Gymnasium id"
        raise ValueError(f"unknown task {name!r}: {error} {choices}") from None
    except Exception as error:  # anyone's constructor, with anyone's options
        reason = str(error).partition(" was raised")[0]
        hint = " Is it on PYTHONPATH?" if isinstance(error, ImportError) and ":" in name else ""
        what = f"{name} with {dict(options)}" if options else name
        raise ValueError(f"cannot make {what}: {type(error).__name__}: {reason}{hint}") from error
    if task or spec is None:
        return made
    if spec.id != name and any(task.env == spec.id for task in _ALL):
        return with_env_options(spec.id, options)
    threshold = spec.reward_threshold
    return dataclasses.replace(made, threshold=threshold, has_success=threshold is not None)


@functools.cache
def _named_task(name: str) -> Task:
    return with_env_options(name, {})


def task_of(policy: Controller) -> Task:
    """The task that a policy was evolved for."""
    options = policy.notes.get("env_options", {})
    if policy.task is None or not isinstance(options, dict):
        raise ValueError(
            "this policy does not name a task and its env options: give one with --task"
        )
    if ":" in policy.task:  # it names a module to import, which a file should not get to choose
        raise ValueError(f"to import this policy's env, give its task: --task {policy.task}")
    return with_env_options(policy.task, options)
