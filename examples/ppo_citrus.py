"""RecurrentPPO on CartPole without its velocities: python ppo_citrus.py [STEPS [SEED]]

The actor is a CiTRuS, which then runs as an ordinary policy.
"""

import sys

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import animatgym as ag
from animatgym.controllers import CiTRuS
from animatgym.torch.ppo import NetworkPolicy

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 150_000
seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0
torch.set_num_threads(1)  # the network is too small to gain from more


def make_env():
    """It shows only the cart's position and the pole's angle."""
    env = gym.make("CartPole-v1")
    space = gym.spaces.Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return gym.wrappers.TransformObservation(env, lambda observation: observation[::2], space)


# Small weights, since a saturated node passes on no gradient; and a long dt, for quick nodes.
encoding = CiTRuS(make_env(), nodes=8, weight_range=2, product_range=0.01, bias_range=0.5, dt=4)
encoding = encoding.normalized(mean=[0, 0], std=[0.5, 0.1])
start = encoding.build(encoding.sample(np.random.default_rng(seed)))

# The policy normalises its own observations, so that it needs nothing else once it is exported.
envs = VecNormalize(make_vec_env(make_env, n_envs=32, seed=seed), norm_obs=False, gamma=0.98)
model = RecurrentPPO(
    NetworkPolicy,
    envs,
    learning_rate=lambda remaining: 0.01 * remaining,
    n_steps=32,
    batch_size=1024,
    gamma=0.98,
    gae_lambda=0.9,
    policy_kwargs={"start": start, "lstm_hidden_size": 32},
    seed=seed,
)
model.learn(steps)

policy = model.policy.export()
policy.save("cartpole-citrus.json")
trials = 256 if steps >= 100_000 else 4  # a short run is not worth a long test
print("in PyTorch:", ag.score(ag.Task(make_env), model, trials))
print("exported:", ag.score(ag.Task(make_env), ag.load("cartpole-citrus.json"), trials))
