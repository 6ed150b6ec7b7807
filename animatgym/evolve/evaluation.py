"""The fitness of genomes, and the score of a policy on trials that evolution never saw."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, overload

import gymnasium as gym
import numpy as np

from animatgym.controllers.base import Encoding, Genome, Trials
from animatgym.evolve import workers as pools
from animatgym.evolve.tasks import Task, get_task
from animatgym.fused import fuse
from animatgym.lanes import WIDTH, Kernel, compiled
from animatgym.lanes.compiler import is_kernel
from animatgym.rollout import as_seeds, check_fit, check_measures, episodes, step_by_step

Genomes = Sequence[Genome] | np.ndarray


@overload
def evaluate(
    task: Task | str,
    encoding: Encoding,
    genomes: Genomes,
    *,
    seed: int = 0,
    workers: int | None = None,
) -> np.ndarray: ...


@overload
def evaluate(
    task: Task | str,
    encoding: Encoding,
    genomes: Genomes,
    *,
    seed: int = 0,
    workers: int | None = None,
    measures: Sequence[str],
) -> tuple[np.ndarray, np.ndarray]: ...


def evaluate(
    task: Task | str,
    encoding: Encoding,
    genomes: Genomes,
    *,
    seed: int = 0,
    workers: int | None = None,
    measures: Sequence[str] | None = None,
) -> Any:
    """The fitness of each genome, as an (n,) array. Higher is better.

    All genomes meet the same trials, which `seed` picks. The result depends neither on the other
    genomes nor on `workers`, which is by default every core.

    With `measures`, the result is (fitness, an (n, k) array): the values that k fields of the
    env's state, or keys of its info, have at the end of a trial, averaged over the trials.
    """
    task = get_task(task)
    result = run_trials(
        task, encoding, genomes, task.seeds(seed), workers=workers, measures=measures or ()
    )
    values = fitness(task, result)
    if measures is None:
        return values
    ends = result.measures
    return values, np.zeros((len(values), len(measures))) if ends is None else ends.mean(axis=1)


def run_trials(
    task: Task | str,
    encoding: Encoding,
    genomes: Genomes,
    seeds: Iterable[int],
    *,
    workers: int | None = None,
    measures: Sequence[str] = (),
) -> Trials:
    """Every genome on every trial seed, by the fastest way that equals the ordinary loop."""
    task, seed_array, workers = get_task(task), as_seeds(seeds), pools.count(workers)
    env = task.example
    check_fit(env, encoding)
    check_measures(env, measures)
    if not isinstance(genomes, Sequence | np.ndarray):
        genomes = list(genomes)
    if len(genomes) == 0:
        shape = 0, len(seed_array)
        return Trials(np.zeros(shape), np.zeros(shape, bool), np.zeros(0, int))
    items: Any = genomes
    if pair := fuse(env, encoding):
        blocks = max(-(-len(seed_array) // WIDTH), 1)
        job = functools.partial(pair.run, seeds=seed_array, measures=measures)
        # Slices long enough to outweigh a call, and short enough for Ctrl-C and for memory.
        most = min(-(-2048 // blocks), 2**22 // max(np.size(items[0]), 1) + 1)
        parts = pools.in_threads(job, items, workers, min(-(-24 // blocks), most), most)
    elif encoding.run_population and not measures:
        parts = [encoding.run_population(items, task.make, seed_array.tolist())]
    else:
        # Another process has not seen the caller's gym.register, but the spec says it all.
        make = (
            functools.partial(gym.make, env.spec)
            if isinstance(task.env, str) and env.spec
            else task.make
        )
        slow = functools.partial(_one_by_one, make, encoding, seed_array, measures)
        parts = pools.in_processes(slow, items, workers)
    return _joined(parts)


def _one_by_one(
    make: Callable[[], gym.Env],
    encoding: Encoding,
    seeds: np.ndarray,
    measures: Any,
    genomes: Genomes,
) -> Trials:
    with contextlib.closing(make()) as env:
        return _joined([step_by_step(env, encoding.build(g), seeds, measures) for g in genomes])


def _joined(parts: list[Trials]) -> Trials:
    if len(parts) == 1:
        return parts[0]
    columns: Any = (None if c[0] is None else np.concatenate(c) for c in zip(*parts, strict=True))
    return Trials(*columns)


@functools.cache
def _for_each_row(function: Kernel) -> Kernel:
    @compiled
    def fitnesses(returns: np.ndarray, nodes: np.ndarray, values: np.ndarray) -> None:
        for i in range(len(values)):
            values[i] = function(returns[i], nodes[i])

    return fitnesses


def fitness(task: Task, result: Trials) -> np.ndarray:
    """The task's fitness for each row of returns."""
    values = np.empty(len(result.returns))
    if is_kernel(task.fitness):
        _for_each_row(task.fitness)(np.ascontiguousarray(result.returns), result.nodes, values)
    else:
        values[:] = list(map(task.fitness, result.returns, result.nodes.tolist()))
    if not np.isfinite(values).all():
        raise ValueError(
            "a fitness is NaN or infinite: check the env's rewards and the task's fitness"
        )
    return values


class Score(NamedTuple):
    """How a policy does on unseen trials."""

    success_rate: float  # the share that ended in `info["is_success"]`, or reached the threshold
    mean_return: float
    trials: int


def successes(task: Task, result: Trials) -> np.ndarray:
    """Which trials count as successes."""
    return result.successes if task.threshold is None else result.returns >= task.threshold


def score(task: Task | str, policy: Any, trials: int = 1024) -> Score:
    """Run a policy, which is anything with `reset` and `act`, on the first unseen trials."""
    task = get_task(task)
    seeds, encoding = task.unseen_seeds(trials), getattr(policy, "encoding", None)
    if isinstance(encoding, Encoding) and encoding.run_population:
        result = run_trials(task, encoding, [policy.genome], seeds)
    else:
        with contextlib.closing(task.make()) as env:
            result = episodes(env, policy, seeds)
    return Score(float(successes(task, result).mean()), float(result.returns.mean()), trials)
