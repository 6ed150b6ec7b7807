"""Backpropagation through time solves the delayed response: python backprop.py [UPDATES [SEED]]"""

import sys

import gymnasium as gym
import numpy as np
import torch

import animatgym as ag
from animatgym.controllers import CiTRuS, GasNet
from animatgym.torch import Network

updates = int(sys.argv[1]) if len(sys.argv) > 1 else 300
seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0
torch.set_num_threads(1)  # the networks are too small to gain from more

# The animat's actions change nothing until the junction, so trials can be recorded in advance.
TRIALS = 64
STEPS = 36
envs = gym.make_vec("animatgym/DelayedResponse-v0", TRIALS)
seen = [envs.reset(seed=seed * TRIALS)[0]]
seen += [envs.step(np.zeros((TRIALS, 1), np.float32))[0] for _ in range(STEPS - 1)]
observations = torch.tensor(np.array(seen))  # (steps, trials, 3): left, right and junction
junction = observations[:, :, 2].argmax(0)
side = observations[0, :, 1] - observations[0, :, 0]  # -1 for the left arm, and 1 for the right

# Both start with small weights, since a saturated node passes on no gradient.
rng = np.random.default_rng(seed)
encoding = CiTRuS(envs, weight_range=1, product_range=0.1, bias_range=1, max_base_rate=0.1)
citrus = encoding.build(encoding.sample(rng))
NODES = 18
gasnet = GasNet.from_parameters(
    envs,
    motors="direct",
    weights=rng.normal(0, 0.2, (NODES, NODES)),
    sensor=np.arange(NODES) % 3,
    x=rng.random(NODES),
    y=rng.random(NODES),
    radius=0.6,
    emits=1,
    gas=1 + np.arange(NODES) % 2,
    rate=0.05,
)

for name, start, learning_rate in [("CiTRuS", citrus, 0.03), ("GasNet", gasnet, 0.003)]:
    net = Network(start)
    optimizer = torch.optim.Adam(net.parameters(), learning_rate)
    for _ in range(updates):
        actions, _ = net.unroll(observations)
        choices = actions[junction, torch.arange(TRIALS), 0]
        loss = (choices - side).square().mean()
        if loss < 0.02:
            break
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimizer.step()
    print(f"{name} before:", ag.score("delayed-response", start))
    print(f"{name} after:", ag.score("delayed-response", net.policy()))
