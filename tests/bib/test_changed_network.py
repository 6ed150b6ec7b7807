"""A Brain after its user has changed it, or has changed brian2's settings."""

import copy
import dataclasses
import functools
import pickle
import shutil
import subprocess
import sys
import textwrap

import gymnasium as gym
import numpy as np
import pytest

from animatgym.controllers.bib import BIB, CPPN, Brain, Neuron, Node, grow
from animatgym.controllers.bib.brian import brian2

b2 = brian2()
ms, mV, Hz, NUMPY = b2.ms, b2.mV, b2.Hz, {"codeobj_class": b2.NumpyCodeObject}
LINKS = [("bias", "neuron", 1), ("z", "sensor", 1), ("z", "motor", -1), ("bias", "normal_z", -0.3)]
LINKS += [("y", "normal_x", 1), ("x", "normal_y", -1), ("bias", "axon_density", 0.5)]
ANATOMY = grow(CPPN(LINKS))
RATES = np.random.default_rng(0).uniform(0, 200, 50) * (np.arange(50) % 3 == 0)


def driven(copies=1):
    brain = Brain([ANATOMY] * copies)
    brain.sensors.rate = np.tile(RATES, copies) * Hz
    return brain, brain.record()


def delay(brain):
    brain.synapses["sensory"].delay = 7 * ms
    brain.synapses["internal"].delay[:] = "(i % 25 % 4) * ms"


def learn(brain):
    """Synapses that grow with each spike, faster after a recent one."""
    model = "w : volt \n dheat/dt = -heat / (30*ms) : 1 (event-driven) \n gain : 1 (shared)"
    on_pre = "V_post += gain * w; w += (1 + heat) * mV; heat += 1"
    groups = brain.sensors, brain.neurons
    synapses = b2.Synapses(*groups, model, on_pre, clock=brain.clock, name="plastic", **NUMPY)
    sources = np.arange(len(brain.sensors))
    synapses.connect(i=sources, j=sources // 50 * 75 + sources % 50)
    synapses.w, synapses.heat, synapses.gain, synapses.delay = 9 * mV, 2, 1, 3 * ms
    brain.network.add(synapses)


def drive(brain):
    brain.neurons.namespace["push"] = 0 * mV
    brain.neurons.run_regularly("V += push", **NUMPY)


def generate(brain):
    source = b2.SpikeGeneratorGroup(1, [0], [25] * ms, clock=brain.clock, name="source", **NUMPY)
    on_pre = "V_post += 20*mV"
    synapses = b2.Synapses(source, brain.neurons, on_pre=on_pre, clock=brain.clock, **NUMPY)
    synapses.connect()
    brain.network.add(source, synapses)


def constant(brain):
    model, on_pre = "jump : volt (shared, constant)", "V_post += jump"
    options = {"clock": brain.clock, "name": "added", **NUMPY}
    synapses = b2.Synapses(brain.sensors, brain.neurons, model, on_pre, **options)
    synapses.connect("i == j")
    brain.network.add(synapses)


def operation(function, **timing):
    def add(brain):
        when = timing or {"clock": brain.clock}
        brain.network.add(b2.NetworkOperation(lambda: function(brain), **when))

    return add


def kick(brain):
    brain.neurons.V[3] = 0 * mV


def nothing(brain):
    pass


#: What is done before a first run, and what is changed after it.
CHANGES = {
    "delays": (nothing, delay),
    "shorter delays": (delay, lambda b: setattr(b.synapses["sensory"], "delay", 0 * ms)),
    "new synapses": (nothing, learn),
    "weights": (learn, lambda b: setattr(b.network["plastic"], "w", 0 * mV)),
    "more links": (nothing, lambda b: b.synapses["sensory"].connect(i=np.arange(50), j=70)),
    "namespace": (drive, lambda b: b.neurons.namespace.update(push=2 * mV)),
    "constant": (constant, lambda b: setattr(b.network["added"], "jump", 20 * mV)),
    "threshold": (nothing, lambda b: b.neurons.events.update(spike="V > -40*mV")),
    "synaptic code": (nothing, lambda b: setattr(b.synapses["sensory"].pre, "code", "V += 5*mV")),
    "inactive": (nothing, lambda b: setattr(b.sensors, "active", False)),
    "schedule": (nothing, lambda b: setattr(b.synapses["sensory"].pre, "when", "start")),
    "generator": (generate, lambda b: b.network["source"].set_spikes([0, 0], [30, 40] * ms)),
    "operation": (nothing, operation(kick)),
    "another clock": (nothing, operation(kick, dt=7.5 * ms)),
    "time step": (nothing, lambda b: setattr(b.clock, "dt", 0.5 * ms)),
    "stop": (nothing, operation(lambda b: b.network.t > 30 * ms and b.network.stop())),
    "global stop": (nothing, operation(lambda b: b.network.t > 30 * ms and b2.stop())),
}


@functools.cache
def result(prepare, change, run):
    brain, spikes = driven()
    prepare(brain)
    run(brain, 21)
    change(brain)
    run(brain, 30)
    return [*map(list, spikes()), list(brain.neurons.V_), np.round(brain.network.t_, 9)]


@pytest.mark.parametrize("name", CHANGES)
def test_advance_follows_a_change_as_brian2s_run_does(name):
    def brian2s(brain, time):
        b2.Network.run(brain.network, time * ms, namespace={})
        b2.Network._globally_stopped = False

    followed = result(*CHANGES[name], Brain.advance)
    assert followed == result(*CHANGES[name], brian2s)
    assert followed != result(CHANGES[name][0], nothing, Brain.advance)


def test_a_delay_of_7_ms_makes_the_first_spike_7_ms_later():
    brain, spikes = driven()

    def first():
        brain.reset()
        brain.advance(40)
        return spikes().times[np.isin(spikes().neurons, brain.neuron_ids)][0]

    prompt = first()
    brain.synapses["sensory"].delay = 7 * ms
    assert first() == prompt + 7


def test_added_code_reads_the_callers_names():
    brain = Brain(ANATOMY)
    brain.neurons.run_regularly("V = level", when="end", **NUMPY)
    for level in (-60 * mV, -70 * mV):
        brain.advance(1)
        assert (brain.neurons.V[:] == level).all()
    level = -80 * mV
    brain.network.run(1 * ms)
    assert (brain.neurons.V[:] == level).all()
    brain.neurons.V = "level + mV"
    brain.neurons.V[0] = "level + 2*mV"
    assert brain.neurons.V[:2] / mV == pytest.approx([-78, -79])
    wait = 4 * ms
    brain.synapses["sensory"].delay = "wait"
    assert (brain.synapses["sensory"].delay == wait).all()


def test_an_unchanged_network_keeps_its_code():
    brain, _ = driven()
    delay(brain), learn(brain), drive(brain)
    brain.advance(1)
    code = brain.neurons.state_updater.codeobj
    for t in range(3):
        brain.network["plastic"].w = t * mV
        brain.advance(10)
        brain.reset()
    assert brain.neurons.state_updater.codeobj is code


@pytest.mark.parametrize("way", ["advance", "run"])
def test_reset_forgets_queued_spikes_and_learning_and_keeps_what_was_set(way):
    brain, spikes = driven()
    delay(brain), learn(brain), generate(brain)
    brain.neurons.V[5] = -40 * mV
    episodes = []
    for _ in range(2):
        brain.advance(43) if way == "advance" else brain.network.run(43 * ms, namespace={})
        episodes.append([*spikes(), brain.state()])
        assert len(brain.state()["sensory_pre queue"]) and brain.network["plastic"].w[0] > 9 * mV
        brain.reset()
        assert (brain.network["plastic"].w == 9 * mV).all() and len(spikes().times) == 0
    np.testing.assert_equal(*episodes)


def test_a_parameter_set_midway_is_kept_and_a_stimulus_is_not():
    brain, _ = driven()
    learn(brain)
    w = brain.network["plastic"].w
    brain.advance(40)
    w[1], brain.neurons.V[3] = 2 * mV, 0 * mV
    brain.advance(5)
    brain.reset()
    assert w[:3] / mV == pytest.approx([9, 2, 9]) and (brain.neurons.V[:] == -65 * mV).all()
    brain.advance(40)
    w[:] = learnt = w[0]
    brain.reset()
    assert (w == learnt).all() and learnt > 9 * mV


def test_a_mask_starts_some_anatomies_afresh_and_leaves_the_others():
    def run(mask):
        brain, spikes = driven(2)
        delay(brain), learn(brain)
        brain.advance(43)
        brain.reset(mask)
        brain.advance(43)
        times, neurons = spikes()
        return [
            (list(times[which] % 43), list(neurons[which] % len(ANATOMY)))
            for late in (False, True)
            for owner in (0, 1)
            for which in [((times >= 43) == late) & (brain.owners[neurons] == owner)]
        ]

    first, _, again, going_on = run([True, False])
    assert again == first != going_on == run([False, False])[3]


def test_a_state_carries_an_episode_over_to_an_equal_brain():
    (brain, spikes), (twin, twins_spikes) = driven(), driven()
    delay(brain), learn(brain), learn(twin)
    brain.advance(43)
    twin.restore(brain.state())
    brain.advance(30), twin.advance(30)
    late = spikes().times >= 43
    np.testing.assert_equal([x[late] for x in spikes()], list(twins_spikes()))
    brain.reset(), twin.reset()
    np.testing.assert_equal(brain.state(), twin.state())
    with pytest.raises(ValueError, match="differ in plastic"):
        Brain(ANATOMY).restore(brain.state())


def test_a_copy_of_a_policy_keeps_its_delays_and_queued_spikes():
    policy = BIB(gym.make("animatgym/FeedGrid-v0"), interval=23).build(CPPN(LINKS))
    film = np.random.default_rng(0).random((4, 5, 5))
    delay(policy.brain)
    policy.act(film[0])
    twin = copy.deepcopy(policy)
    np.testing.assert_array_equal([policy.act(x) for x in film], [twin.act(x) for x in film])


def test_brian2s_store_and_restore_work_with_advance():
    brain, spikes = driven()
    delay(brain), learn(brain)
    brain.network.store()
    brain.advance(43)
    first = spikes()
    brain.network.restore()
    brain.advance(43)
    np.testing.assert_equal(spikes(), first)


def long_episode():
    brain, spikes = driven()
    brain.advance(900)
    brain.network.run(20 * ms, namespace={})
    return [*spikes(), brain.state()]


@pytest.fixture(scope="module")
def usual():
    return long_episode()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("legacy.refractory_timing", True),
        ("core.default_float_dtype", np.float32),
        ("core.default_integer_dtype", np.int8),
        (
            "core.network.default_schedule",
            ["start", "synapses", "groups", "thresholds", "resets", "end"],
        ),
        ("codegen.loop_invariant_optimisations", False),
        ("codegen.string_expression_target", "cython"),
        ("codegen.runtime.numpy.discard_units", True),
    ],
)
def test_a_preference_changes_nothing_and_is_kept(name, value, usual, monkeypatch):
    monkeypatch.setitem(b2.prefs.prefs, name, value)
    np.testing.assert_equal(long_episode(), usual)
    assert b2.prefs[name] == value


def test_a_brain_and_the_users_own_simulations_leave_each_other_alone():
    script = f"""
        import brian2 as b2, numpy as np
        from animatgym.controllers.bib import CPPN, Brain, grow

        def result():
            brain = Brain(grow(CPPN({LINKS})))
            spikes = brain.record()
            brain.sensors.rate = 100 * b2.Hz
            brain.sensors[:9].rate = "i * 20 * Hz"
            brain.synapses["sensory"].delay = 2 * b2.ms
            brain.synapses["internal"].delay[:5] = 3 * b2.ms
            brain.neurons.V[3] = 0 * b2.mV
            brain.advance(30)
            brain.network.run(10 * b2.ms)
            return brain, [*spikes(), brain.neurons.V_[:].copy()]

        b2.prefs.codegen.target = "numpy"
        brain, expected = result()
        b2.defaultclock.dt = 0.25 * b2.ms
        b2.start_scope()
        brain, found = result()
        np.testing.assert_equal(found, expected)

        neurons = brain.neurons
        trace = b2.StateMonitor(neurons, "V", record=0)
        brain.network.add(trace)
        theirs = b2.NeuronGroup(1, "dv/dt = 1/ms : 1", method="euler")

        @b2.network_operation
        def control(t):
            if t >= 2 * b2.ms:
                b2.stop()
            brain.advance(1)

        b2.run(5 * b2.ms)
        assert (theirs.v[0], len(trace.t)) == (2.25, 9), (theirs.v[0], len(trace.t))

        b2.set_device("cpp_standalone", build_on_run=False, directory=None)
        device = b2.get_device()
        def contents():
            return len(device.arrays), len(device.main_queue), len(device.code_objects)
        before = contents()
        np.testing.assert_equal(result()[1], expected)
        assert b2.get_device() is device and contents() == before
        assert b2.defaultclock.dt == 0.25 * b2.ms
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "WARNING" not in done.stderr, done.stderr


@pytest.mark.skipif(not shutil.which("c++"), reason="Cython needs a compiler")
def test_cython_is_used_when_it_is_named(monkeypatch):
    monkeypatch.setitem(b2.prefs.prefs, "codegen.target", "cython")
    lone = grow(CPPN([("bias", "neuron", 1), ("bias", "sensor", 1)]), 1)  # the least to compile
    brain = Brain(lone)
    brain.sensors.rate = 200 * Hz
    brain.advance(7)
    assert type(brain.sensors.state_updater.codeobj) is b2.CythonCodeObject
    assert brain.sensors.phase[0] == pytest.approx(0.4)


def test_what_a_brain_was_made_from_refuses_edits():
    cppn, brain = CPPN(LINKS), Brain(ANATOMY)
    for anatomy in (ANATOMY, pickle.loads(pickle.dumps(ANATOMY))):
        arrays = anatomy.positions, anatomy.kinds, anatomy.links, *anatomy.axons, *anatomy.dendrites
        for array in (*arrays, anatomy.axons.radii, brain.owners, brain.sensor_ids):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
    for owner, name in [(cppn, "links"), (cppn, "nodes"), (brain, "neurons"), (brain, "network")]:
        with pytest.raises(AttributeError):
            setattr(owner, name, None)
    for mapping in (cppn.nodes, brain.synapses):
        with pytest.raises(TypeError):
            mapping["neuron"] = Node()
    assert CPPN(cppn.links, cppn.nodes | {"neuron": Node(bias=-9)}).patterns(2)["neuron"].max() < 0


@pytest.mark.parametrize("links", [[[0, 125]], [[-1, 0]], [[0.5, 1]], [0, 1]])
def test_a_link_to_no_neuron_is_refused(links):
    with pytest.raises(ValueError, match=r"pairs of neurons in 0\.\.124"):
        dataclasses.replace(ANATOMY, links=links)


def test_names_may_have_any_case():
    assert Neuron(method="Euler").checked().method == "euler"
    node = CPPN(nodes={"neuron": Node("Tanh", aggregation="MAX")}).nodes["neuron"]
    assert node == Node("tanh", aggregation="max")
