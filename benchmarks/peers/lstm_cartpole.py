"""The peer of examples/ppo_citrus.py: python -m benchmarks.peers.lstm_cartpole [SEED]

It is sb3-contrib's own LSTM, with the PPO settings that RL Baselines3 Zoo has for CartPoleNoVel-v1,
normalised observations and rewards, and the same number of steps as the example.
"""

import sys

import gymnasium as gym
import torch
from sb3_contrib import RecurrentPPO
from sb3_contrib.ppo_recurrent import MlpLstmPolicy
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import animatgym as ag
from animatgym.torch.ppo import NetworkPolicy


class LstmPolicy(MlpLstmPolicy):
    """The same arithmetic, with the shortcut that NetworkPolicy takes for an LSTM's resets."""

    _process_sequence = staticmethod(NetworkPolicy._process_sequence)


def make_env():
    env = gym.make("CartPole-v1")
    space = gym.spaces.Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return gym.wrappers.TransformObservation(env, lambda observation: observation[::2], space)


if __name__ == "__main__":
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else 0
    torch.set_num_threads(1)
    model = RecurrentPPO(
        LstmPolicy,
        VecNormalize(make_vec_env(make_env, n_envs=8, seed=seed), gamma=0.98),
        learning_rate=lambda remaining: 0.001 * remaining,
        clip_range=lambda remaining: 0.2 * remaining,
        n_steps=32,
        batch_size=256,
        n_epochs=20,
        gamma=0.98,
        gae_lambda=0.8,
        policy_kwargs={
            "lstm_hidden_size": 64,
            "net_arch": {"pi": [64], "vf": [64]},
            "activation_fn": torch.nn.ReLU,
            "ortho_init": False,
        },
        seed=seed,
    )
    print(ag.score(ag.Task(make_env), model.learn(150_000), 256))
