"""Controllers on batches, the published checks, and `evaluate` as evolution strategies call it."""

import pickle

import gymnasium as gym
import numpy as np
import pytest

import animatgym as ag
from animatgym.controllers import BIB, CTRNN, ENCODINGS, GasNet
from animatgym.envs import Dynamics, KernelEnv, register, state
from animatgym.lanes import cast, kernel, lane, record, uniform
from animatgym.testing import check_encoding, check_env, check_vector_env, require_equal

RETINA = "animatgym/GantryRetina-v0"


def random_policy(env):
    encoding = CTRNN(env)
    return encoding.build(encoding.sample(np.random.default_rng(0)))


@pytest.mark.parametrize("name", [name for name in ENCODINGS if name != "bib"])
@pytest.mark.parametrize("id", [RETINA, "CartPole-v1"])
def test_kernel_encodings_keep_the_contract(name, id):
    check_encoding(ag.get_task(id).encoding(name), gym.make(id, max_episode_steps=30))


def test_a_gasnet_on_images_keeps_the_contract():
    env = gym.make("animatgym/Gantry-v0", steps=30)
    check_encoding(GasNet(env, motors="direct"), env)


def test_bib_keeps_the_contract():
    env = gym.make("animatgym/FeedGrid-v0", steps=2)
    check_encoding(BIB(env, resolution=3, interval=30), env, batch=2, steps=2)


@pytest.mark.parametrize("id", ["FrozenLake-v1", "Blackjack-v1"])
def test_batches_of_observations_that_are_not_boxes(id):
    env = gym.make(id)
    check_encoding(CTRNN(env), env)


def test_a_policy_drives_a_vector_env_as_it_does_each_env():
    envs = gym.make_vec(RETINA, 20, autoreset_mode="SameStep", max_episode_steps=25)
    policy = random_policy(envs)
    observations, totals = envs.reset(seed=0)[0], np.zeros((2, 20))
    for step in range(50):
        observations, rewards, terminated, truncated, _ = envs.step(policy.act(observations))
        policy.reset(terminated | truncated)
        totals[step // 25] += rewards
    env, expected = gym.make(RETINA, max_episode_steps=25), np.zeros((2, 20))
    for i in range(20):
        for episode, seed in enumerate([i, None]):
            observation, _ = env.reset(seed=seed)
            policy.reset()
            for _ in range(25):
                observation, reward, *_ = env.step(policy.act(observation))
                expected[episode, i] += reward
    assert totals.any()
    require_equal(totals, expected, "the same returns")


def test_act_takes_any_array_and_refuses_mistakes_without_forgetting():
    env = gym.make(RETINA)
    policy = random_policy(env)
    policy.act(np.zeros(32)), policy.reset()
    twin = pickle.loads(pickle.dumps(policy))
    batch = np.random.default_rng(0).random((18, 32), np.float32)
    frozen, spoilt = batch.copy(), batch.copy()
    frozen.flags.writeable, spoilt[17, 31] = False, np.nan
    for form in (frozen, batch.tolist(), np.asfortranarray(batch, float), batch.astype(">f4")):
        require_equal(policy.act(form), twin.act(batch), "the same actions")
        for mistake, message in [
            (spoilt, "NaN"),
            (batch[:3], "call reset"),
            (batch[:0], "empty"),
            (batch[:, :5], "shape"),
        ]:
            with pytest.raises(ValueError, match=message):
                policy.act(mistake)
        with pytest.raises(ValueError, match="mask"):
            policy.reset(np.ones(3, bool))
    require_equal(policy.act(np.ones((18, 32), "u1")), twin.act(np.ones((18, 32))), "bytes too")


def test_predict_keeps_its_memory_in_the_state_alone():
    policy, observation = random_policy(gym.make(RETINA)), np.full(32, 0.5)
    first, memory = policy.predict(observation)
    assert first.shape == (2,) and (policy.predict(observation, memory)[0] != first).any()
    require_equal(policy.predict(observation)[0], first, "no state is an empty memory")
    require_equal(policy.act(observation), first, "the policy itself is untouched")


def test_evaluate_takes_whatever_an_es_hands_over():
    encoding = CTRNN(gym.make(RETINA))
    genomes = np.random.default_rng(0).normal(size=(5, encoding.size)).astype(np.float32)
    expected = ag.evaluate("gantry-retina", encoding, np.clip(genomes.astype(float), -1, 1), seed=2)
    assert expected.shape == (5,) and len(set(expected)) == 5
    frozen = genomes.astype(float)
    frozen.flags.writeable = False
    strided = np.repeat(genomes, 2, axis=1)[:, ::2]
    for form in (genomes, list(genomes), genomes.tolist(), frozen, strided, genomes.T.copy().T):
        require_equal(ag.evaluate("gantry-retina", encoding, form, seed=2), expected, "the same")
    genomes[3, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        ag.evaluate("gantry-retina", encoding, genomes)


@pytest.mark.parametrize("wrapper", [lambda env: env, gym.Wrapper], ids=["fused", "ordinary"])
def test_measures_are_the_mean_state_at_the_end_of_each_trial(wrapper):
    task = ag.Task(lambda: wrapper(gym.make(RETINA, speed=4)), trials=18)
    env, encoding = task.make(), CTRNN(task.make())
    genomes = np.random.default_rng(1).uniform(-1, 1, (4, encoding.size))
    ends = np.zeros((4, 18, 3))
    for genome, rows in zip(genomes, ends, strict=True):
        for seed, row in zip(task.seeds(5).tolist(), rows, strict=True):
            policy, (observation, _), done = encoding.build(genome), env.reset(seed=seed), [False]
            while not any(done):
                observation, _, *done, _ = env.step(policy.act(observation))
            row[:] = [env.unwrapped.state[name] for name in ("y", "x", "step")]
    assert len(np.unique(ends[..., 2])) > 3  # so trials that have ended had to be left alone
    fitness, measures = ag.evaluate(task, encoding, genomes, seed=5, measures=["y", "x", "step"])
    require_equal(measures, ends.mean(axis=1), "the same measures")
    require_equal(fitness, ag.evaluate(task, encoding, genomes, seed=5), "the same fitness")
    with pytest.raises(ValueError, match="unknown measure 'z'"):
        ag.evaluate(task, encoding, genomes, measures=["z"])


def test_measures_of_any_other_env_come_from_its_info():
    task = ag.Task("FrozenLake-v1", trials=3)
    encoding = CTRNN(task.make())
    _, measures = ag.evaluate(task, encoding, np.zeros((2, encoding.size)), measures=["prob"])
    assert measures == pytest.approx(np.full((2, 1), 1 / 3))


@kernel
def start(p, s, seed):
    s.x = uniform(seed, 0, 0.0, 1.0)


@kernel
def advance(p, s, action):
    return lane(s.x, 0), False, False  # the mistake: every lane gets the reward of the first


@kernel
def sense(p, s, element):
    return s.x + cast(element, np.float32)


class Crosstalk(KernelEnv):
    dynamics = Dynamics(state(x="f4"), start, advance, sense)

    def __init__(self, size=1):
        box = gym.spaces.Box(0, 1, (size,))
        super().__init__(record(), box, box, steps=3)


register("interfaces/Crosstalk-v0", Crosstalk)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_checks_catch_a_broken_env():
    with pytest.raises(AssertionError, match="equals SyncVectorEnv"):
        check_vector_env("interfaces/Crosstalk-v0", gym.vector.AutoresetMode.NEXT_STEP)
    with pytest.raises(AssertionError, match="`advance` depends on no other lane"):
        check_env("interfaces/Crosstalk-v0", size=2)


class InPlace(CTRNN):
    def mutate(self, genome, rng):
        genome += rng.normal(size=self.size)
        return genome


class Unseeded(CTRNN):
    def sample(self, rng):
        return super().sample(np.random.default_rng())


class Forgetful(CTRNN):
    def __init__(self, env, **options):
        super().__init__(env, **options)
        del self.options["dt"]


class Unforgetting(CTRNN):
    class controller(CTRNN.controller):
        def reset(self, mask=None):
            if mask is None:
                super().reset()


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (InPlace, "spares the parent"),
        (Unseeded, "comes from `rng`"),
        (Forgetful, "a saved policy"),
        (Unforgetting, "a batch acts as each alone"),
    ],
)
def test_the_checks_catch_a_broken_encoding(kind, message):
    env = gym.make(RETINA, steps=10)
    with pytest.raises(AssertionError, match=message):
        check_encoding(kind(env, dt=0.5), env)
