"""Tasks that name a vector env, and what any env can do wrong."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces as sp
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as vector_wrappers
from plain import toys
from plain.toys import Toy, plain_returns

import animatgym as ag
from animatgym.controllers import BIB, MLP
from animatgym.episodes import source
from animatgym.evolve import Racing, run_trials

RETINA = "animatgym/GantryRetina-v0"
NESTED = partial(
    Toy, sp.Dict(a=sp.Discrete(3), b=toys.BOX), sp.Tuple([sp.MultiDiscrete([2, 3]), toys.BOX])
)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", [MLP, toys.Leaky, toys.LeakyMany])
@pytest.mark.parametrize("make", [Toy, NESTED], ids=["box", "nested"])
def test_a_sync_vector_env_gives_what_single_envs_do(make, kind, mode, rng):
    task = ag.Task(
        make, vector_env=lambda n: SyncVectorEnv([make] * n, autoreset_mode=mode), copies=7
    )
    encoding = kind(task.example)
    genomes = [encoding.sample(rng) for _ in range(5)]
    found, expected = (
        run_trials(t, encoding, genomes, range(3), measures=["is_success"], workers=1)
        for t in (task, ag.Task(make))
    )
    np.testing.assert_equal(tuple(found), tuple(expected))
    assert (found.returns == plain_returns(make, encoding, genomes, range(3))).all()
    assert 0 < found.successes.mean() < 1
    policy = encoding.build(genomes[0])
    assert ag.score(task, policy, 9) == ag.score(ag.Task(make), policy, 9)


def test_an_async_vector_env(rng):
    task = ag.Task(Toy, vector_env=lambda n: AsyncVectorEnv([Toy] * n), copies=2)
    encoding = task.encoding("mlp")
    genomes = [encoding.sample(rng) for _ in range(3)]
    found = run_trials(task, encoding, genomes, range(2)).returns
    assert (found == plain_returns(Toy, encoding, genomes, range(2))).all()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_our_vector_env_under_wrappers(mode, rng):
    shape = (32,) if mode == "SameStep" else (2, 16)  # where Gymnasium allows a new shape

    def vector(n):
        envs = gym.make_vec(RETINA, n, autoreset_mode=mode, speed=4)
        envs = envs if mode == "SameStep" else vector_wrappers.ReshapeObservation(envs, shape)
        return vector_wrappers.ClipReward(envs, 0, 1)

    def single():
        env = gym.wrappers.ReshapeObservation(gym.make(RETINA, speed=4), shape)
        return gym.wrappers.ClipReward(env, 0, 1)

    task, policy = ag.Task(RETINA, vector_env=vector), ag.load("gantry-retina-ctrnn")
    encoding = task.encoding("ctrnn")
    genomes, seeds = [policy.genome, encoding.sample(rng)], [*range(6), 2**63]
    found = run_trials(task, encoding, genomes, seeds)
    np.testing.assert_equal(
        tuple(found), tuple(run_trials(ag.Task(single), encoding, genomes, seeds))
    )
    assert found.successes.any()
    assert next(Racing(task, encoding, population=12, validation=16)).evaluations > 12


def test_a_vector_env_with_one_seed_repeats_a_call_and_changes_with_the_seed(rng):
    task = ag.Task("CartPole-v1", vector_env=partial(gym.make_vec, "CartPole-v1"), trials=8)
    encoding = task.encoding("mlp", hidden=())
    balancer = np.array([0, 0, 0, 0, 0, 0.1, 0, 0.5, 0, 0.5])
    genomes = [balancer, *(encoding.sample(rng) for _ in range(9))]
    first, again, other = (ag.evaluate(task, encoding, genomes, seed=s) for s in (0, 0, 1))
    assert first[0] == 500 and (first == again).all() and (first != other).any()
    assert ag.score(task, lambda observation: 0, 3).mean_return < 12


@pytest.mark.filterwarnings("ignore:.*precision lowered")
@pytest.mark.filterwarnings("error:EnvPool")
@pytest.mark.parametrize("wrapped", [False, True])
def test_envpool_gets_a_seed_for_each_copy(wrapped, rng):
    envpool = pytest.importorskip("envpool")

    def vector(n):
        pool = envpool.make_gymnasium("Pendulum-v1", num_envs=n, max_episode_steps=20)
        return gym.vector.VectorWrapper(pool) if wrapped else pool

    task = ag.Task("Pendulum-v1", vector_env=vector)
    encoding = task.encoding("ctrnn")
    a, b = encoding.sample(rng), encoding.sample(rng)
    seeds = [0, 1, *task.unseen_seeds(2)]
    returns = run_trials(task, encoding, [a, b, a], seeds).returns
    assert (returns[0] == returns[2]).all() and len(set(returns[0])) == 4
    assert (run_trials(task, encoding, [b], seeds[::-1]).returns == returns[1, ::-1]).all()
    assert returns.min() > -20 * 16.3


class Broken(Toy):
    def __init__(self, fault):
        super().__init__(steps=50)
        self.fault = fault

    def step(self, action):
        self.left = max(self.left, 2)
        self.age += 1
        observation, reward, _, truncated, _ = super().step(action)
        result = observation, reward, self.age == 5, truncated, {}
        return FAULTS[self.fault][0](*result) if self.age > 1 else result

    def reset(self, **arguments):
        self.age = 0
        return super().reset(**arguments)


FAULTS = {
    "NaN observation": (lambda o, *rest: (o * np.nan, *rest), "NaN"),
    "NaN reward": (lambda o, r, *rest: (o, np.nan, *rest), "reward is NaN"),
    "infinite reward": (lambda o, r, *rest: (o, -np.inf, *rest), "infinite"),
    "short observation": (lambda o, *rest: (o[:2], *rest), "shape|size"),
    "two rewards": (lambda o, r, *rest: (o, np.array([r, r]), *rest), "scalar|sequence"),
    "gym's old interface": (lambda o, r, done, _, info: (o, r, done, info), "values to unpack"),
    "exception": (lambda *result: {}["gear"], r"KeyError: 'gear' .*test_vector_envs.py, line"),
    "NaN success": (lambda *result: (*result[:4], {"is_success": np.nan}), "true or false"),
    "no end": (lambda o, r, *rest: (o, r, False, False, {}), "without ending"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("kind", [MLP, toys.Leaky, toys.LeakyMany, BIB])
def test_what_an_env_does_wrong_is_named_with_the_env(fault, kind, rng, monkeypatch):
    monkeypatch.setattr(source, "MAX_STEPS_WITHOUT_LIMIT", 20)
    make = partial(Broken, fault)
    encoding = kind(Toy(), **{"resolution": 2, "interval": 1} if kind is BIB else {})
    genomes = [encoding.sample(rng)] * 3
    vector = ag.Task(make, vector_env=lambda n: SyncVectorEnv([make] * n), trials=2)
    for use in (
        lambda: ag.evaluate(ag.Task(make, trials=2), encoding, genomes, workers=1),
        lambda: ag.evaluate(vector, encoding, genomes),
        lambda: ag.score(ag.Task(make), encoding.build(genomes[0]), 2),
        lambda: ag.rollout(make(), encoding.build(genomes[0]), [0]),
    ):
        with pytest.raises(ag.EnvError, match=f"Broken.*({FAULTS[fault][1]})"):
            use()


def test_an_observation_that_would_broadcast_is_refused():
    env = gym.wrappers.TransformObservation(Toy(), lambda seen: seen[:1], toys.BOX)
    with pytest.raises(ag.EnvError, match=r"Toy.*shape \(1,\)"):
        ag.rollout(env, lambda observation: np.zeros(3, "f4"), [0])


def test_an_env_that_misdeclares_its_dtype_is_not_rounded(rng):
    def make():
        return gym.wrappers.TransformObservation(Toy(), lambda x: 3 * x, sp.Box(-3, 3, (3,), int))

    encoding = MLP(make())
    genomes = [encoding.sample(rng) for _ in range(5)]
    found = run_trials(ag.Task(make), encoding, genomes, range(3), workers=1).returns
    assert (found == plain_returns(make, encoding, genomes, range(3))).all()


class Lopsided(gym.vector.VectorWrapper):
    def __init__(self, envs, change):
        super().__init__(envs)
        self.change = change

    def step(self, actions):
        return self.change(*super().step(actions))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda n: gym.make_vec(RETINA, n + 1), "copies"),
        (lambda n: gym.make(RETINA), "Gymnasium vector env"),
        (lambda n: 1 / 0, "ZeroDivisionError"),
        (lambda n: gym.make_vec("CartPole-v1", n), "observation space"),
        (lambda n: Lopsided(gym.make_vec(RETINA, n), lambda o, *r: (o[1:], *r)), "shape"),
        (
            lambda n: Lopsided(gym.make_vec(RETINA, n), lambda o, r, *x: (o, r[:, None], *x)),
            "rewards",
        ),
    ],
)
def test_what_a_vector_env_does_wrong_is_named(make, cause, rng):
    encoding = MLP(gym.make(RETINA))
    with pytest.raises(ValueError, match=cause):
        ag.evaluate(ag.Task(RETINA, vector_env=make), encoding, [encoding.sample(rng)])


def test_a_policy_whose_actions_the_env_cannot_take_is_refused(rng):
    for ours, theirs in [
        (sp.Box(2, 10, (3,)), toys.BOX),
        (toys.BOX, sp.Box(-1, 1, (3,), int)),
        (sp.Dict(a=sp.Box(-2, 1, (1,))), sp.Dict(a=sp.Box(-1, 1, (1,)))),
        (sp.MultiDiscrete([2, 3]), sp.MultiDiscrete([2, 2])),
    ]:
        encoding, task = MLP(Toy(action_space=ours)), ag.Task(partial(Toy, action_space=theirs))
        genome = encoding.sample(rng)
        with pytest.raises(ValueError, match="action space"):
            ag.evaluate(task, encoding, [genome])
        with pytest.raises(ValueError, match="action space"):
            ag.rollout(task.make(), encoding.build(genome), [0])


def test_infos_as_a_list(rng):
    task = ag.Task(
        Toy, vector_env=lambda n: vector_wrappers.DictInfoToList(SyncVectorEnv([Toy] * n))
    )
    encoding = task.encoding("mlp")
    genomes = [encoding.sample(rng) for _ in range(3)]
    found, expected = (
        run_trials(t, encoding, genomes, range(4), measures=["is_success"])
        for t in (task, ag.Task(Toy))
    )
    np.testing.assert_equal(tuple(found), tuple(expected))


def test_env_options_that_the_vector_env_lacks_are_refused():
    options = {"g": 1.0, "max_episode_steps": 5}
    for mode in ("sync", "async"):
        make = partial(gym.make_vec, "Pendulum-v1", vectorization_mode=mode)
        ag.Task("Pendulum-v1", env_options=options, vector_env=partial(make, **options)).encoding()
        with pytest.raises(ValueError, match="g has no effect"):
            ag.Task("Pendulum-v1", env_options=options, vector_env=make).encoding()
