"""One anatomy as an ordinary brian2 script would build it."""

import numpy as np

from animatgym.controllers.bib import SENSOR
from animatgym.controllers.bib.brian import brian2

b2 = brian2()
NUMPY = {"codeobj_class": b2.NumpyCodeObject}


def network(anatomy, rates, dt, neuron, refractory, synapse, links=None):
    """`neuron` and `synapse` are brian2's keywords. {name} in the latter is the pathway's name."""
    sensor_ids, neuron_ids = (list(ids) for ids in _ids(anatomy))
    options = {"clock": b2.Clock(dt), **NUMPY}
    sensors = b2.NeuronGroup(
        len(sensor_ids),
        "dphase/dt = rate : 1 \n rate : Hz",
        threshold="phase > 1 - 1e-9",
        reset="phase -= 1",
        method="euler",
        name="plain_sensors",
        **options,
    )
    sensors.rate = rates
    neurons = b2.NeuronGroup(
        len(neuron_ids),
        **neuron,
        refractory=refractory,
        method="exact",
        name="plain_neurons",
        **options,
    )
    parts = [b2.SpikeMonitor(g, name=f"{g.name}_spikes", **NUMPY) for g in (sensors, neurons)]
    links = anatomy.links.tolist() if links is None else links
    for name, source, ids in ("sensory", sensors, sensor_ids), ("internal", neurons, neuron_ids):
        keywords = {"method": "exact"} | {k: x.format(name=name) for k, x in synapse.items()}
        parts.append(b2.Synapses(source, neurons, **keywords, name=f"plain_{name}", **options))
        pairs = [
            (ids.index(a), neuron_ids.index(b)) for a, b in links if a in ids and b in neuron_ids
        ]
        parts[-1].connect(i=[i for i, _ in pairs], j=[j for _, j in pairs])
    return b2.Network(sensors, neurons, *parts)


def spikes(network, anatomy):
    """(time in ms, neuron), in order."""
    found = []
    for name, ids in zip(("sensors", "neurons"), _ids(anatomy), strict=True):
        monitor = network[f"plain_{name}_spikes"]
        found += zip(np.round(1000 * monitor.t_[:], 6), ids[monitor.i[:]], strict=True)
    return sorted(found)


def play(policy, env, seed):
    """The return of an episode."""
    policy.reset()
    observation, total, ended = env.reset(seed=seed)[0], 0.0, False
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
        total, ended = total + reward, terminated or truncated
    return total


def _ids(anatomy):
    return np.flatnonzero(anatomy.kinds == SENSOR), np.flatnonzero(anatomy.kinds != SENSOR)
