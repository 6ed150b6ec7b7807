"""The checks of an encoding and of its controllers."""

from __future__ import annotations

import copy
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import batch_space

from animatgym.controllers import Controller, Encoding
from animatgym.controllers.kernels import KernelController, KernelEncoding
from animatgym.controllers.policy import fresh
from animatgym.controllers.spaces.parts import stacked
from animatgym.controllers.store import load
from animatgym.episodes import step_by_step
from animatgym.evolve import Task, run_trials
from animatgym.overrides import overrides
from animatgym.testing.kernels import check_brain
from animatgym.testing.promises import COPIES, COUNT, require, require_equal, samples


def check_encoding(
    encoding: Encoding, env: gym.Env, *, batch: int = COUNT, steps: int = 12
) -> None:
    """Check an encoding, its kernels if it has any, and its controllers.

    Args:
        encoding: of any kind.
        env: the one that it was made for.
        batch: how many episodes its controllers act on at once.
        steps: for how many steps.
    """
    before = random.getstate(), np.random.get_state()
    genomes = _check_genomes(encoding)
    if isinstance(encoding, KernelEncoding):
        check_brain(encoding, genomes[0], genomes[1])
    policies = [encoding.build(genome) for genome in genomes]
    observations = samples(env.observation_space, batch * steps)
    film = [observations[step::steps] for step in range(steps)]
    # A network whose actions never change would pass whatever it did with its memory.
    policy = max(policies, key=lambda p: len(set(map(repr, _act(p, observations[:steps])))))
    _check_controller(policy, observations[:steps])
    _check_state(policy, observations[:steps])
    _check_lesions(policy, observations[:steps])
    _check_batches(policy, film)
    _check_population(encoding, genomes, film)

    seeds = range(batch)
    task = Task(lambda: copy.deepcopy(env))
    a = policy.genome
    b = genomes[0]
    together = run_trials(task, encoding, [a, b, a], seeds, workers=1).returns
    ordinary = step_by_step(env, policy, seeds).returns[0]
    require_equal(together[0], ordinary, "evaluation equals the ordinary loop")
    require_equal(together[2], ordinary, "a genome's returns do not depend on the others")
    after = random.getstate(), np.random.get_state()
    require_equal(before, after, "the global random generators are left alone")


def _check_genomes(encoding: Encoding) -> list[Any]:
    def family() -> list[Any]:
        rng = np.random.default_rng(0)
        parents = [encoding.sample(rng) for _ in range(4)]
        before = list(map(encoding.to_data, parents))
        children = [encoding.mutate(parent, rng) for parent in parents]
        children += encoding.offspring(parents, rng, np.ones(len(parents)))
        require(list(map(encoding.to_data, parents)) == before, "mutation spares the parent")
        require(list(map(encoding.to_data, children)) != 2 * before, "mutation changes genomes")
        return children

    genomes = family()
    data = list(map(encoding.to_data, genomes))
    require(data == list(map(encoding.to_data, family())), "all randomness comes from `rng`")
    return genomes[:4]


def _act(policy: Controller, observations: Sequence[Any], reset: bool = True) -> list[Any]:
    if reset:
        policy.reset()
    return [policy.act(observation) for observation in observations]


def _check_controller(policy: Controller, observations: list[Any]) -> None:
    actions = _act(policy, observations)
    for action in actions:
        require(action in policy.encoding.action_space, f"{action!r} is in the action space")
    require_equal(_act(policy, observations), actions, "reset forgets everything")
    half = len(observations) // 2
    for name, duplicate in COPIES.items():
        _act(policy, observations[:half])
        twin = duplicate(policy)
        for one in (policy, twin):
            rest = _act(one, observations[half:], reset=False)
            require_equal(rest, actions[half:], f"{name} continues the episode")
    require_equal(_act(_reloaded(policy), observations), actions, "a saved policy acts as before")


def _reloaded(policy: Controller) -> Controller:
    with tempfile.TemporaryDirectory() as folder:
        policy.save(Path(folder, "policy.json"))
        return load(Path(folder, "policy.json"))


def _check_state(policy: Controller, observations: list[Any]) -> None:
    if not overrides(policy, Controller, "set_state"):
        return
    half = len(observations) // 2
    other = fresh(policy)
    _act(policy, observations[:half])
    try:
        state = policy.get_state()
    except ValueError:  # it offers none
        return
    rest = _act(policy, observations[half:], reset=False)
    other.set_state(state)
    promise = "a state continues the episode in another instance"
    require_equal(_act(other, observations[half:], reset=False), rest, promise)


def _check_lesions(policy: Controller, observations: list[Any]) -> None:
    """Sensors are left out, since the library holds those for any controller."""
    offered = policy.lesionable()
    before = _act(policy, observations)
    for kind in ("nodes", "links", "gases"):
        if names := offered.get(kind):
            lesioned = policy.lesioned(**{kind: names[::2]})
            actions = _act(lesioned, observations)
            promise = f"a saved policy keeps its lesioned {kind}"
            require_equal(_act(_reloaded(lesioned), observations), actions, promise)
            if (rows := lesioned.replicated(1)) is not None:
                encoding = policy.encoding
                batches = [stacked(encoding.observation_space, [x]) for x in observations]
                expected = [stacked(encoding.action_space, [action]) for action in actions]
                require_equal(_act(rows, batches), expected, f"`replicated` keeps lesioned {kind}")
    require_equal(_act(policy, observations), before, "a lesion spares the intact policy")
    if isinstance(policy, KernelController) and offered["nodes"]:
        results = []
        for value in (0.25, 0.75):
            clamped = policy.clamped(nodes=dict.fromkeys(offered["nodes"], value))
            results.append((*_act(clamped, observations), clamped.named_values()))
        require(
            not data_equivalence(results[0], results[1], exact=True), "the kernels obey `holds`"
        )


def _check_batches(policy: Controller, film: list[list[Any]]) -> None:
    """`film[step][episode]` is an observation. Every other episode starts again halfway."""
    space = policy.encoding.observation_space
    count = len(film[0])
    half = len(film) // 2
    restarts = np.arange(count) % 2 == 0
    alone = []
    for observations, restart in zip(zip(*film, strict=True), restarts, strict=True):
        alone.append(_act(policy, observations[:half]) + _act(policy, observations[half:], restart))
    policy.reset()
    state = None
    for step, frame in enumerate(film):
        batch = stacked(space, frame)
        starts = restarts & (step == half)
        policy.reset(starts)
        actions = policy.act(batch)
        require(actions in batch_space(policy.encoding.action_space, count), "a batch of actions")
        require_equal(
            actions,
            stacked(policy.encoding.action_space, [a[step] for a in alone]),
            "a batch acts as each alone",
        )
        predicted, state = policy.predict(batch, state, starts)
        require_equal(predicted, actions, "predict agrees with act")


def _check_population(encoding: Encoding, genomes: list[Any], film: list[list[Any]]) -> None:
    """Some genomes have several rows in turn, and some one. Every third starts again halfway."""
    count = len(film[0])
    half = len(film) // 2
    rows = [genomes[(0 if i < count // 2 else i + 1) % len(genomes)] for i in range(count)]
    restarts = np.arange(count) % 3 == 0
    alone = []
    for genome, seen, restart in zip(rows, zip(*film, strict=True), restarts, strict=True):
        policy = encoding.build(genome)
        alone.append(_act(policy, seen[:half]) + _act(policy, seen[half:], restart))
    population = encoding.build_many(rows)
    population.reset()
    for step, frame in enumerate(film):
        population.reset(restarts & (step == half))
        actions = population.act(stacked(encoding.observation_space, frame))
        expected = stacked(encoding.action_space, [a[step] for a in alone])
        require_equal(actions, expected, "each row of `build_many` acts as its genome does alone")
