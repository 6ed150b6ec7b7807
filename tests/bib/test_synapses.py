"""Plastic synapses, the time step and noise, against networks written by hand in brian2."""

import copy
import json
import os
import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from plain import bib as plain

import animatgym as ag
from animatgym import typed
from animatgym.controllers.bib import BIB, CPPN, SENSOR, Brain, Neuron, Synapse, equations, grow
from animatgym.controllers.bib.brian import brian2
from animatgym.evolve import run_trials

b2 = brian2()
ms, mV = b2.ms, b2.mV
short_feed = partial(gym.make, "animatgym/FeedGrid-v0", steps=3)
LINKS = [("bias", "neuron", 1), ("z", "sensor", 1), ("z", "motor", -1), ("bias", "normal_z", -0.3)]
LINKS += [("y", "normal_x", 1), ("x", "normal_y", -1), ("bias", "axon_density", 0.5)]
LOOPY = CPPN(LINKS)
FILM = np.random.default_rng(0).random((4, 2, 5, 5)).astype(np.float32)
BRIEF = {"interval": 25, "impulse": 0.005}

UNITLESS = Neuron(
    model="dv/dt = -v / (20*ms) : 1", threshold="v > 0.004", reset="v = 0", initial="", refractory=3
)
#: The rule of brian2's second tutorial, laid out as it is there. Its steps are a tenth as large.
STDP = Synapse(
    """
    w : 1
    dapre/dt = -apre/taupre : 1 (event-driven)
    dapost/dt = -apost/taupost : 1 (event-driven)
    """,
    on_pre="""
    v_post += w
    apre += Apre
    w = clip(w+apost, 0, wmax)
    """,
    on_post="""
    apost += Apost
    w = clip(w+apre, 0, wmax)  # it's bounded, as in Song et al. (2000)
    """,
    initial="w = wmax / 2; delay = 2*ms",
    namespace="""
    taupre = taupost = 20*ms
    wmax = 0.01
    Apre = 0.001
    Apost = -Apre*taupre/taupost*1.05
    """,
)
CONSTANTS = {"taupre": 20 * ms, "taupost": 20 * ms, "wmax": 0.01, "Apre": 0.001}
CONSTANTS["Apost"] = -0.001 * (20 * ms) / (20 * ms) * 1.05
CLOCKED = STDP._replace(
    model=STDP.model.replace("event", "clock"), method="linear", namespace=CONSTANTS
)
NOISY = {
    "neuron": UNITLESS._replace(
        model="dv/dt = -v / (20*ms) + (0.003 * xi_1 + 0.002 * xi_2) / sqrt(ms) : 1",
        initial="v = 0.02 * rand()",
        method="euler",
    ),
    "synapse": Synapse(
        "w : 1", "v_post += w * poisson(1)", initial="w = 0.01 * rand(); delay = 3*ms * rand()"
    ),
}
#: Each name here would have another value in a network that is shared.
COUNTING = {
    "neuron": UNITLESS._replace(
        model="dv/dt = (g - v) / (20*ms) : 1 \n g : 1",
        threshold="v > 0.02 + 0.02 * i / N and t > 10.5*ms",
    ),
    "synapse": Synapse(
        "ds/dt = -s / (5*ms) : 1 (clock-driven) \n g_post = s : 1 (summed)",
        "s += 0.3 * (1 + i / N_pre + j / N_post + 9 / N) / N_incoming",
    ),
}
KINDS = {"stdp": {"neuron": UNITLESS, "synapse": STDP, "dt": 0.5}, "noisy": NOISY, "i": COUNTING}


@pytest.mark.parametrize(("synapse", "dt"), [(STDP, 0.25), (CLOCKED, 1)])
def test_a_plastic_brain_agrees_with_an_ordinary_run(synapse, dt):
    policy = BIB(short_feed(), neuron=UNITLESS, synapse=synapse, dt=dt, **BRIEF).build(LOOPY)
    spikes = policy.brain.record()
    for _ in range(3):
        policy.act(FILM[0, 0])

    network = plain.network(
        policy.anatomy,
        policy.brain.sensors.rate[:],
        dt * ms,
        neuron={"model": UNITLESS.model, "threshold": "v > 0.004", "reset": "v = 0"},
        refractory=3 * ms,
        synapse={k: getattr(synapse, k) for k in ("model", "on_pre", "on_post", "method")},
    )
    for name in policy.brain.synapses:
        network[f"plain_{name}"].w = 0.005
        network[f"plain_{name}"].delay = 2 * ms
    network.run(75 * ms, namespace=CONSTANTS)

    assert list(zip(*spikes(), strict=True)) == plain.spikes(network, policy.anatomy)
    assert np.sum(policy.anatomy.kinds[spikes().neurons] != SENSOR) > 100
    for name in ("sensory", "internal"):
        learnt = policy.brain.synapses[name].w[:]
        np.testing.assert_array_equal(learnt, network[f"plain_{name}"].w[:])
        assert len(np.unique(learnt)) > 5
    policy.reset()
    for synapses in policy.brain.synapses.values():
        assert (synapses.w == 0.005).all() and not (
            synapses.apre[:].any() or synapses.apost[:].any()
        )


def test_numbers_and_sums_mean_what_they_do_in_an_ordinary_run():
    anatomy = grow(LOOPY)
    brain = Brain([grow(LOOPY, 3), anatomy], **COUNTING)
    brain.sensors.rate = 100 * b2.Hz
    spikes = brain.record()
    brain.advance(60)

    neuron, synapse = COUNTING.values()
    network = plain.network(
        anatomy,
        100 * b2.Hz,
        1 * ms,
        neuron={
            "model": "dv/dt = (sensory + internal - v) / (20*ms) : 1\nsensory : 1\ninternal : 1",
            "threshold": neuron.threshold,
            "reset": "v = 0",
        },
        refractory=3 * ms,
        synapse={"model": synapse.model.replace("g_", "{name}_"), "on_pre": synapse.on_pre},
    )
    network.run(60 * ms, namespace={})
    second = [(t, i - 27) for t, i in zip(*spikes(), strict=True) if i >= 27]
    assert second == plain.spikes(network, anatomy) and len(second) > 400


@pytest.mark.parametrize("kind", KINDS)
def test_no_organism_affects_another_and_a_file_keeps_the_options(kind, tmp_path):
    encoding = BIB(short_feed(), **KINDS[kind], **BRIEF)
    rng = np.random.default_rng(3)
    genomes = [*(encoding.sample(rng) for _ in range(5)), LOOPY]
    before = np.random.get_state()
    together = run_trials(ag.Task(short_feed), encoding, genomes, [5, 6]).returns
    encoding.build(LOOPY).save(tmp_path / "policy.json")
    loaded = ag.load(tmp_path / "policy.json")
    assert loaded.encoding.options == encoding.options
    assert [plain.play(loaded, short_feed(), seed) for seed in (5, 6)] == list(together[-1])
    rows = encoding.build_many(genomes)
    loaded.reset()
    for observation in FILM[:, 0]:
        action = loaded.act(observation)
        np.testing.assert_array_equal(rows.act(np.array([observation] * 6))[-1], action)
    assert 0 < np.abs(action).min() < 1
    np.testing.assert_equal(np.random.get_state(), before)


@pytest.mark.parametrize("kind", KINDS)
def test_a_masked_reset_forgets_in_its_rows_only(kind):
    policy = BIB(short_feed(), **KINDS[kind], **BRIEF).build(LOOPY)
    going_on = [policy.act(x) for x in FILM][2:]
    policy.reset()
    fresh = [policy.act(x) for x in FILM[2:]]
    policy.reset()
    policy.act(FILM[0]), policy.act(FILM[1])
    twin = copy.deepcopy(policy)
    twin.reset(np.array([False, True]))
    found = np.array([twin.act(x) for x in FILM[2:]])
    np.testing.assert_array_equal(found[:, 0], np.array(going_on)[:, 0])
    np.testing.assert_array_equal(found[:, 1], np.array(fresh)[:, 1])
    assert not np.array_equal(fresh, going_on)


def test_noise_has_the_right_distributions_and_no_two_draws_are_alike():
    walker = Neuron(
        model="""dx/dt = xi_1 / sqrt(ms) : 1
                 dy/dt = xi_2 / sqrt(ms) : 1
                 a : 1
                 b : 1
                 n : 1""",
        threshold="True",
        reset="a = rand(); a -= rand(); n = poisson(3)",
        initial="b = rand(); b = b - rand()",
        refractory=0,
        method="euler",
    )
    anatomy = grow(CPPN([("bias", "neuron", 1)]), 16)
    results = []
    for seed in (0, 1):
        brain = Brain(anatomy, walker, dt=0.5, seed=seed)
        brain.advance(9)
        results += [brain.neurons.state(name)[:].copy() for name in "xyabn"]
    assert np.var(results, axis=1) == pytest.approx([9, 9, 1 / 6, 1 / 6, 3] * 2, rel=0.1)
    assert np.mean(results, axis=1) == pytest.approx([0, 0, 0, 0, 3] * 2, abs=0.15)
    assert np.abs(np.corrcoef(results) - np.eye(10)).max() < 0.06


def test_noise_differs_between_trials_and_is_the_same_in_another_process(tmp_path):
    policy = BIB(short_feed(), **NOISY, **BRIEF).build(LOOPY)
    dark = np.zeros((2, 5, 5))
    dark[1, 0, 0] = 1e-9
    policy.act(dark)
    first, second = policy.brain.neurons.v[:].reshape(2, -1)
    assert np.mean(first != second) > 0.5

    policy.save(tmp_path / "policy.json")
    script = f"""if True:
        import numpy as np, animatgym as ag
        policy = ag.load({str(tmp_path / "policy.json")!r})
        policy.act(np.zeros((5, 5)))
        print(policy.brain.neurons.v[:].tolist())
    """
    other = os.environ | {"PYTHONHASHSEED": "1"}
    assert json.loads(subprocess.check_output([sys.executable, "-c", script], env=other)) == list(
        first
    )


def test_the_options_can_be_typed_and_their_defaults_are_not_written():
    given = typed.options(["dt=0.5", "synapse={'on_pre': 'V_post += 9*mV'}"], {"dt": 1.0})
    encoding = BIB(short_feed(), **given)
    assert (encoding.dt, encoding.synapse) == (0.5, Synapse(on_pre="V_post += 9*mV"))
    assert BIB(short_feed(), dt=1, synapse={}).options == ag.load("feed-bib").encoding.options
    with pytest.raises(AttributeError, match="fixed"):
        BIB(short_feed()).dt = 0.5


def test_constants_keep_every_bit_and_the_functions_are_brian2s():
    given = {"g": np.pi * b2.nsiemens, "tau": ms / 3, "n": 3}
    assert equations.constants(Synapse(namespace=given).checked().namespace) == given
    assert set(equations.FUNCTIONS) == set(b2.core.functions.DEFAULT_FUNCTIONS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"synapse": {"on_pre": "V_post += 1"}}, "refuses the synapse's.*[Uu]nit"),
        ({"synapse": {"on_post": "V_post += w"}}, "refuses the synapse's.*\"?w"),
        ({"synapse": {"on_pre": "V_post += V_pre"}}, "refuses the synapse's.*V_pre"),
        ({"synapse": {"model": "w : 1 (constant) x = print(1) : 1"}}, "unknown function"),
        ({"synapse": {"model": "w"}}, "refuses the synapse's"),
        ({"synapse": {"model": "w : 1", "initial": "v = 1"}}, "choose from delay, w"),
        ({"synapse": {"model": "g_post = 1 : 1 (summed)"}}, "needs a parameter g"),
        ({"synapse": {"model": "w : 1 (shared)", "initial": "w = rand()"}}, "shared"),
        ({"synapse": {"namespace": "a = b"}}, "b is neither"),
        ({"synapse": {"namespace": "a = 9**9**9"}}, "overflow"),
        ({"synapse": {"namespace": {"a": [1, 2]}}}, "a number, a quantity or text"),
        ({"synapse": {"pre": ""}}, "choose from model, on_pre"),
        ({"synapse": "w : 1"}, "a Synapse or a dict"),
        ({"dt": 0.3}, "must divide"),
        ({"dt": 0.1 * ms}, "in ms"),
        ({"dt": 10}, "lower max_rate to 100"),
    ],
)
def test_bad_options_give_one_line(options, message, capfd):
    with pytest.raises(ValueError, match=message) as error:
        BIB(short_feed(), **options)
    assert "\n" not in str(error.value) and not capfd.readouterr().err


@pytest.mark.parametrize("text", ["w = print(1)", "w = (print)(1)", "w = ms.real", "w = 'a'", "_w"])
def test_a_file_holds_only_arithmetic(text, tmp_path):
    path = tmp_path / "policy.json"
    BIB(short_feed()).build(LOOPY).save(path)
    data = json.loads(path.read_text())
    for part, defaults in ("neuron", Neuron()), ("synapse", Synapse()):
        for field in defaults._fields[:5]:
            edit = {part: defaults._asdict() | {field: text}}
            path.write_text(json.dumps(data | {"options": data["options"] | edit}))
            with pytest.raises(ValueError, match=f"the {part}'s {field}"):
                ag.load(path)
