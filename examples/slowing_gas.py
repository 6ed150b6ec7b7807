"""A GasNet whose gas 2 lengthens a time constant: python slowing_gas.py [GENERATIONS]"""

import sys

import animatgym as ag
from animatgym.controllers.gasnet import GAIN_UP, Gas, Genes, Modulation, Variant
from animatgym.evolve import GridGA
from animatgym.lanes import clip, kernel, tanh


@kernel
def time_constant(genes, node):
    node.a0 = 1 + 4 * genes[0] / 99  # tau with no gas: 1 to 5 steps


@kernel
def output(node, total, gas, previous):
    k = clip(node.gain + gas.gain, -4, 4)  # Eq. 4, from gas 1
    target = tanh(k * total + node.bias)  # Eq. 1
    tau = clip(node.a0 + gas.a, 1, 100)  # a unit of gas 2 adds 20 steps
    return previous + (target - previous) / tau


VARIANT = Variant(
    "slowing-gas",
    gases=[GAIN_UP, Gas("a", effect=20.0)],
    modulation=Modulation(output, gated=True, ignores=["b0"]),
    genes=Genes(time_constant, count=1),
)

if __name__ == "__main__":
    encoding = ag.get_task("delayed-response").encoding("gasnet", variant=VARIANT)
    method = GridGA("delayed-response", encoding, seed=0)
    for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 200):
        generation = next(method)
    print("evolved:", ag.score("delayed-response", encoding.build(generation.best)))
