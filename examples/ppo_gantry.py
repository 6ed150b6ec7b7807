"""Stable-Baselines3's PPO on the gantry's 32 fixed pixels: python ppo_gantry.py [STEPS [SEED]]"""

import sys

import torch
from stable_baselines3 import PPO

import animatgym as ag
from animatgym.sb3 import make_vec_env

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 3_000_000
seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0
torch.set_num_threads(1)  # the network is too small to gain from more

envs = make_vec_env("animatgym/GantryRetina-v0", n_envs=128)
model = PPO(
    "MlpPolicy", envs, n_steps=64, batch_size=1024, n_epochs=4, learning_rate=1e-3, seed=seed
)
model.learn(steps)


class Memoryless:
    """`ag.score` takes anything that has `reset` and `act`."""

    def __init__(self, act):
        self.act = act

    def reset(self):
        pass


def learned(observation):
    return model.predict(observation, deterministic=True)[0]


def random(observation):
    return envs.action_space.sample()


envs.action_space.seed(seed)
trials = 1024 if steps >= 1_000_000 else 4  # a short run is not worth a long test
print("PPO:", ag.score("gantry-retina", Memoryless(learned), trials))
print("random actions:", ag.score("gantry-retina", Memoryless(random), trials))
