"""A running controller: batches, copies, and GasNets set by hand."""

import copy
import math
import pickle

import gymnasium as gym
import numpy as np
import pytest

import animatgym as ag
from animatgym.controllers import CTRNN, CiTRuS, GasNet, VariableCiTRuS
from animatgym.controllers.gasnet import VARIANTS

ENV = gym.make("animatgym/DelayedResponse-v0")


def lively_gasnet(env):
    return GasNet(env, wiring="full", motors="direct", nodes=10)


@pytest.fixture(params=[lively_gasnet, CiTRuS, VariableCiTRuS, CTRNN])
def policy(request, rng):
    """One whose action depends on its past."""
    encoding, film = request.param(ENV), rng.random((2, 2, 3))
    film[1, 1] = film[1, 0]
    while True:
        policy = encoding.build(encoding.sample(rng))
        spread = np.ptp(play(policy, film)[-1])
        policy.reset()
        if spread > 1e-3:
            return policy


def play(policy, film):
    return np.array([policy.act(observation) for observation in film])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_in_mid_episode_continues_identically(policy, clone, rng):
    film = rng.random((10, 3))
    play(policy, film)
    assert (play(clone(policy), film) == play(policy, film)).all()


def test_episodes_in_a_batch_are_separate_and_reset_by_a_mask(policy, rng):
    film, mask = rng.random((8, 35, 3)), rng.random(35) < 0.5
    play(policy, film[:4])
    policy.reset(mask)
    together = play(policy, film[4:])
    with pytest.raises(ValueError, match="reset"):
        policy.act(film[0, :3])
    with pytest.raises(ValueError, match="mask"):
        policy.reset(mask[1:])
    for i in range(35):
        policy.reset()
        assert (play(policy, film[4 * mask[i] :, i])[-4:] == together[:, i]).all()


def test_predict_keeps_the_memory_in_its_state(policy, rng):
    film, state, actions = rng.random((6, 2, 3)), None, []
    for step, observations in enumerate(film):
        action, state = policy.predict(observations, state, np.array([step == 0, step % 3 == 0]))
        actions.append(action)
    assert (np.array(actions)[:, 0] == play(policy, film[:, 0])).all()
    policy.reset()
    assert (np.array(actions)[3:, 1] == play(policy, film[3:, 1])).all()


def test_a_policy_owns_its_genome(rng):
    genome = GasNet(ENV).sample(rng)
    policy, original = GasNet(ENV).build(genome), genome.copy()
    genome[:] = 0
    assert (policy.genome == original).all()


def test_no_gasnet_gives_nan_or_leaves_its_range(rng):
    env = gym.make("CartPole-v1")
    for variant in VARIANTS:
        encoding = GasNet(env, variant=variant, nodes=20)
        for genes in ([0], [99], [0, 99], range(100)):
            policy = encoding.build(rng.choice(genes, encoding.sample(rng).shape))
            play(policy, rng.choice([0, 1e-40, 1, -3e38, np.inf], (20, 16, 4)))
            assert abs(policy.outputs).max() <= 1 and abs(policy.emission - 0.5).max() <= 0.5


def test_a_hand_set_emitter_raises_its_neighbours_gain():
    """Node 1 follows the left light, and node 0 reads the right one."""
    policy = GasNet.from_parameters(
        ENV,
        motors="direct",
        weights=np.zeros((2, 2)),
        sensor=[1, 0],
        gain=[0.5, 4],
        x=[0.4, 0.5],
        radius=0.2,
        emits=[0, 1],
        rate=0.25,
    )
    courses = [0, 0.25, 0.5, 0.75, 1, 1, 0.75, 0.5, 0.25, 0, 0]
    for step in range(10):
        action = policy.act([step < 5, 0.5, 0])
        assert action == pytest.approx(math.tanh((0.5 + 3.5 * courses[step] / math.e) / 2), 1e-5)
        assert policy.emission.tolist() == [0, courses[step + 1]]
        assert policy.concentrations[0, 0] == pytest.approx(courses[step + 1] / math.e)


@pytest.mark.parametrize("variant", VARIANTS)
def test_its_own_parameters_rebuild_an_evolved_gasnet(variant, rng, tmp_path):
    options = {"variant": variant, "motors": "direct"}
    encoding = GasNet(ENV, nodes=18, **options)
    evolved, film = encoding.build(encoding.sample(rng)), rng.random((30, 3))
    GasNet.from_parameters(ENV, **options, **evolved.parameters).save(tmp_path / "policy.json")
    rebuilt = ag.load(tmp_path / "policy.json")
    assert (play(rebuilt, film) == play(evolved, film)).all()
    assert (rebuilt.outputs == evolved.outputs).all() and evolved.outputs.any()
    assert (rebuilt.emission == evolved.emission).all()
    if variant not in ("nonspatial", "gnetNw"):  # whose gas does not follow from the plane
        named = evolved.parameters
        spread = named.pop("spread")
        derived = GasNet.from_parameters(ENV, **options, **named).parameters["spread"]
        np.testing.assert_allclose(derived, spread, atol=1e-5)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"weights": np.zeros((2, 3))}, "square"),
        ({"weights": np.zeros((1, 1))}, "nodes"),
        ({"weights": np.full((2, 2), np.nan)}, "NaN"),
        ({"spread": np.zeros((3, 3))}, "spread"),
        ({"colour": 1}, "colour"),
        ({"bias": [1, 2, 3]}, "bias"),
        ({"bias": 1e30}, "within"),
        ({"sensor": 3}, "sensor"),
        ({"sensor": 0.5}, "sensor"),
        ({"emits": 4}, "emits"),
        ({"gas": 0}, "gas"),
        ({"gain": 5}, "gain"),
        ({"rate": 0}, "rate"),
        ({"radius": 0}, "radius"),
    ],
)
def test_bad_parameters_are_named(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        GasNet.from_parameters(ENV, **{"weights": np.eye(2)} | parameters)
