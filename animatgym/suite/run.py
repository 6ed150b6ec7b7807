"""One run of one condition, as a worker carries it out."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import itertools
import json
import math
import time
import traceback
from collections.abc import Callable, Collection
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from animatgym import files, summaries
from animatgym.controllers.base import Encoding, Genome, Trials
from animatgym.controllers.gasnet import Variant
from animatgym.episodes import step_by_step
from animatgym.evolve import behaviour, modules, witness
from animatgym.evolve.budget import Spending
from animatgym.evolve.choice import METHODS, default_method
from animatgym.evolve.description import of_own_code
from animatgym.evolve.evaluation import run_trials, successes
from animatgym.evolve.grid import CELLS
from animatgym.evolve.method import Method
from animatgym.evolve.modules import adopt_registry, registered
from animatgym.evolve.named import get_task
from animatgym.evolve.tasks import Task
from animatgym.suite.settings import describe, difference, sources, versions
from animatgym.suite.study import BASELINES, Condition

#: A best genome that takes more characters than this is not kept. Its seed gives it again.
MAX_GENOME = 2000


def pack(condition: Condition, settings: dict[str, Any] | None = None) -> bytes:
    """The condition and its settings, for a process that has seen neither the user's script nor
    what it registers."""
    encoding, task = condition.encoding, get_task(condition.task)
    if condition.method not in BASELINES and not callable(encoding):
        encoding = task.encoding_class(encoding)
    again = {label: get_task(other) for label, other in condition.again.items()}
    specs = [spec for one in (task, *again.values()) for spec in registered(one.source)]
    sent = dataclasses.replace(condition, task=task, encoding=encoding, again=again)
    settings = settings or describe(condition)
    variant = condition.options.get("variant")
    if not isinstance(variant, Variant):
        variant = Variant.known.get(str(settings.get("options", {}).get("variant")))
    try:
        return cloudpickle.dumps((sent, settings, specs, variant))
    except Exception as error:
        raise ValueError(f"{condition.name!r} cannot be sent to a worker: {error}") from error


def _unpack(packed: bytes, snapshot: tuple[modules.Snapshot, modules.Snapshot] | None) -> Condition:
    condition, expected, specs, variant = cloudpickle.loads(packed)
    if variant:  # in place of any of that name from an earlier study
        Variant.known[variant.name] = variant
    adopt_registry(specs, lambda: get_task(condition.task).example)
    if snapshot and not modules.adopt(*snapshot):
        raise ValueError("a module has changed since it was imported: start Python again")
    condition = cloudpickle.loads(packed)[0]  # whose envs are made with those constants
    if changed := difference(expected, describe(condition)):
        raise ValueError(f"this worker has other defaults: {changed}")
    return condition


def run(
    packed: bytes, seed: int, snapshot: tuple[modules.Snapshot, modules.Snapshot] | None = None
) -> dict[str, Any]:
    """`result`, which the seed fixes, with `seconds` and `versions`; or else `error`.

    `snapshot` is that of the caller's modules.
    """
    try:
        condition = _unpack(packed, snapshot)
        start = time.thread_time()
        result, best = _result(condition, seed)
        outcome = {"result": files.as_data(result), "seconds": round(time.thread_time() - start, 3)}
        if best is not None:
            outcome |= _evidence(condition, best)
        return outcome | {"versions": versions()}
    except Exception as error:
        return {"error": one_line(error), "traceback": traceback.format_exc()}


def _evidence(condition: Condition, best: Genome) -> dict[str, Any]:
    """What will show a later change to the user's own env or encoding."""
    task, encoding = get_task(condition.task), condition.make_encoding()
    code = of_own_code(encoding)
    if task.source.fixed and code is None:
        return {}
    taken = witness.take(task, encoding, best)
    return {"controller_behaviour": code} | ({"witness": taken} if files.is_data(taken) else {})


def changed_since(condition: Condition, runs: Collection[dict[str, Any]]) -> str | None:
    """What shows that a row's stored runs would go otherwise now, though its settings are equal."""
    if condition.method in BASELINES or not runs:
        return None
    task, encoding = get_task(condition.task), condition.make_encoding()
    code = of_own_code(encoding)
    for stored in runs:
        if not summaries.close(stored.get("controller_behaviour", code), code):
            return "the controller's behaviour on fixed inputs has changed"
    seeded = behaviour.UNREPEATABLE not in (
        code,
        *(r["settings"]["task"].get("behaviour") for r in runs),
    )
    ranked = sorted(runs, key=lambda stored: -stored["result"].get("unseen_return", 0))
    for taken in [stored["witness"] for stored in ranked if "witness" in stored][:5]:
        if seeded and not witness.holds(task, encoding, taken):
            return "a stored genome now gets other returns"
    # Format version 1 has no witness, but checksums of whole texts, and perhaps a small genome.
    texts = sources(condition, as_text=True)
    for part, checksum in ranked[0]["settings"].get("texts", {}).items():
        if texts.get(part, checksum) != checksum:
            return f"the source of its {part} has changed"
    old = (stored["result"] for stored in ranked if stored["version"] == 1)
    results = [result for result in old if {"genome", "unseen_return"} <= result.keys()]
    if not results or (task.source.fixed and code is None):
        return None
    best = results[0]
    genome = encoding.from_data(best["genome"])

    def again() -> float:
        return float(_unseen(task, encoding, genome, condition.unseen)["unseen_return"])

    before, now = best["unseen_return"], again()
    # Another processor's rounding can move the mean of a chaotic Python env a little.
    if math.isclose(before, now, rel_tol=1e-3, abs_tol=1e-5) or now != again():
        return None
    return f"a stored genome's unseen return was {before:g} and is {now:g}"


def one_line(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:500]


def _result(condition: Condition, seed: int) -> tuple[dict[str, Any], Genome]:
    """With the best genome, if a method has evolved one for it."""
    task = get_task(condition.task)
    if condition.method in BASELINES:
        return _baseline(task, condition.method, seed, condition.unseen), None
    encoding = condition.make_encoding()
    if condition.method == "feed":
        from animatgym.suite.feed import feed_run  # it loads brian2 and neat

        return feed_run(
            seed, condition.evaluations // CELLS, task, encoding, condition.unseen
        ), None

    def outcome(task: Task, method: Method, budget: int) -> tuple[dict[str, Any], Genome]:
        last = Spending(method, budget).finish()
        return {
            "solved": bool(last.solved),
            "generations": last.generation + 1,
            "evaluations": int(last.evaluations),
            "mean_fitness": round(last.mean_fitness, 6),
            **_unseen(task, encoding, last.best, condition.unseen),
        }, last.best

    make: Any = default_method if condition.method == "default" else METHODS[condition.method]
    method = make(task, encoding, seed=seed, workers=1)
    result, best = outcome(task, method, condition.evaluations)
    if condition.again and result["solved"]:
        result["again"] = {}
        for label, other in condition.again.items():
            other = get_task(other)
            restart = make(other, encoding, seed=seed + 2**63, population=method.population)
            before = _unseen(other, encoding, best, condition.unseen)
            after, _ = outcome(other, restart, condition.again_evaluations)
            result["again"][label] = after | {"unseen_success_before": before["unseen_success"]}
    with contextlib.suppress(TypeError, ValueError):  # a genome that is not data is not kept
        genome = files.as_data(encoding.to_data(best))
        if len(json.dumps(genome, separators=(",", ":"))) <= MAX_GENOME:
            result["genome"] = genome
    return result, best


def _unseen(task: Task, encoding: Encoding, genome: Genome, trials: int) -> dict[str, Any]:
    seeds = task.unseen_seeds(1 if task.deterministic else trials)
    played = run_trials(task, encoding, [genome], seeds, workers=1)
    return {**_scores(task, played), "nodes": int(played.nodes[0])}


def _scores(task: Task, played: Trials) -> dict[str, Any]:
    late = {"reports_success": True} if played.successes.any() and not task.has_success else {}
    return late | {
        "unseen_success": round(float(successes(task, played).mean()), 6),
        "unseen_return": round(float(played.returns.mean()), 6),
    }


def _baseline(task: Task, kind: str, seed: int, trials: int) -> dict[str, Any]:
    """Uniformly random actions, or the constant action that succeeds most often in training."""
    space: Any = copy.deepcopy(task.source.spaces.action_space)

    def scores(choose: Callable[[], Any], seeds: range) -> dict[str, float]:
        return _scores(task, step_by_step(task.source, lambda observation: choose(), seeds))

    def holding(action: object, seeds: range) -> dict[str, float]:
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
