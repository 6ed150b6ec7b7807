"""One run of one condition, as a worker carries it out."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import json
import time
import traceback
from collections.abc import Callable
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from animatgym.controllers.base import Encoding, Genome
from animatgym.episodes import step_by_step
from animatgym.evolve.choice import default_method
from animatgym.evolve.evaluation import run_trials, successes
from animatgym.evolve.grid import CELLS, GridGA
from animatgym.evolve.method import Method
from animatgym.evolve.tasks import Task, get_task
from animatgym.suite.settings import describe, difference, versions
from animatgym.suite.study import BASELINES, Condition

#: A best genome that takes more characters than this is not kept. Its seed gives it again.
MAX_GENOME = 2000


def pack(condition: Condition) -> bytes:
    """The condition for a process that has seen neither the user's script nor what it registers."""

    def portable(task: Task | str) -> Task:
        task = get_task(task)
        if not isinstance(task.env, str):
            return task
        assert task.example.spec
        return dataclasses.replace(task, env=functools.partial(gym.make, task.example.spec))

    encoding = condition.encoding
    if condition.method not in BASELINES and not callable(encoding):
        encoding = type(condition.make_encoding())
    again = {label: portable(task) for label, task in condition.again.items()}
    sent = dataclasses.replace(
        condition, task=portable(condition.task), encoding=encoding, again=again
    )
    try:
        return cloudpickle.dumps((sent, describe(condition)))
    except Exception as error:
        raise ValueError(f"{condition.name!r} cannot be sent to a worker: {error}") from error


def run(packed: bytes, seed: int) -> dict[str, Any]:
    """`result`, which the seed fixes, with `seconds` and `versions`; or else `error`."""
    try:
        condition, expected = cloudpickle.loads(packed)
        if (found := describe(condition)) != expected:
            raise ValueError(f"this worker has other defaults: {difference(expected, found)}")
        start = time.thread_time()
        result = json.loads(json.dumps(_result(condition, seed), allow_nan=False))
        seconds = round(time.thread_time() - start, 3)
        return {"result": result, "seconds": seconds, "versions": versions()}
    except Exception as error:
        return {"error": one_line(error), "traceback": traceback.format_exc()}


def one_line(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:500]


def _result(condition: Condition, seed: int) -> dict[str, Any]:
    task = get_task(condition.task)
    if condition.method in BASELINES:
        return _baseline(task, condition.method, seed, condition.unseen)
    if condition.method == "feed":
        from animatgym.suite.feed import feed_run  # it loads brian2 and neat

        return feed_run(seed, condition.evaluations // CELLS)
    encoding = condition.make_encoding()

    def outcome(task: Task, method: Method, budget: int) -> tuple[dict[str, Any], Genome]:
        last = next(method)
        while not last.solved and last.evaluations < budget:
            following = next(method)
            if following.evaluations > budget:
                break
            last = following
        return {
            "solved": bool(last.solved),
            "generations": last.generation + 1,
            "evaluations": int(last.evaluations),
            "mean_fitness": round(last.mean_fitness, 6),
            **_unseen(task, encoding, last.best, condition.unseen),
        }, last.best

    if condition.method == "grid":
        method: Any = GridGA(task, encoding, seed=seed)
    else:
        method = default_method(task, encoding, seed=seed, workers=1)
    result, best = outcome(task, method, condition.evaluations)
    if condition.again and result["solved"]:
        result["again"] = {}
        for label, other in condition.again.items():
            other = get_task(other)
            restart = GridGA(other, encoding, seed=seed + 2**63, population=method.population)
            before = _unseen(other, encoding, best, condition.unseen)
            after, _ = outcome(other, restart, condition.again_evaluations)
            result["again"][label] = after | {"unseen_success_before": before["unseen_success"]}
    genome = encoding.to_data(best)
    if len(json.dumps(genome, separators=(",", ":"))) <= MAX_GENOME:
        result["genome"] = genome
    return result


def _unseen(task: Task, encoding: Encoding, genome: Genome, trials: int) -> dict[str, Any]:
    seeds = task.unseen_seeds(1 if task.deterministic else trials)
    played = run_trials(task, encoding, [genome], seeds, workers=1)
    return {**_scores(task, played), "nodes": int(played.nodes[0])}


def _scores(task: Task, played: Any) -> dict[str, float]:
    return {
        "unseen_success": round(float(successes(task, played).mean()), 6),
        "unseen_return": round(float(played.returns.mean()), 6),
    }


def _baseline(task: Task, kind: str, seed: int, trials: int) -> dict[str, Any]:
    """Uniformly random actions, or the constant action that succeeds most often in training."""
    space: Any = copy.deepcopy(task.source.spaces.action_space)

    def scores(choose: Callable[[], Any], seeds: range) -> dict[str, float]:
        return _scores(task, step_by_step(task.source, lambda observation: choose(), seeds))

    def holding(action: Any, seeds: range) -> dict[str, float]:
        return scores(lambda: action, seeds)

    if kind == "random":
        space.seed(seed)
        return scores(_sampler(space), task.unseen_seeds(trials))
    training = range(1 if task.deterministic else 128)
    action = max(_constants(space), key=lambda a: tuple(holding(a, training).values()))
    unseen = task.unseen_seeds(1 if task.deterministic else trials)
    return holding(action, unseen) | {"action": np.asarray(action).tolist()}


def _sampler(space: Any) -> Callable[[], Any]:
    if isinstance(space, gym.spaces.Box) and space.is_bounded():  # ten times as fast as `sample`
        low, span = space.low, space.high - space.low
        return lambda: (low + span * space.np_random.random(space.shape)).astype(space.dtype)
    return space.sample


def _constants(space: gym.Space) -> list[Any]:
    if isinstance(space, gym.spaces.Discrete):
        return list(range(space.start, space.start + space.n))
    if not (isinstance(space, gym.spaces.Box) and space.is_bounded() and space.low.size <= 3):
        raise ValueError(
            "the constant baseline needs Discrete, or a bounded Box of up to 3 numbers"
        )
    grid = itertools.product(*np.linspace(space.low.ravel(), space.high.ravel(), 7).T)
    return [np.array(action, space.dtype).reshape(space.shape) for action in grid]
