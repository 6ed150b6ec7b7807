"""Cortical layers from a CPPN of two hidden genes, as in section 5.2 of Pyka et al. 2012.

One genome is sampled at two resolutions, and a volley in the first layer is followed in brian2.
"""

import numpy as np

from animatgym.controllers.bib import CPPN, Brain, Node, grow
from animatgym.controllers.bib.brian import brian2

cortex = CPPN(
    links=[
        # A wave along x has three crests in the box, and neurons stand on them.
        ("x", "wave", 1.7),
        ("wave", "neuron", 1.0),
        # Every axon points along x, and cones narrow from the first layer to the last.
        ("bias", "normal_x", 1.0),
        ("x", "depth", 0.3),
        ("depth", "axon_angle", -0.4),
        ("depth", "dendrite_angle", -0.4),
        ("x", "sensor", -1.0),
    ],
    nodes={
        "wave": Node("sin", bias=np.pi / 10),  # neat-python's sin(5 z), so this is a cosine
        "depth": Node("tanh"),
        "neuron": Node(bias=-0.2),
        "axon_angle": Node(bias=-0.3),
        "dendrite_angle": Node(bias=-0.3),
        "axon_length": Node(bias=0.2),
        "dendrite_length": Node(bias=-0.5),
        "sensor": Node(bias=-0.4),
    },
)

profile = cortex.patterns(61)["neuron"][:, 0, 0]
print("neurons along x:", "".join("#" if value > 0 else "." for value in profile))

for resolution in (10, 20):
    anatomy = grow(cortex, resolution)
    layers = np.digitize(anatomy.positions[:, 0], [-0.37, 0.37])
    print(f"\nresolution {resolution}: {anatomy}")

    brain = Brain(anatomy)
    spikes = brain.record()
    brain.sensors.rate = 100 * brian2().Hz
    brain.advance(50)
    times, neurons = spikes()

    for layer in range(3):
        targets = layers[anatomy.links[layers[anatomy.links[:, 0]] == layer, 1]]
        print(
            f"  layer {layer}: {np.sum(layers == layer):5} neurons, "
            f"links to each layer {np.bincount(targets, minlength=3)}, "
            f"first spike at {times[layers[neurons] == layer].min():.0f} ms"
        )
