"""A new env in one file, with the fused speed and a vector env: python new_env.py [GENERATIONS]"""

import math
import sys

import gymnasium as gym
import numpy as np

import animatgym as ag
from animatgym.controllers import GasNet
from animatgym.envs import Dynamics, KernelEnv, register, state
from animatgym.evolve import GridGA
from animatgym.lanes import kernel, record, uniform, where
from animatgym.testing import check_env

# A kernel runs many trials at once: `s.x` has a number for each, so `where` stands for `if`.


@kernel
def start(p, s, seed):
    bearing = uniform(seed, 0, -math.pi, math.pi)
    s.x = math.cos(bearing)  # 1 from the light
    s.y = math.sin(bearing)
    s.heading = uniform(seed, 1, -math.pi, math.pi)


@kernel
def advance(p, s, action):
    before = math.hypot(s.x, s.y)
    left = p.speed * action[0]
    right = p.speed * action[1]
    s.heading += math.tau * (right - left)
    s.x += (left + right) * math.cos(s.heading)
    s.y += (left + right) * math.sin(s.heading)
    after = math.hypot(s.x, s.y)
    arrived = after < 0.1
    return before - after, arrived, arrived  # reward, terminated, success


@kernel
def sense(p, s, eye):
    gaze = s.heading + where(eye == 0, math.pi / 4, -math.pi / 4)
    light = math.atan2(-s.y, -s.x)
    return np.clip(math.cos(light - gaze), 0.0, 1.0)


class Phototaxis(KernelEnv):
    """A two-wheeled vehicle with two eyes, which is rewarded for approaching a light."""

    dynamics = Dynamics(state(x="f4", y="f4", heading="f4"), start, advance, sense)

    def __init__(self, speed=0.02, render_mode=None):
        eyes = gym.spaces.Box(0, 1, (2,))
        wheels = gym.spaces.Box(-1, 1, (2,))
        super().__init__(record(speed=speed), eyes, wheels, steps=100, render_mode=render_mode)


register("Phototaxis-v0", Phototaxis)

if __name__ == "__main__":
    check_env("Phototaxis-v0")
    encoding = GasNet(gym.make("Phototaxis-v0"), motors="direct")
    method = GridGA("Phototaxis-v0", encoding, seed=0)
    for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 200):
        generation = next(method)
    print("evolved:", ag.score("Phototaxis-v0", encoding.build(generation.best)))
    unevolved = encoding.build(encoding.sample(np.random.default_rng(0)))
    print("a random genome:", ag.score("Phototaxis-v0", unevolved))
