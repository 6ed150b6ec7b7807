"""A new controller in one file, with the fused speed: python new_controller.py [GENERATIONS]"""

import sys

import gymnasium as gym
import numpy as np

import animatgym as ag
from animatgym.controllers.flat import FlatEncoding, flat_brain
from animatgym.evolve import GridGA
from animatgym.lanes import cast, kernel, tanh
from animatgym.testing import check_encoding

# A kernel runs many trials at once: `inputs[k]` and `memory[i]` have a number for each.


@kernel
def update(p, net, inputs, memory, outputs):
    genes = net.genes
    g = 0
    hidden = memory
    fresh = memory + p.nodes  # the first rows of memory, and those after them
    for i in range(p.nodes):
        total = cast(genes[g], np.float32)  # the bias, in every lane
        for k in range(p.inputs):
            total += genes[g + 1 + k] * inputs[k]
        for j in range(p.nodes):
            total += genes[g + 1 + p.inputs + j] * hidden[j]
        fresh[i] = tanh(p.gain * total)
        g += 1 + p.inputs + p.nodes
    for i in range(p.nodes):
        hidden[i] = fresh[i]
    for k in range(p.outputs):
        outputs[k] = hidden[k]


class Elman(FlatEncoding):
    """One layer of fully connected tanh units, the first of which are the outputs."""

    brain = flat_brain(update)

    def __init__(self, env, *, hidden=2, gain=3.0, **mutation):
        super().__init__(env, hidden=hidden, gain=gain, **mutation)  # saved with each policy
        nodes = self.actions.size + hidden
        size = nodes * (1 + self.observations.size + nodes)
        self.configure(size=size, nodes=nodes, memory=2 * nodes, gain=float(gain))


if __name__ == "__main__":
    env = gym.make("animatgym/DelayedResponse-v0")
    encoding = Elman(env)
    check_encoding(encoding, env)
    method = GridGA("delayed-response", encoding, seed=0)
    for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 200):
        generation = next(method)
    print("evolved:", ag.score("delayed-response", encoding.build(generation.best)))
