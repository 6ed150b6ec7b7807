"""BIB as the phenotype in your own neat-python loop: python own_neat_loop.py [GENERATIONS]"""

import sys

import gymnasium as gym
import neat

import animatgym as ag
from animatgym.controllers.bib import BIB
from animatgym.controllers.bib.genetics import neat_config

env = gym.make("animatgym/FeedGrid-v0")
encoding = BIB(env)

# Any neat.Config will do that has num_inputs = 5, num_outputs = 12 and feed_forward = True.
population = neat.Population(neat_config(population=50), seed=0)


def score(genomes, config):
    """All genomes in one call, so that they run as one brian2 network."""
    genomes = [genome for _, genome in genomes]
    fitness = ag.evaluate("feed", encoding, genomes, seed=population.generation)
    for genome, value in zip(genomes, fitness, strict=True):
        genome.fitness = float(value)
    print(f"generation {population.generation}: best fitness {max(fitness):.2f}")


winner = population.run(score, int(sys.argv[1]) if len(sys.argv) > 1 else 3)

policy = encoding.build(winner)
print(
    policy.anatomy, "harvests", f"{ag.score('feed', policy, 200).mean_return:.2f} on unseen fields"
)
