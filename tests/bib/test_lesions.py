"""A BIB's spike counts, state, lesions and clamps."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from plain import bib as plain

import animatgym as ag
from animatgym.controllers.bib import BIB, CPPN, MOTOR, SENSOR, BIBController, Neuron, Synapse
from animatgym.controllers.bib.brian import brian2

b2 = brian2()
LINKS = [("bias", "neuron", 1), ("z", "sensor", 1), ("z", "motor", -1), ("bias", "normal_z", -0.3)]
LINKS += [("y", "normal_x", 1), ("x", "normal_y", -1), ("bias", "axon_density", 0.5)]
FILM = np.random.default_rng(0).random((4, 2, 5, 5)).astype(np.float32)
GROWING = Synapse(
    "w : volt \n dheat/dt = -heat / (30*ms) : 1 (event-driven)",
    on_pre="V_post += w; heat += 1",
    on_post="w += heat * mV",
    initial="w = 12*mV; delay = 7*ms",
)


def build(**options):
    env = gym.make("animatgym/FeedGrid-v0")
    return BIB(env, interval=30, impulse=0.005, **options).build(CPPN(LINKS))


def counts(policy):
    values = policy.named_values()
    assert list(values) == [f"spikes_{i}" for i in range(125)]
    return np.array(list(values.values())).T


def test_the_named_values_are_the_spikes_of_the_last_step():
    policy = build()
    rows = policy.replicated(2)
    assert counts(policy).shape == (125,) and not counts(policy).any() and not counts(rows).any()
    times, neurons = policy.spikes(FILM[:, 1])
    for step, observations in enumerate(FILM):
        policy.act(observations), rows.act(observations)
        expected = np.bincount(neurons[times // 30 == step], minlength=125)
        np.testing.assert_array_equal(counts(policy)[1], expected)
        np.testing.assert_array_equal(counts(rows), counts(policy))
    assert expected[policy.anatomy.kinds == MOTOR].any()
    policy.reset(np.array([False, True]))
    assert list(counts(policy).any(axis=1)) == [True, False]
    rows = policy.replicated(2)
    rows.act(FILM[0])
    with pytest.raises(ValueError, match="before the first step"):
        rows.named_values()


@pytest.mark.parametrize("film", [FILM, FILM[:, 0]])
def test_a_state_carries_the_weights_and_the_spikes_under_way(film):
    policy, other = build(synapse=GROWING), build(synapse=GROWING)
    first = policy.act(film[0])
    state = policy.get_state()
    assert len(state["sensory_pre queue"]) and state["sensory.w"].max() > 0.012
    other.set_state(state)
    np.testing.assert_equal(other.named_values(), policy.named_values())
    np.testing.assert_equal([other.act(x) for x in film], [policy.act(x) for x in film])
    np.testing.assert_equal(other.get_state(), policy.get_state())
    other.set_state({"sensory.w": 0, "internal.w": 0, "neurons.V": -0.065})
    assert not other.act(film[0]).any()
    other.reset()
    np.testing.assert_array_equal(other.act(film[0]), first)
    for bad, message in [
        ({"V": 0}, "choose from .*neurons.V"),
        ({"neurons.V": [0, 0]}, "must have shape"),
        ({"neurons.V": np.nan}, "finite"),
        ({"sensory_pre queue": [[0, 10**6]]}, "a row for each spike"),
    ]:
        with pytest.raises(ValueError, match=message):
            other.set_state(bad)


def test_a_lesion_equals_the_same_edit_in_an_ordinary_run():
    policy, observation = build(), FILM[0, 0]
    policy.act(observation)
    anatomy = policy.anatomy
    nodes = np.flatnonzero(counts(policy))[::7]
    links = policy.lesionable()["links"][::5]
    assert set(anatomy.kinds[nodes]) >= {SENSOR, MOTOR}
    lesioned = policy.lesioned(nodes=nodes, links=links, sensors=[3, 12])

    sensor_ids = np.flatnonzero(anatomy.kinds == SENSOR)
    seen = np.where(np.isin(np.arange(25), [3, 12]), 0, observation.ravel()).reshape(5, 5)
    x, y = (2 * anatomy.positions[sensor_ids, :2].T + 2).astype(int)
    neuron = Neuron()
    network = plain.network(
        anatomy,
        200 * seen[x, y].astype(float) * ~np.isin(sensor_ids, nodes) * b2.Hz,
        1 * b2.ms,
        neuron={
            "model": f"{neuron.model} \n alive : boolean",
            "threshold": f"{neuron.threshold} and alive",
            "reset": neuron.reset,
        },
        refractory=5 * b2.ms,
        synapse={"on_pre": neuron.on_spike},
        links=[link for link in map(tuple, anatomy.links.tolist()) if link not in links],
    )
    network["plain_neurons"].V = -65 * b2.mV
    network["plain_neurons"].alive = ~np.isin(np.flatnonzero(anatomy.kinds != SENSOR), nodes)
    network.run(90 * b2.ms, namespace={})
    spikes = lesioned.spikes([observation] * 3)
    assert list(zip(*spikes, strict=True)) == plain.spikes(network, anatomy)
    assert not np.isin(spikes.neurons, nodes).any()


def test_clamps_hold_in_copies_files_and_populations(tmp_path):
    policy = build()
    sensor, motor = (np.flatnonzero(policy.anatomy.kinds == kind)[0] for kind in (SENSOR, MOTOR))
    links = policy.lesionable()["links"][::3]
    held = policy.lesioned(links=links).clamped(
        nodes={sensor: 7, motor: 11, 61: 0}, sensors={4: 1.0}
    )
    assert type(held) is BIBController
    expected = []
    for observations in FILM:
        expected.append(held.act(observations))
        assert counts(held)[:, [sensor, motor, 61]].tolist() == [[7, 11, 0]] * 2
    held.reset()
    held.save(tmp_path / "policy.json")
    twins = ag.load(tmp_path / "policy.json"), pickle.loads(pickle.dumps(held)), copy.deepcopy(held)
    for twin in (*twins, held.replicated(2)):
        np.testing.assert_array_equal([twin.act(x) for x in FILM], expected)
    intact = [policy.act(x) for x in FILM]
    assert not np.array_equal(intact, expected)
    for twin in policy.lesioned(), held.intact():
        np.testing.assert_array_equal([twin.act(x) for x in FILM], intact)


def test_bad_lesions_are_refused():
    policy = build()
    link = policy.lesionable()["links"][0]
    for clamps, message in [
        ({"nodes": {125: 0}}, r"choose from 0\.\.124"),
        ({"nodes": {3: 31}}, r"in 0\.\.30"),
        ({"links": {(0, 0): 0}}, "unknown link"),
        ({"links": {link: 2}}, "only be cut"),
        ({"gases": {1: 0}}, "offers none"),
    ]:
        with pytest.raises(ValueError, match=message):
            policy.clamped(**clamps)
    policy.brain.synapses["sensory"].delay = 2 * b2.ms
    with pytest.raises(ValueError, match="a lesion would lose"):
        policy.lesioned(nodes=[3])


def test_the_neurons_state_passes_to_a_copy_with_cut_links():
    policy = build(synapse=GROWING)
    cut = policy.lesioned(links=policy.lesionable()["links"][:3])
    policy.act(FILM[0, 0])
    names = "time", "spikes", "neurons."
    state = {name: x for name, x in policy.get_state().items() if name.startswith(names)}
    cut.set_state(state)
    np.testing.assert_equal({name: cut.get_state()[name] for name in state}, state)
    assert state["time"] > 0
    cut.act(FILM[1, 0])


def test_a_whole_state_is_refused_by_a_copy_with_cut_links():
    policy = build(synapse=Synapse(initial="delay = 7*ms"))
    sensory = np.flatnonzero(policy.anatomy.kinds == SENSOR)
    first = next(link for link in policy.lesionable()["links"] if link[0] in sensory)
    cut = policy.lesioned(links=[first])
    policy.act(np.where(np.arange(25) < 10, 1, 0).reshape(5, 5).astype(np.float32))
    assert len(policy.get_state()["sensory_pre queue"])
    with pytest.raises(ValueError, match="other links"):
        cut.set_state(policy.get_state())


def test_each_episode_of_a_batch_gets_the_spikes_under_way_of_one():
    policy, batch = build(synapse=GROWING), build(synapse=GROWING)
    policy.act(FILM[0, 0])
    batch.act(FILM[1])
    batch.set_state(policy.get_state())
    policy.act(FILM[2, 0])
    batch.act(FILM[2, [0, 0]])
    np.testing.assert_array_equal(counts(batch), [counts(policy)] * 2)
