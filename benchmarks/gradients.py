"""Forward and backward through the CTRNN, beside PyTorch's GRUCell of as many units.

Each takes 32 steps of 64 episodes with 8 inputs, a call for each step, on one thread. The loss is
on two outputs of every step: the CTRNN's actions, and the first two of the GRUCell's units. The
rivals take turns, and the best CPU time of each counts. Compiling takes a few minutes.
"""

import time

import numpy as np
import torch
from gymnasium.spaces import Box

from animatgym.controllers import CTRNN
from animatgym.controllers.spaces import Spaces
from animatgym.torch import Network
from benchmarks.common import Row, table

STEPS, EPISODES, INPUTS, OUTPUTS = 32, 64, 8, 2


class GRU(torch.nn.Module):
    def __init__(self, units):
        super().__init__()
        self.cell = torch.nn.GRUCell(INPUTS, units)

    def forward(self, observations, state):
        state = self.cell(observations, state)
        return state[:, :OUTPUTS], state


def ctrnn(nodes):
    env = Spaces(Box(-1, 1, (INPUTS,)), Box(-1, 1, (OUTPUTS,)))
    encoding = CTRNN(env, nodes=nodes, weight_range=1)
    return Network(encoding.build(encoding.sample(np.random.default_rng(0))))


def job(module, how):
    step = torch.compile(module) if how == "each step compiled" else module

    def loss(observations):
        state = None
        outputs = []
        for batch in observations:
            output, state = step(batch, state)
            outputs.append(output)
        return torch.stack(outputs).square().mean()

    run = torch.compile(loss) if how == "all steps compiled" else loss
    observations = 2 * torch.rand(STEPS, EPISODES, INPUTS) - 1

    def forward_and_backward():
        module.zero_grad()
        run(observations).backward()

    return forward_and_backward


def cpu_seconds(*jobs, rounds=40):
    times = np.zeros((rounds, len(jobs)))
    for turn, k in np.ndindex(times.shape):
        start = time.process_time()
        jobs[k]()
        times[turn, k] = time.process_time() - start
    return times.min(axis=0)


def rows():
    for how in ("eager", "each step compiled", "all steps compiled"):
        for nodes in (8, 128):
            torch.compiler.reset()
            ours, peer = (
                STEPS * EPISODES / cpu_seconds(job(ctrnn(nodes), how), job(GRU(nodes), how))
            )
            yield Row(f"CTRNN of {nodes} nodes, {how}", ours, "steps/s", "GRUCell", peer, 1)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(table(rows()))
