"""pycma's CMA-ES on a CiTRuS for the gantry: python cma_citrus.py [GENERATIONS [SEED]]

It shows how to drive an optimiser of your own. `animatgym.evolve.CMAES` is the built-in one.
"""

import sys

import cma
import gymnasium as gym
import numpy as np

import animatgym as ag
from animatgym.controllers import CiTRuS
from animatgym.envs.gantry import RETINA

generations = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0

# A CiTRuS has a gene for each product of two sources, so give it few inputs: 8 of the 32 pixels.
inputs = [i for i, (_, column) in enumerate(RETINA) if column in (13, 18, 21, 26)]
encoding = CiTRuS(gym.make("animatgym/GantryRetina-v0"), inputs=inputs)

# pycma takes a seed of 0 to mean the time. A diagonal covariance keeps its cost linear in the size.
options = {"seed": seed + 1, "popsize": 64, "CMA_diagonal": True, "verbose": -9}
strategy = cma.CMAEvolutionStrategy(np.zeros(encoding.size), 0.2, options)
for generation in range(generations):
    genomes = strategy.ask()
    fitness = ag.evaluate("gantry-retina", encoding, genomes, seed=generation)  # fresh trials
    strategy.tell(genomes, (-fitness).tolist())  # pycma minimises

print("CMA-ES:", ag.score("gantry-retina", encoding.build(strategy.result.xfavorite)))
rng = np.random.default_rng(seed)
scores = [ag.score("gantry-retina", encoding.build(encoding.sample(rng))) for _ in range(20)]
print("20 random genomes: success rate {:.3f}, mean return {:.3f}".format(*np.mean(scores, axis=0)))
