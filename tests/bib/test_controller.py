import copy
import pickle
import random
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import animatgym as ag
from animatgym.controllers.bib import BIB, CPPN, MOTOR, SENSOR, Neuron, body
from animatgym.controllers.spaces import Actions, Observations
from animatgym.evolve import run_trials

short_feed = partial(gym.make, "animatgym/FeedGrid-v0", steps=4)

#: Each sensor on top drives the motors straight below it.
CLIMBER = CPPN(
    [
        *[("bias", name, 1) for name in ("neuron", "axon_density", "dendrite_density")],
        *[("z", "sensor", 1), ("z", "motor", -1), ("bias", "normal_z", -1)],
        *[("bias", "axon_angle", -0.8), ("bias", "dendrite_angle", -0.8)],
    ]
)
#: Fires with no input, and has a second variable.
RESTLESS = Neuron(
    model="dv/dt = (1.2 - v - w) / (10*ms) : 1 \n dw/dt = -w / (50*ms) : 1",
    threshold="v > 1",
    reset="v = 0; w += 0.1",
    on_spike="v_post += 0.3",
    initial="v = 0.5; w = 0.05",
    refractory=0,
    method="euler",
)


def play(policy, env, seed):
    policy.reset()
    observations, total, ended = [env.reset(seed=seed)[0]], 0.0, False
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(policy.act(observations[-1]))
        observations.append(observation)
        total, ended = total + reward, terminated or truncated
    return total, observations[:-1]


@pytest.mark.parametrize(
    ("make_env", "options"),
    [
        (short_feed, {}),
        (partial(short_feed, max_episode_steps=2), {"interval": 60}),
        (short_feed, {"neuron": RESTLESS, "interval": 60}),
        (lambda: gym.wrappers.TransformReward(short_feed(), np.sqrt), {"interval": 60}),
        (partial(gym.make, "CartPole-v1", max_episode_steps=12), {"interval": 30}),
        (partial(gym.make, "Pendulum-v1", max_episode_steps=5), {"interval": 60}),
    ],
)
def test_a_brain_scores_the_same_through_act_alone_and_in_any_batch(make_env, options):
    encoding, rng, seeds = BIB(make_env(), **options), np.random.default_rng(3), [5, 2**60]
    genomes = [CLIMBER, CPPN(), *(encoding.sample(rng) for _ in range(8)), CLIMBER]
    policies = [encoding.build(genome) for genome in genomes]
    expected = np.array(
        [[play(policy, make_env(), seed)[0] for seed in seeds] for policy in policies]
    )
    assert len(np.unique(expected, axis=0)) > 1

    task = ag.Task(make_env)
    together = run_trials(task, encoding, genomes, seeds)
    np.testing.assert_array_equal(together.returns, expected)
    assert list(together.nodes) == [policy.nodes for policy in policies]
    assert run_trials(task, encoding, genomes[:1], seeds[1:]).returns == expected[0, 1]
    backwards = run_trials(ag.Task(make_env, copies=5), encoding, genomes[::-1], seeds[::-1])
    np.testing.assert_array_equal(backwards.returns, expected[::-1, ::-1])


def test_actions_are_the_recorded_motor_spikes_times_their_directions():
    env = short_feed()
    policy = BIB(env, impulse=0.001).build(CLIMBER)
    observations = np.random.default_rng(0).random((3, 5, 5)).astype(np.float32)
    actions = [policy.act(observation) for observation in observations]
    times, neurons = policy.spikes(observations)
    positions, kinds = policy.anatomy.positions, policy.anatomy.kinds
    for step, action in enumerate(actions):
        fired = positions[neurons[(times // 250 == step) & (kinds[neurons] == MOTOR)]]
        moves = 0.001 * fired / np.linalg.norm(fired, axis=1, keepdims=True)
        np.testing.assert_allclose(action, moves.sum(0)[:2], atol=1e-7)
        assert action.all()
    for i in np.flatnonzero(kinds == SENSOR):
        row, column = (2 * positions[i, :2] + 2).astype(int)
        assert np.sum(neurons == i) == int(50 * observations[:, row, column].sum())


def test_a_climber_goes_towards_the_feed():
    field = np.zeros((10, 10))
    field[6:, :] = 1
    env = short_feed(field=field)
    assert play(BIB(env).build(CLIMBER), env, 0)[0] > 1
    x, y = env.unwrapped.position
    assert x > 7 and abs(y - 5) < 1


@pytest.mark.parametrize("neuron", [Neuron(), RESTLESS])
def test_batches_masks_and_copies_continue_exactly(neuron):
    policy = BIB(short_feed(), neuron=neuron, interval=37, impulse=0.002).build(CLIMBER)
    seen = np.random.default_rng(1).random((4, 2, 5, 5)).astype(np.float32)

    def alone(observations):
        policy.reset()
        return [policy.act(observation) for observation in observations]

    first, second, fresh = alone(seen[:, 0]), alone(seen[:, 1]), alone(seen[2:, 1])
    assert not np.array_equal(second[2:], fresh)
    policy.reset()
    for step in range(2):
        np.testing.assert_array_equal(policy.act(seen[step]), [first[step], second[step]])
    for twin in (copy.deepcopy(policy), pickle.loads(pickle.dumps(policy)), policy):
        twin.reset(np.array([False, True]))
        for step in range(2):
            np.testing.assert_array_equal(twin.act(seen[2 + step]), [first[2 + step], fresh[step]])
    with pytest.raises(ValueError, match=r"call reset\(\)"):
        policy.act(seen[0, 0])
    with pytest.raises(ValueError, match="mask must have shape"):
        policy.reset(np.ones(3, bool))


@pytest.mark.parametrize("outputs", [[], ["neuron"], ["neuron", "sensor"], ["neuron", "motor"]])
def test_a_brain_without_neurons_sensors_or_motors_is_idle(outputs):
    env = short_feed()
    encoding = BIB(env, interval=10)
    genome = CPPN([("bias", name, 1) for name in [*outputs, "normal_z"]])
    total, observations = play(encoding.build(genome), env, 0)
    assert env.unwrapped.position == (5, 5)
    assert run_trials(ag.Task(short_feed), encoding, [genome], [0]).returns == total
    assert (len(encoding.build(genome).spikes(observations).times) > 0) <= ("sensor" in outputs)


def test_what_sensors_read_in_other_spaces():
    positions = np.array([[-1, -1, 1], [-1, 1, -1], [1, -1, 0], [1, 1, -1]])

    def fields(space):
        return [list(part) for part in body.receptive_fields(Observations(space), positions)]

    assert fields(Box(-2, 2, (4,))) == [[0, 1, 2, 3], [0.5, -0.5, 0.5, -0.5]]
    assert fields(Discrete(3)) == [[0, 1, 2, 0], [1] * 4]
    elements, gains = fields(Box(0, 255, (2, 4, 3), np.uint8))
    assert elements == [2, 9, 13, 21] and gains == pytest.approx([1 / 255] * 4)


def test_what_motors_push_in_other_spaces():
    positions = np.array([[1, 0, 1], [-0.5, 1, 0], [-1, 0, 0], [-0.5, -1, 0], [0, 0, 1], [0, 0, 0]])

    def pushes(space):
        return body.pushes(Actions(space), positions).tolist()

    assert pushes(Box(-1, 1, (1,))) == [[1], [-1], [-1], [-1], [0], [0]]
    assert pushes(Box(-1, 1, (3,)))[:4] == [[1, 0, 0], [0, 0, 1], [-1, 0, 0], [0, -1, 0]]
    assert pushes(Discrete(2)) == [[1, 0], [0, 1], [0, 1], [0, 1], [0, 0], [0, 0]]
    assert pushes(Box(-1, 1, (2,)))[4:] == [[0, 0], [0, 0]]


def test_a_saved_policy_keeps_its_options_and_equations(tmp_path):
    env = short_feed()
    policy = BIB(env, resolution=4, neuron=RESTLESS, interval=50).build(CLIMBER)
    policy.save(tmp_path / "policy.json")
    loaded = ag.load(tmp_path / "policy.json")
    assert (loaded.genome, loaded.encoding.options) == (CLIMBER, policy.encoding.options)
    np.testing.assert_equal(play(loaded, env, 1), play(policy, env, 1))


def test_sample_and_mutate_use_only_their_generator():
    encoding = BIB(short_feed())

    def lineage(global_seed):
        random.seed(global_seed)
        before, rng = random.getstate(), np.random.default_rng(0)
        genomes = [encoding.sample(rng)]
        for _ in range(30):
            genomes.append(encoding.mutate(genomes[-1], rng))
        assert random.getstate() == before
        return genomes

    genomes = lineage(1)
    assert genomes == lineage(2)
    assert len(genomes[-1].nodes) > len(genomes[0].nodes) == 12
    kept = set(genomes[0].links) & set(genomes[1].links)
    assert 15 < len(kept) < len(genomes[0].links) == 30


def test_bad_input_is_refused():
    spaces = SimpleNamespace(observation_space=Box(0, 1, (5, 5)), action_space=Box(-1, 1, (2,)))
    for options in ({"resolution": 41}, {"interval": 0}, {"neuron": {"tau": 3}}, {"neuron": "V"}):
        with pytest.raises(ValueError, match=next(iter(options))):
            BIB(spaces, **options)
    with pytest.raises(ValueError, match="is a CPPN"):
        BIB(spaces).build(np.zeros(5))
    with pytest.raises(ValueError, match="links and nodes"):
        BIB(spaces).from_data([1, 2])
    with pytest.raises(ValueError, match="NaN"):
        BIB(spaces).build(CLIMBER).act(np.full((5, 5), np.nan))
