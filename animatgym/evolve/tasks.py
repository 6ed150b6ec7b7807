"""Tasks: an environment, with the protocol that turns its episodes into a fitness."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import operator
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from animatgym import checks
from animatgym.controllers import ENCODINGS
from animatgym.controllers.base import Controller, Encoding
from animatgym.envs.base import KernelEnv
from animatgym.episodes import Source, wrappers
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
    #: Put around the env in turn: functions of an env, or text such as "FrameStackObservation(4)".
    wrappers: Sequence[str | Callable[[gym.Env], gym.Env]] = ()
    #: A function that makes a vector env of n copies. If there is one, all trials run in it.
    vector_env: Callable[[int], VectorEnv] | None = None
    #: The most copies of the env that run at once in one process.
    copies: int | None = None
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
        if self.copies is not None:
            checks.whole("copies", self.copies, 1, 2**31)
        if isinstance(self.wrappers, str) or not isinstance(self.wrappers, Sequence):
            raise ValueError(f"wrappers must be a list, such as [{self.wrappers!r}]")
        object.__setattr__(self, "wrappers", tuple(self.wrappers))
        if not (self.vector_env is None or callable(self.vector_env)):
            raise ValueError("vector_env must be a function that makes a vector env of n copies")
        if self.vector_env and self.wrappers:
            raise ValueError("wrappers cannot reach a vector_env: let its function add them")

    def make(self, **options: Any) -> gym.Env:
        """A new env, with any further options."""
        return _make(self.env, self.wrappers, {**self.env_options, **options})

    @property
    def source(self) -> Source:
        """What trials get their envs from. It is new once the env's id has been registered anew."""
        source, id, entry = vars(self).get("_source", (None, None, ()))
        now = _registered(id)
        if source is None or len(now) != len(entry) or not all(map(operator.is_, now, entry)):
            # The loop has checks of its own, and Gymnasium's take as long as a short episode.
            options = {"disable_env_checker": True} if isinstance(self.env, str) else {}
            make = functools.partial(
                _make, self.env, self.wrappers, options | dict(self.env_options)
            )
            source = Source(make, self.vector_env, self.copies)
            core = source.example.unwrapped
            built_in = type(core).__module__.startswith("animatgym.")
            source.fixed = built_in and isinstance(self.env, str) and not self.wrappers
            id = core.spec.id if core.spec else None
            vars(self)["_source"] = source, id, _registered(id)
        return source

    @property
    def example(self) -> gym.Env:
        """An env that is only ever looked at, never stepped."""
        return self.source.example

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def encoding(self, controller: str | None = None, /, **options: Any) -> Encoding:
        """An encoding for this env, by name, with the task's defaults under `options`."""
        name = controller or self.controller
        kind = Encoding.known.get(name)
        if kind is None or inspect.isabstract(kind):
            raise ValueError(f"unknown controller {name!r}: choose from {', '.join(ENCODINGS)}")
        env = self.source.spaces if self.vector_env else self.example
        return checks.call(kind, env, **{**self.options.get(name, {}), **options})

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


def _make(env: Any, around: Sequence[Any], options: dict[str, Any]) -> gym.Env:
    made = gym.make(env, **options) if isinstance(env, str) else env(**options)
    for wrapper in around:
        made = (wrappers.resolve(wrapper) if isinstance(wrapper, str) else wrapper)(made)
    return made


def _registered(id: str | None) -> tuple[Any, ...]:
    """All that Gymnasium has under this id, to tell whether that has changed."""
    spec = gym.registry.get(id or "")
    return (spec, *vars(spec).values(), *spec.kwargs.values()) if spec else ()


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


def with_env_options(name: str, options: Mapping[str, Any], around: Sequence[str] = ()) -> Task:
    """The task of this name, in an env with these further options and these wrappers."""
    task = TASKS.get(name) or next((task for task in _ALL if task.env == name), None)
    if task and task.name == name and not options and not around:
        return task
    defaults = task or Task(name, trials=4, streak=10, options={"gasnet": _DIRECT})
    env_options = {**defaults.env_options, **options}
    made = dataclasses.replace(defaults, name=name, env_options=env_options, wrappers=around)
    try:
        spec = made.example.unwrapped.spec
    except gym.error.UnregisteredEnv as error:
        choices = f"Choose from {', '.join(TASKS)}, or a Gymnasium id"
        raise ValueError(f"unknown task {name!r}: {error} {choices}") from None
    except Exception as error:  # anyone's constructor, with anyone's options
        reason = str(error).partition(" was raised")[0]
        what = f"{name} with {dict(options)}" if options else name
        what += "".join(f" in {wrapper}" for wrapper in around)
        hint = " Is it on PYTHONPATH?" if isinstance(error, ImportError) and ":" in what else ""
        raise ValueError(f"cannot make {what}: {type(error).__name__}: {reason}{hint}") from error
    if task or spec is None:
        return made
    if spec.id != name and any(task.env == spec.id for task in _ALL):
        return with_env_options(spec.id, options, around)
    threshold = gym.registry.get(spec.id, spec).reward_threshold
    return dataclasses.replace(made, threshold=threshold, has_success=threshold is not None)


_named: dict[str, tuple[Task, Source]] = {}


def _named_task(name: str) -> Task:
    task, source = _named.get(name, (None, None))
    if task is None or task.source is not source:
        task = with_env_options(name, {})
        _named[name] = task, task.source
    return task


def task_of(
    policy: Controller,
    name: str | None = None,
    options: Mapping[str, Any] | None = None,
    around: Sequence[str] | None = None,
) -> Task:
    """The task that a policy was evolved for, with what the user gives in place of its own.

    Args:
        name: a task. Unless it is the policy's own, the policy's env options are dropped.
        options: for the env, over the policy's own.
        around: wrappers, in place of the policy's own.
    """
    own, stored = policy.notes.get("env_options", {}), policy.notes.get("wrappers", [])
    if not (isinstance(own, dict) and isinstance(stored, list)):
        raise ValueError(
            "this policy's notes are damaged: its env options or wrappers are not valid"
        )
    if name is None and policy.task is None:
        raise ValueError("this policy does not name a task: give one with --task")
    if name is None and ":" in str(policy.task):  # a file must not choose what is imported
        flags = _wrapper_flags(stored, "--task", str(policy.task))
        raise ValueError(f"to import this policy's env, give its task: {flags}")
    name = name or str(policy.task)
    same = name.rpartition(":")[2] == str(policy.task).rpartition(":")[2]
    around = around or trusted_wrappers(stored)
    return with_env_options(name, {**(own if same else {}), **(options or {})}, around)


def trusted_wrappers(stored: Sequence[str]) -> Sequence[str]:
    """The wrappers that a file names, unless they are any that the user must ask for."""
    try:
        for text in stored:
            wrappers.check_stored(str(text))
    except ValueError as error:
        raise ValueError(f"{error}. If you trust it, add {_wrapper_flags(stored)}") from None
    return stored


def _wrapper_flags(texts: Sequence[str], *before: str) -> str:
    return shlex.join([*before, *(word for text in texts for word in ("--wrapper", str(text)))])
