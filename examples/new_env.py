"""A new env in one file, with the fused speed and a vector env: python new_env.py [GENERATIONS]"""

import sys

import gymnasium as gym
import numpy as np

import animatgym as ag
from animatgym.controllers import GasNet
from animatgym.envs import Dynamics, KernelEnv, register, state
from animatgym.evolve import GridGA
from animatgym.lanes import cos_sin, kernel, record, sqrt, uniform, where
from animatgym.testing import check_env

# A kernel runs 16 trials at once: `s.x` is 16 numbers, so `where` takes the place of `if`.


@kernel
def start(p, s, seed):
    cos, sin = cos_sin(uniform(seed, 0, 0.0, 1.0))
    s.x, s.y = cos, sin  # 1 from the light
    s.heading = uniform(seed, 1, 0.0, 1.0)  # in turns


@kernel
def advance(p, s, action):
    before = sqrt(s.x * s.x + s.y * s.y)
    s.heading += p.speed * (action[1] - action[0])
    cos, sin = cos_sin(s.heading)
    s.x += p.speed * (action[0] + action[1]) * cos
    s.y += p.speed * (action[0] + action[1]) * sin
    after = sqrt(s.x * s.x + s.y * s.y)
    arrived = after < 0.1
    return before - after, arrived, arrived  # reward, terminated, success


@kernel
def sense(p, s, eye):
    cos, sin = cos_sin(s.heading + where(eye == 0, 0.125, -0.125))
    facing = -(s.x * cos + s.y * sin) / (1e-3 + sqrt(s.x * s.x + s.y * s.y))
    return where(facing > 0, facing, 0.0)


class Phototaxis(KernelEnv):
    """A two-wheeled vehicle with two eyes, which is rewarded for approaching a light."""

    dynamics = Dynamics(state(x="f4", y="f4", heading="f4"), start, advance, sense)

    def __init__(self, speed=0.02, render_mode=None):
        eyes, wheels = gym.spaces.Box(0, 1, (2,)), gym.spaces.Box(-1, 1, (2,))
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
