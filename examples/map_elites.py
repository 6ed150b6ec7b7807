"""MAP-Elites with pyribs: python map_elites.py [GENERATIONS]

For each place on the feed plane, it finds the CTRNN that harvests most and ends there.
"""

import sys

import gymnasium as gym
import numpy as np
from ribs.archives import GridArchive
from ribs.emitters import GaussianEmitter
from ribs.schedulers import Scheduler

import animatgym as ag
from animatgym.controllers import CTRNN

task = ag.Task("animatgym/FeedGrid-v0", trials=16)  # its fitness is the mean harvest
encoding = CTRNN(gym.make("animatgym/FeedGrid-v0"))

archive = GridArchive(solution_dim=encoding.size, dims=(10, 10), ranges=[(0, 10)] * 2, seed=0)
emitter = GaussianEmitter(archive, sigma=0.1, x0=np.zeros(encoding.size), batch_size=100, seed=0)
scheduler = Scheduler(archive, [emitter])
for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 500):
    # Always the same trials, so that a newcomer and the elite that it challenges are comparable.
    fitness, ends = ag.evaluate(task, encoding, scheduler.ask(), seed=0, measures=["x", "y"])
    scheduler.tell(fitness, ends)

best = encoding.build(archive.best_elite["solution"])
print(f"{len(archive)} of {archive.cells} cells; the best harvests {archive.stats.obj_max:.2f}")
print(f"on unseen fields it harvests {ag.score(task, best).mean_return:.2f}")
