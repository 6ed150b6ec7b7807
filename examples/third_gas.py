"""A GasNet with a third gas, which raises the bias: python third_gas.py [GENERATIONS]"""

import sys

import animatgym as ag
from animatgym.controllers.gasnet import GAIN_DOWN, GAIN_UP, Gas, Modulation, Variant
from animatgym.evolve import GridGA
from animatgym.lanes import clip, kernel, tanh


@kernel
def output(node, total, gas, previous):
    k = clip(node.gain + gas.gain, -4, 4)  # Eq. 4, from gases 1 and 2
    return tanh(k * total + node.bias + gas.bias)  # Eq. 1, with gas 3 beside the bias


VARIANT = Variant(
    "third-gas",
    gases=[GAIN_UP, GAIN_DOWN, Gas("bias", effect=1.0)],
    modulation=Modulation(output, gated=True, ignores=["a0", "b0"]),
)

if __name__ == "__main__":
    encoding = ag.get_task("delayed-response").encoding("gasnet", variant=VARIANT)
    method = GridGA("delayed-response", encoding, seed=0)
    for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 200):
        generation = next(method)
    print("evolved:", ag.score("delayed-response", encoding.build(generation.best)))
