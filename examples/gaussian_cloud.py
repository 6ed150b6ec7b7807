"""A GasNet whose clouds are Gaussian: python gaussian_cloud.py [GENERATIONS]"""

import sys

import animatgym as ag
from animatgym.controllers.gasnet import Cloud, Variant
from animatgym.evolve import GridGA
from animatgym.lanes import exp, kernel


@kernel
def bell(x):
    """In place of Eq. 2. x is the distance in radii, and the deviation is half a radius."""
    return exp(-2 * x**2)


VARIANT = Variant("gaussian", cloud=Cloud(bell, reach=1.5))

if __name__ == "__main__":
    encoding = ag.get_task("delayed-response").encoding("gasnet", variant=VARIANT)
    method = GridGA("delayed-response", encoding, seed=0)
    for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 200):
        generation = next(method)
    print("evolved:", ag.score("delayed-response", encoding.build(generation.best)))
