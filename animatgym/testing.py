"""The checks that every env and encoding here passes, for yours too. They need no test runner.

Each raises an AssertionError that says which promise was broken. Equal means bit for bit.
"""

from __future__ import annotations

import copy
import io
import pickle
import random
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import env_checker
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from animatgym.controllers import Controller, Encoding, GasNet
from animatgym.controllers.spaces.parts import stacked
from animatgym.controllers.store import load
from animatgym.envs import KernelEnv
from animatgym.episodes import episodes, step_by_step
from animatgym.evolve import Task, run_trials
from animatgym.lanes import WIDTH

#: More than one row of lanes, and not a whole number of them.
COUNT = WIDTH + 3


def _through_pickle(original: Any) -> Any:
    """Classes are passed round the pickle, so that they may be defined anywhere."""
    stream, classes = io.BytesIO(), {}

    class Writer(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not isinstance(value, type):
                return None
            classes[id(value)] = value
            return id(value)

    class Reader(pickle.Unpickler):
        def persistent_load(self, number: int) -> type:
            return classes[number]

    Writer(stream).dump(original)
    return Reader(io.BytesIO(stream.getvalue())).load()


_COPIES: dict[str, Callable[[Any], Any]] = {
    "a deep copy": copy.deepcopy,
    "a pickle": _through_pickle,
}


def require(condition: Any, promise: str) -> None:
    if not condition:
        raise AssertionError(f"broken promise: {promise}")


def require_equal(a: Any, b: Any, promise: str) -> None:
    """Nested dicts, sequences and arrays must agree in their shapes, dtypes and bits."""
    if isinstance(a, dict):
        require(isinstance(b, dict) and a.keys() == b.keys(), f"{promise}: {a} is not {b}")
        for name in a:
            require_equal(a[name], b[name], f"{promise}, at [{name!r}]")
    elif isinstance(a, tuple | list) or getattr(a, "dtype", None) == np.dtype(object):
        require(len(a) == len(b), f"{promise}: the lengths are {len(a)} and {len(b)}")
        for i, (x, y) in enumerate(zip(a, b, strict=True)):
            require_equal(x, y, f"{promise}, at [{i}]")
    elif a is not b:
        x, y = np.asarray(a), np.asarray(b)
        if (x.shape, x.dtype, x.tobytes()) != (y.shape, y.dtype, y.tobytes()):
            require(False, f"{promise}: {a!r} is not {b!r}")


def check_env(id: str, *, reset_options: dict[str, Any] | None = None, **options: Any) -> None:
    """Check the kernel env that `gym.make(id, **options)` makes: alone, as a vector env, and in
    the fused rollout. `reset_options` are some that its `reset` takes, if it takes any."""
    env = gym.make(id, **options)
    require(isinstance(env.unwrapped, KernelEnv), f"{id} is a KernelEnv")
    env_checker.check_env(gym.make(id, **options).unwrapped, skip_render_check=True)
    _check_episodes(env)
    if type(env.unwrapped).draw is not KernelEnv.draw:  # type: ignore[attr-defined]
        _check_render(env, gym.make(id, **options, render_mode="rgb_array"))
    for mode in AutoresetMode:
        check_vector_env(id, mode, reset_options=reset_options, **options)
    encoding = GasNet(env, motors="direct")
    _check_rollout(env, encoding.build(encoding.sample(np.random.default_rng(0))), range(COUNT))


def _samples(space: gym.Space, count: int) -> list[Any]:
    space = copy.deepcopy(space)
    space.seed(0)
    return [space.sample() for _ in range(count)]


def _play(env: gym.Env, actions: Sequence[Any]) -> list[Any]:
    results: list[Any] = []
    for action in actions:
        results.append(env.step(action))
        if results[-1][2] or results[-1][3]:
            results.append(env.reset())
    return results


def _check_episodes(env: Any) -> None:
    actions = _samples(env.action_space, 2 * min(env.unwrapped.steps, 200))
    results = [env.reset(seed=7), *_play(env, actions)]
    for observation, *rest, _ in results:
        require(observation in env.observation_space, f"{observation!r} is in the env's space")
        require(list(map(type, rest)) in ([], [float, bool, bool]), "results are Python's types")
        require(np.isfinite(rest).all(), "rewards are finite")
    new = {id(result[end]) for result in results for end in (0, -1)}
    require(len(new) == 2 * len(results), "observations and infos are new objects")
    require_equal([env.reset(seed=7), *_play(env, actions)], results, "a seed fixes the episodes")
    for name, duplicate in _COPIES.items():
        env.reset(seed=8)
        _play(env, actions[:3])
        twin = duplicate(env)
        require_equal(_play(env, actions), _play(twin, actions), f"{name} continues the episode")


def _check_render(env: gym.Env, drawn: gym.Env) -> None:
    require_equal(env.reset(seed=9), drawn.reset(seed=9), "render_mode does not change the episode")
    for action in _samples(env.action_space, 3):
        frame = np.asarray(drawn.render())
        require(frame.dtype == np.uint8 and frame.shape[2:] == (3,), "a frame is uint8 RGB")
        require_equal(_play(env, [action]), _play(drawn, [action]), "render changes nothing")


def check_vector_env(
    id: str,
    mode: AutoresetMode,
    *,
    num_envs: int = COUNT,
    reset_options: dict[str, Any] | None = None,
    **options: Any,
) -> None:
    """`gym.make_vec(id)` must equal a SyncVectorEnv, through autoresets and partial resets."""
    ours = gym.make_vec(id, num_envs, "vector_entry_point", autoreset_mode=mode, **options)
    theirs = gym.make_vec(id, num_envs, "sync", {"autoreset_mode": mode}, **options)
    rng, promise = np.random.default_rng(0), f"the vector env equals SyncVectorEnv in {mode}"

    def reset(seed: Any, **extra: Any) -> None:
        results = [envs.reset(seed=seed, options=dict(extra) or None) for envs in (ours, theirs)]
        require_equal(results[0], results[1], f"{promise}, in reset")

    reset(5)
    # Long enough for every env to end. Each has a habit, so that they end at different times.
    length = min(theirs.get_attr("steps")[0], options.get("max_episode_steps") or 200)  # type: ignore[attr-defined]
    habits, *whims = _samples(theirs.action_space, length + 31)
    for step, actions in enumerate(whims):
        actions[::2] = habits[::2]
        if step in (2, 5, 9):
            seeds = [int(s) if s % 3 else None for s in rng.integers(2**63, size=num_envs)]
            some = np.arange(num_envs) % 3 == step % min(3, num_envs)
            extra = reset_options or {} if step < 9 else {}
            reset(seeds if step == 2 else None, reset_mask=some, **extra)
        result = theirs.step(actions)
        require_equal(ours.step(actions), result, f"{promise}, at step {step}")
        if mode is AutoresetMode.DISABLED and (ended := result[2] | result[3]).any():
            reset(None, reset_mask=ended)
    reset(None, **reset_options or {})


def _check_rollout(env: gym.Env, policy: Controller, seeds: Sequence[int]) -> None:
    ordinary = step_by_step(env, policy, seeds)
    require_equal(episodes(env, policy, seeds), ordinary, "rollout equals the ordinary loop")


def check_encoding(
    encoding: Encoding, env: gym.Env, *, batch: int = COUNT, steps: int = 12
) -> None:
    """Check an encoding that was made for `env`, and its controllers, which act on `batch`
    episodes at once for `steps` steps."""
    before = random.getstate(), np.random.get_state()
    genomes = _check_genomes(encoding)
    policies = [encoding.build(genome) for genome in genomes]
    observations = _samples(env.observation_space, batch * steps)
    film = [observations[step::steps] for step in range(steps)]
    # A network whose actions never change would pass whatever it did with its memory.
    policy = max(policies, key=lambda p: len(set(map(repr, _act(p, observations[:steps])))))
    _check_controller(policy, observations[:steps])
    _check_batches(policy, film)
    _check_population(encoding, genomes, film)

    seeds = range(batch)
    task = Task(lambda: copy.deepcopy(env))
    a, b = policy.genome, genomes[0]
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
    for name, duplicate in _COPIES.items():
        _act(policy, observations[:half])
        twin = duplicate(policy)
        for one in (policy, twin):
            rest = _act(one, observations[half:], reset=False)
            require_equal(rest, actions[half:], f"{name} continues the episode")
    with tempfile.TemporaryDirectory() as folder:
        policy.save(Path(folder, "policy.json"))
        loaded = load(Path(folder, "policy.json"))
    require_equal(_act(loaded, observations), actions, "a saved policy acts as before")


def _check_batches(policy: Controller, film: list[list[Any]]) -> None:
    """`film[step][episode]` is an observation. Every other episode starts again halfway."""
    space, count, half = policy.encoding.observation_space, len(film[0]), len(film) // 2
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
    count, half = len(film[0]), len(film) // 2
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
