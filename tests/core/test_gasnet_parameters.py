"""A GasNet rebuilt from its parameters, with and without edits."""

import gymnasium as gym
import numpy as np
import pytest

import animatgym as ag
from animatgym.controllers import GasNet
from animatgym.controllers.gasnet import VARIANTS

ENV = gym.make("animatgym/DelayedResponse-v0")
FILM = np.random.default_rng(0).random((30, 3))
GENES = {"x": 0, "y": 1, "radius": 16, "gain": 17}
CLOUDS = ["gnet", "gnetN", "gnetNw", "flatR", "flatRN", "AddMod", "plexus", "receptor", "power"]


def evolved(variant="gnet", **options):
    encoding = GasNet(ENV, variant=variant, nodes=18, **options)
    return encoding.build(encoding.sample(np.random.default_rng(1)))


def rebuilt(policy, **edits):
    return GasNet.from_parameters(ENV, **policy.parameters | edits)


def play(policy):
    policy.reset()
    return [(policy.act(x), policy.outputs, policy.emission) for x in FILM]


def test_the_shipped_gantry_policy_is_rebuilt_with_its_own_score():
    env, policy = gym.make("animatgym/Gantry-v0"), ag.load("gantry-gasnet")
    twin = GasNet.from_parameters(env, **policy.parameters)
    returns = [ag.rollout(env, one, seeds=range(64)) for one in (policy, twin)]
    np.testing.assert_array_equal(*returns)


@pytest.mark.parametrize("motors", ["paired", "direct"])
@pytest.mark.parametrize("wiring", ["segments", "full"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_parameters_alone_give_the_same_network(variant, wiring, motors):
    policy = evolved(variant, wiring=wiring, motors=motors)
    named = GasNet.from_parameters(ENV, variant=variant, motors=motors, **policy.parameters)
    for twin in (rebuilt(policy), rebuilt(rebuilt(policy)), named):
        np.testing.assert_equal(play(twin), play(policy))


def test_parameters_are_plain_arrays_that_can_be_stored_and_cut(tmp_path):
    policy = evolved("plexus", motors="direct")
    np.savez(tmp_path / "net.npz", **policy.parameters)
    stored = dict(np.load(tmp_path / "net.npz"))
    np.testing.assert_equal(play(GasNet.from_parameters(ENV, **stored)), play(policy))
    cut = {name: v[:9, :9] if v.ndim == 2 else v[:9] for name, v in stored.items()}
    assert (GasNet.from_parameters(ENV, **cut).parameters["spread"] == cut["spread"]).all()


@pytest.mark.parametrize(
    ("variant", "name"),
    [(v, name) for v in CLOUDS for name in GENES if (v, name) != ("power", "gain")],
)
def test_an_edit_does_what_the_same_change_of_genes_does(variant, name):
    policy = evolved(variant, wiring="full")  # where the links do not depend on the places
    genome = policy.genome.copy()
    genome[::2, GENES[name]] = 99 - genome[::2, GENES[name]]
    expected = policy.encoding.build(genome).parameters
    found = rebuilt(policy, **{name: expected[name]}).parameters
    for key in expected.keys() - {"original"}:
        np.testing.assert_allclose(found[key], expected[key], atol=1e-5, err_msg=key)


@pytest.mark.parametrize("variant", ["nchem", "gnetN", "flatR", "flatE", "flatEN"])
def test_another_variant_gives_what_the_genes_would_give_there(variant):
    policy = evolved()
    expected = GasNet(ENV, variant=variant).build(policy.genome).parameters
    found = rebuilt(policy, variant=variant).parameters
    for key in ("spread", "rate", "effect1", "effect2"):
        np.testing.assert_allclose(found[key], expected[key], atol=1e-5)


def test_an_edit_in_place_counts_and_leaves_the_policy_as_it_was():
    policy = evolved()
    p = policy.parameters
    p["cloud_x"][:] = 5
    assert not GasNet.from_parameters(ENV, **p).parameters["spread"].any()
    assert policy.parameters["spread"].any()


def test_what_is_set_directly_is_kept():
    policy = evolved()
    spread = policy.parameters["spread"] * (np.arange(18) % 2)
    edited = rebuilt(policy, spread=spread, effect1=0.75, gain=0.5)
    found = rebuilt(edited, gain=2).parameters
    assert (found["spread"] == spread).all()
    assert (found["effect1"] == 0.75).all() and (found["effect2"] == -6).all()
    for make in (lambda: rebuilt(edited, x=0), lambda: rebuilt(policy, spread=spread, x=0)):
        with pytest.raises(ValueError, match="x can have no effect beside a spread"):
            make()


def test_what_cannot_be_worked_out_again_is_refused():
    with pytest.raises(ValueError, match="radius can have no effect beside a spread"):
        rebuilt(rebuilt(evolved("gnetNw")), radius=0.5)
    with pytest.raises(ValueError, match="give a new effect1"):
        rebuilt(rebuilt(evolved("receptor")), gain=1)
    with pytest.raises(ValueError, match="give spread"):
        GasNet.from_parameters(ENV, variant="nonspatial", weights=np.eye(2), emits=1)


@pytest.mark.parametrize(
    ("variant", "name", "value"),
    [
        ("gnet", "a0", 0.5),
        ("AddMod", "b0", 0.5),
        ("power", "gain", 3),
        ("gnetN", "rate", 0.5),
        ("flatE", "radius", 0.2),
        ("flatEN", "cloud_y", 0.2),
        ("nonspatial", "x", 0.2),
        ("receptor", "gas", 2),
        ("receptor", "effect2", 2),
        ("receptor", "emits", 3),
        ("nchem", "emits", 1),
        ("nchem", "effect1", 1),
        ("nchem", "spread", np.ones((18, 18))),
    ],
)
def test_a_parameter_that_the_variant_does_not_use_is_refused(variant, name, value):
    with pytest.raises(ValueError, match=f"{name}.*{variant}"):
        rebuilt(evolved(variant), **{name: value})
    with pytest.raises(ValueError, match=f"{name}.*{variant}"):
        GasNet.from_parameters(ENV, variant=variant, weights=np.eye(18), **{name: value})


def test_names_may_have_any_case_and_are_stored_as_they_are_spelt():
    encoding = GasNet(ENV, variant="addmod", wiring="Full", motors="PAIRED")
    proper = GasNet(ENV, variant="AddMod", wiring="full", motors="paired")
    assert (encoding.options, encoding.params) == (proper.options, proper.params)
    net = GasNet.from_parameters(ENV, variant="FLATR", motors="Direct", weights=[[0]], Bias=0.5)
    assert net.encoding.options == {"variant": "flatR", "motors": "direct"}
    assert net.parameters["bias"] == 0.5
    with pytest.raises(ValueError, match="two spellings"):
        GasNet.from_parameters(ENV, weights=np.eye(2), bias=1, Bias=0)
