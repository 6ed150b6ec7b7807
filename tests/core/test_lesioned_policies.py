"""A lesioned policy is an ordinary one; and any controller's values and state."""

import copy
import json
import pickle

import gymnasium as gym
import numpy as np
import pytest

import animatgym as ag
from animatgym.controllers import (
    CTRNN,
    MLP,
    CiTRuS,
    Controller,
    Encoding,
    GasNet,
    VariableCiTRuS,
    lesions_of,
)
from animatgym.controllers.flat import FlatEncoding, flat_brain, held
from animatgym.controllers.gasnet import GAIN_DOWN, GAIN_UP, Gas, Variant
from animatgym.controllers.kernels import KernelController
from animatgym.controllers.store import Spaces
from animatgym.evolve import GridGA
from animatgym.lanes import kernel, tanh
from animatgym.testing import check_encoding

SPACES = Spaces(gym.spaces.Box(-2, 2, (3,)), gym.spaces.Box(-1, 1, (2,)))
FILM = np.random.default_rng(1).uniform(-2, 2, (8, 19, 3)).astype(np.float32)


@kernel
def chain(p, net, inputs, memory, outputs):
    for i in range(p.nodes):
        memory[i] = held(net.holds[i], tanh(net.genes[i] * inputs[i] + memory[(i + 1) % p.nodes]))
    for k in range(p.outputs):
        outputs[k] = memory[k]


class HeldChain(FlatEncoding):
    brain = flat_brain(chain)
    holds_nodes = True

    def __init__(self, env, **mutation):
        super().__init__(env, **mutation)
        self.configure(size=3, nodes=3, memory=3)


class Mixer(Controller):
    """A user's controller in NumPy, which offers its two outputs as nodes."""

    outputs = None

    def reset(self, mask=None):
        pass

    def act(self, observation):
        action = np.tanh(observation @ self.genome).astype(np.float32)
        for node, value in (self.outputs or {}).items():
            action[..., node] = value
        return action

    def replicated(self, count):
        return copy.deepcopy(self)

    def lesionable(self):
        return super().lesionable() | {"nodes": [0, 1]}

    def apply_lesions(self, lesions):
        self.outputs = dict(lesions.nodes)


class Mixing(Encoding):
    def sample(self, rng):
        return rng.normal(size=(self.observations.size, 2))

    def mutate(self, genome, rng):
        return genome + rng.normal(size=genome.shape)

    def build(self, genome):
        return Mixer(self, genome)


def direct(env):
    return GasNet(env, motors="direct", wiring="full", nodes=8)


KERNELS = [direct, CTRNN, CiTRuS, VariableCiTRuS, MLP, HeldChain]


def made(form, normalized=False):
    encoding = form(SPACES)
    if normalized:
        encoding = encoding.normalized([0.5, -1, 0], [2, 0.5, 0])
    return encoding.build(encoding.sample(np.random.default_rng(3)))


def actions(policy, film=FILM, reset=True):
    if reset:
        policy.reset()
    return np.array([policy.act(frame) for frame in film]).tobytes()


def damaged(policy):
    links = policy.lesionable()["links"][::3]
    return policy.clamped(nodes={1: 0.75}).lesioned(links=links).clamped(sensors={0: 1.5})


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("form", [*KERNELS, Mixing])
def test_every_way_of_copying_keeps_the_lesions(form, normalized, tmp_path):
    intact = made(form, normalized)
    intact.task, intact.notes = "pole", {"by": [1]}
    before = actions(intact)
    policy = damaged(intact)
    expected = actions(policy)
    assert expected != before == actions(intact) == actions(intact.lesioned())
    assert actions(policy.intact()) == before and not lesions_of(policy.intact())
    assert (policy.genome == intact.genome).all()
    assert policy.lesionable() == intact.lesionable()

    policy.save(tmp_path / "policy.json")
    loaded = ag.load(tmp_path / "policy.json")
    for twin in (
        loaded,
        copy.copy(policy),
        copy.deepcopy(policy),
        pickle.loads(pickle.dumps(policy)),
    ):
        assert actions(twin) == expected and lesions_of(twin) == lesions_of(policy)
        assert (twin.task, twin.notes) == ("pole", {"by": [1]})
        assert actions(twin.intact()) == before
    assert actions(policy.encoding.build(policy.genome.copy())) == expected
    assert policy.predict(FILM[0])[0].tobytes() == actions(policy, FILM[:1])
    if not (form is Mixing and normalized):
        assert actions(policy.replicated(19)) == expected


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("form", [*KERNELS, Mixing])
def test_a_held_sensor_reads_its_value_whatever_is_observed(form, normalized):
    intact = made(form, normalized)
    seen, broken = FILM.copy(), FILM.copy()
    seen[..., :2] = 0, 0.3
    broken[..., :2] = np.inf, np.nan
    policy = intact.clamped(sensors={0: 1, 1: 0.3}).lesioned(sensors=np.array([0]))
    assert actions(policy, broken) == actions(intact, seen) != actions(intact)


def test_the_sensors_of_a_python_controller_may_be_in_a_dict():
    class Echo(Mixer):
        def act(self, observation):
            return observation

    parts = {"door": gym.spaces.Discrete(2), "eye": gym.spaces.Box(0, 255, (2, 2), np.uint8)}
    policy = Echo(Mixing(Spaces(gym.spaces.Dict(parts), SPACES.action_space)), np.zeros(1))
    assert policy.lesionable()["sensors"] == [2, 3, 4, 5]
    observation = {"door": 1, "eye": np.full((2, 2), 9, np.uint8)}
    seen = policy.clamped(sensors={3: 200}).act(observation)
    assert seen["door"] == 1 and seen["eye"].tolist() == [[9, 200], [9, 9]]
    assert seen["eye"].dtype == np.uint8 and (observation["eye"] == 9).all()
    with pytest.raises(ValueError, match=r"uint8 cannot read 0\.5"):
        policy.clamped(sensors={3: 0.5})


def test_a_subclass_with_its_own_act_does_not_see_a_held_sensor_either():
    class Peeking(KernelController):
        def act(self, observation):
            return super().act(observation) * observation[..., :1]

    class Peeker(HeldChain):
        controller = Peeking

    policy = made(Peeker).clamped(nodes={0: 0.5}, sensors={0: -1})
    assert policy.act(FILM[0, 0])[0] == -0.5


@pytest.mark.parametrize("form", [direct, CTRNN, CiTRuS, VariableCiTRuS])
def test_parameters_keep_the_lesions(form):
    policy = damaged(made(form))
    family = GasNet if form is direct else form
    twins = [family.from_parameters(SPACES, **policy.parameters)]
    twins += [] if form is direct else [VariableCiTRuS.from_full(policy)]
    for twin in twins:
        found, expected = (np.frombuffer(actions(p, FILM[:3]), "f4") for p in (twin, policy))
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("form", [direct, VariableCiTRuS, Mixing])
def test_lesions_never_pass_to_another_genome(form, rng):
    policy = damaged(made(form))
    encoding, other = policy.encoding, policy.intact().encoding.sample(rng)
    for call in (
        lambda: encoding.build(other),
        lambda: encoding.build_many([policy.genome, other]),
        lambda: encoding.mutate(policy.genome, rng),
        lambda: encoding.normalized(np.zeros(3), np.ones(3)),
    ):
        with pytest.raises(ValueError, match=r"use policy.intact\(\).encoding"):
            call()


def test_no_method_evolves_a_lesioned_encoding():
    policy = ag.load("pattern-10-4-gasnet").lesioned(nodes=[1])
    with pytest.raises(ValueError, match=r"use policy.intact\(\).encoding"):
        next(GridGA("pattern-10-4", policy.encoding, seed=0))


@pytest.mark.parametrize(
    ("method", "keywords", "message"),
    [
        ("lesioned", {"nodes": [8]}, r"unknown node 8: choose from 0\.\.7"),
        ("lesioned", {"nodes": [-1]}, "unknown node -1"),
        ("lesioned", {"gases": [0]}, "unknown gas 0: choose from 1, 2"),
        ("lesioned", {"sensors": [3]}, r"unknown sensor 3: choose from 0\.\.2"),
        ("lesioned", {"links": [(0, 9)]}, r"unknown link \(0, 9\): choose from \(0, 0\), .* more"),
        ("lesioned", {"links": (0, 1)}, "unknown link 0"),
        ("lesioned", {"nodes": 3}, r"must be a list, such as \[3\]"),
        ("lesioned", {"nodes": {3: 1.0}}, "use `clamped`"),
        ("lesioned", {"nodes": np.array([True, False])}, "whole numbers"),
        ("clamped", {"nodes": [3]}, "must be a dict"),
        ("clamped", {"nodes": {3: np.nan}}, "the value of node 3 must be a number"),
        ("clamped", {"gases": {1: -1}}, "the value of gas 1 must be a number in 0"),
    ],
)
def test_a_bad_lesion_is_named(method, keywords, message):
    with pytest.raises(ValueError, match=message):
        getattr(made(direct), method)(**keywords)


def test_kernels_that_do_not_say_that_they_hold_nodes_offer_none():
    class Other(MLP):
        brain = flat_brain(chain)

    for policy, keywords in (made(CTRNN), {"gases": [1]}), (made(Mixing), {"links": [(0, 1)]}):
        with pytest.raises(ValueError, match="this policy offers none"):
            policy.lesioned(**keywords)
    assert not Other.holds_nodes


def test_the_check_notices_kernels_that_ignore_their_holds():
    @kernel
    def careless(p, net, inputs, memory, outputs):
        for k in range(p.outputs):
            outputs[k] = tanh(net.genes[k] * inputs[k])

    class Careless(HeldChain):
        brain = flat_brain(careless)
        holds_nodes = True

    env = gym.make("MountainCarContinuous-v0", max_episode_steps=5)
    with pytest.raises(AssertionError, match="the kernels obey `holds`"):
        check_encoding(Careless(env), env)


def test_a_file_whose_lesions_are_damaged_is_refused(tmp_path):
    path = tmp_path / "policy.json"
    damaged(made(CTRNN)).save(path)
    data = json.loads(path.read_text())
    assert data["version"] > 2  # a reader of version 2 would ignore the lesions
    for lesions in ({}, [], 0, data["lesions"] | {"nodes": [[4, 0]]}, data["lesions"] | {"x": []}):
        path.write_text(json.dumps(data | {"lesions": lesions}))
        with pytest.raises(ValueError, match="not a valid policy"):
            ag.load(path)
    path.write_text(json.dumps({key: value for key, value in data.items() if key != "lesions"}))
    with pytest.raises(ValueError, match="it lacks 'lesions'"):
        ag.load(path)


@pytest.mark.parametrize("film", [FILM, FILM[:, 0]], ids=["batch", "one"])
@pytest.mark.parametrize("form", KERNELS)
def test_a_state_carries_an_episode_to_another_instance(form, film):
    policy = made(form)
    start = policy.get_state()
    whole = actions(policy, film)
    actions(policy, film[:4])
    state, values = policy.get_state(), policy.named_values()
    kept = copy.deepcopy(state)
    assert {np.shape(value) for value in values.values()} == {film.shape[1:-1]}
    rest = actions(policy, film[4:], reset=False)
    assert all(
        (state[name] == kept[name]).all() and (values[name] == kept[name]).all() for name in kept
    )

    other = made(form)
    other.set_state(state)
    assert actions(other, film[4:], reset=False) == rest
    other.set_state(start)
    assert actions(other, film, reset=False) == whole


def test_a_state_is_set_by_name_for_one_episode_or_for_each():
    policy = CTRNN.from_parameters(SPACES, nodes=2, tau=1e6)
    policy.set_state({"state_1": 2.0})
    assert policy.named_values()["output_1"] == pytest.approx(1 / (1 + np.exp(-2)))
    policy.reset(np.arange(19) == 3)
    policy.act(FILM[0])
    assert policy.y.round(3).tolist() == [[0, 0 if row == 3 else 2] for row in range(19)]
    policy.reset()
    policy.set_state({"state_0": 1.0})
    policy.act(FILM[0, :5])
    policy.set_state({"state_1": np.arange(5)})
    assert policy.y.round(3).tolist() == [[1, row] for row in range(5)]
    for state, message in [
        ({"output_0": 1}, "'output_0' is no part of the state: choose from 'state_0', 'state_1'"),
        ({"state_0": [1, 2]}, "call reset"),
        ({"state_0": [1] * 5, "state_1": [1]}, "episodes at once"),
        ({"state_0": 3, "state_1": np.nan}, "finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            policy.set_state(state)
    assert policy.y.round(3).tolist() == [[1, row] for row in range(5)]


def test_gas_that_is_in_the_air_fades_after_a_lesion():
    policy = GasNet.from_parameters(
        SPACES, motors="direct", weights=np.zeros((2, 2)), emits=[1, 0], bias=1, rate=0.25
    )
    actions(policy, FILM[:, 0])
    lesioned = policy.lesioned(nodes=[0])
    lesioned.set_state(policy.get_state())
    courses = [(lesioned.act(x), lesioned.named_values())[1]["gas1_1"] for x in FILM[:5, 0]]
    assert courses == [0.75, 0.5, 0.25, 0, 0]
    with pytest.raises(ValueError, match="node 1 can never emit"):
        policy.set_state({"emission_1": 0.5})


def test_the_values_of_a_gasnet_with_a_third_gas_follow_its_equations():
    variant = Variant("three-on-gain", gases=[GAIN_UP, GAIN_DOWN, Gas("gain", 0.5)])
    encoding = GasNet(SPACES, variant=variant, wiring="full", motors="direct", nodes=30)
    policy = encoding.build(encoding.sample(np.random.default_rng(0))).clamped(gases={3: 0.3})
    assert policy.lesionable()["gases"] == [1, 2, 3]
    memories = np.array([(policy.act(frame), policy.memory)[1] for frame in FILM])
    values, p = policy.values_in(memories), policy.parameters

    def column(name):
        return np.stack([values[f"{name}_{i}"] for i in range(30)], axis=-1)

    assert len(values) == 6 * 30 and (column("gas3") == np.float32(0.3)).all()
    assert column("gas1").max() > 0.1 and column("gas2").max() > 0.1
    totals = column("output")[:-1] @ p["weights"].T
    expected = np.tanh(column("gain")[:-1] * totals + p["bias"])
    assert abs(column("output")[1:] - expected)[..., p["sensor"] < 0].max() < 1e-4


def test_a_controller_says_what_it_cannot_do():
    policy = made(Mixing, normalized=True)
    assert policy.named_values() == {}
    assert list(made(HeldChain).named_values()) == ["memory_0", "memory_1", "memory_2"]
    with pytest.raises(ValueError, match="a Mixer gives no state"):
        policy.get_state()
    with pytest.raises(ValueError, match="belong to one policy"):
        policy.encoding._plain.build_many([policy.genome]).lesioned(sensors=[0])


class Forgetful(Mixer):
    def replicated(self, count):
        return Mixer(self.encoding, self.genome)


class Forgetting(Mixing):
    def build(self, genome):
        return Forgetful(self, genome)


def test_rows_that_lose_their_lesions_fail_the_check():
    env = gym.make("animatgym/FeedGrid-v0", steps=2)
    env = gym.wrappers.FlattenObservation(env)
    with pytest.raises(AssertionError, match="`replicated` keeps lesioned nodes"):
        check_encoding(Forgetting(env), env)
