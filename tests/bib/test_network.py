import gc
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from animatgym.controllers.bib import CPPN, SENSOR, Brain, Neuron, grow, network
from animatgym.controllers.bib.brian import brian2, code_class

#: Sensors on top and motors below, with cones that lean so that there are loops.
LINKS = [("bias", "neuron", 1), ("z", "sensor", 1), ("z", "motor", -1), ("bias", "normal_z", -0.3)]
LINKS += [("y", "normal_x", 1), ("x", "normal_y", -1), ("bias", "axon_density", 0.5)]
ANATOMY = grow(CPPN(LINKS))
RATES = np.random.default_rng(0).uniform(0, 200, 50) * (np.arange(50) % 3 == 0)


def plain_spikes(anatomy, rates, steps, jump):
    """Eq. 1 in mV and ms, one neuron at a time."""
    is_sensor = anatomy.kinds == SENSOR
    rate = dict(zip(np.flatnonzero(is_sensor), rates, strict=True))
    v, last, spikes = [-65.0] * len(anatomy), [-99] * len(anatomy), []
    for t in range(steps):
        fired = []
        for i in range(len(anatomy)):
            v[i] = -65 + (v[i] + 65) * np.exp(-1 / 20)
            if (
                int((t + 1) * rate[i] / 1000) > int(t * rate[i] / 1000)
                if is_sensor[i]
                else v[i] > -50
            ):
                fired.append(i)
                v[i], last[i] = -65, t
        for j in anatomy.links[np.isin(anatomy.links[:, 0], fired), 1]:
            v[j] += jump * (t - last[j] >= 5)
        spikes += [(t, i) for i in fired]
    return spikes


def driven(neuron=network.LEAKY):
    brain = Brain(ANATOMY, neuron)
    brain.sensors.rate = RATES * brian2().Hz
    return brain, brain.record()


@pytest.mark.parametrize(
    ("neuron", "jump"),
    [
        (Neuron(), 16),
        (Neuron(model=Neuron().model + " (unless refractory)", on_spike="V_post += 9*mV"), 9),
    ],
)
def test_spikes_equal_a_plain_reading_of_the_equations(neuron, jump):
    brain, spikes = driven(neuron)
    brain.advance(120)
    brain.advance(80)
    expected = plain_spikes(ANATOMY, RATES, 200, jump)
    assert list(zip(*spikes(), strict=True)) == expected
    assert (
        brain.neurons.spike_count[:].sum()
        == sum(ANATOMY.kinds[i] != SENSOR for _, i in expected)
        > 20
    )


def test_a_sensor_fires_regularly_at_200_hz():
    brain = Brain(grow(CPPN([("bias", "neuron", 1), ("bias", "sensor", 1)]), 1))
    brain.sensors.rate, spikes = 200 * brian2().Hz, brain.record()
    brain.advance(1000)
    np.testing.assert_array_equal(spikes().times, np.arange(4, 1000, 5))


def test_advance_equals_brian2s_run_and_they_can_take_turns():
    b2, results, times = brian2(), [], []
    for ways in (["run"] * 3, ["advance", "run", "advance"]):
        brain, spikes = driven()
        trace = b2.StateMonitor(brain.neurons, "V", record=True, codeobj_class=code_class())
        tick = b2.NetworkOperation(lambda t: times.append(float(t[:])), clock=brain.clock)
        brain.network.add(trace, tick)
        for way in ways:
            brain.advance(40) if way == "advance" else brain.network.run(40 * b2.ms, namespace={})
        results.append(
            [*spikes(), trace.V_.copy(), trace.t_[:].copy(), times.copy(), brain.network.t_]
        )
        times.clear()
    assert len(results[0][0]) > 100
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("imported_by", ["animatgym", "the user"])
def test_ctrl_c_is_an_exception(imported_by):
    """In a process of its own, as the handler must be Python's from before brian2 is imported. A
    background job inherits SIGINT as ignored."""
    script = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if {imported_by == "the user"}:
            import brian2
        from animatgym.controllers.bib import CPPN, Brain, grow

        brains = [Brain(grow(CPPN({LINKS}), 2)) for _ in range(2)]
        import brian2
        for brain, clock in zip(brains, [brains[0].clock, brian2.defaultclock]):
            ctrl_c = lambda: signal.raise_signal(signal.SIGINT)
            brain.network.add(brian2.NetworkOperation(ctrl_c, clock=clock))
            try:
                brain.advance(100)
            except KeyboardInterrupt:
                print("interrupted at", brain.network.t_)
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "interrupted at 0.0\n" * 2, done.stderr


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model": "dV/dt = -V : volt"}, "brian2 refuses.*[Uu]nit"),
        ({"threshold": "V > theta"}, "brian2 refuses.*theta"),
        ({"threshold": "V > open(1)"}, "unknown function.*open"),
        ({"initial": "U = 0"}, "unknown variable"),
        ({"reset": "V = print('a')"}, "no quotes"),
        ({"reset": "V = mV.real"}, "attributes"),
        ({"reset": "V = _numpy"}, "underscores"),
        ({"method": "guess"}, "integration method"),
    ],
)
def test_bad_equations_are_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        Brain(ANATOMY, Neuron(**fields))


def test_too_large_a_network_is_refused_before_it_is_built():
    with pytest.raises(ValueError, match="run fewer brains"):
        Brain([ANATOMY] * 200_000)


def test_networks_of_ever_new_sizes_do_not_pile_up():
    counts = []
    for copies in range(1, 30):
        Brain([ANATOMY] * copies)
        counts.append(len(gc.get_objects()))
    assert min(counts[-10:]) < min(counts[-20:-10]) + 3000  # 1,000 a network would be 10,000


def test_first_use_in_a_thread_with_no_compiler_leaves_the_process_as_it_was():
    script = f"""
        import concurrent.futures, signal, sys, warnings
        import gymnasium as gym, numpy as np
        import animatgym.envs
        from animatgym.controllers.bib import BIB, CPPN

        def hooks():
            return signal.signal, signal.getsignal(2), sys.excepthook, warnings.showwarning

        def act():
            return policy.act(np.ones((5, 5)) * np.arange(5) / 5), policy.spikes([np.ones((5, 5))])

        policy = BIB(gym.make("animatgym/FeedGrid-v0")).build(CPPN({LINKS}))
        assert not {{"brian2", "neat", "matplotlib"}} & set(sys.modules)
        before = hooks()
        assert concurrent.futures.ThreadPoolExecutor().submit(act).result()[0].any()
        assert hooks() == before
        assert sys.modules["brian2.devices.device"]._auto_target is None  # no compiler was sought
    """
    bare = os.environ | {"PATH": "", "CC": "none", "CXX": "none"}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, env=bare, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "WARNING" not in done.stderr
