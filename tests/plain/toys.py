"""Small envs, wrappers and encodings in plain Python, as users write them."""

import copy

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import animatgym as ag
from animatgym.controllers import Population

BOX = spaces.Box(-1, 1, (3,))


class Toy(gym.Env):
    """Its reward and its length depend on the seed and on every number of every action."""

    def __init__(self, observation_space=BOX, action_space=BOX, steps=6):
        self.observation_space, self.action_space = observation_space, action_space
        self.steps = steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(2, self.steps + 1))
        return self.observe(), {}

    def observe(self):
        space = copy.deepcopy(self.observation_space)
        space.seed(int(self.np_random.integers(2**31)))
        return space.sample()

    def step(self, action):
        assert action in self.action_space
        numbers = spaces.flatten(self.action_space, action)
        reward = float(self.np_random.normal(size=len(numbers)) @ numbers)
        self.left -= 1
        return self.observe(), reward, self.left == 0, False, {"is_success": reward > 0}


class Curriculum(gym.Wrapper):
    """It changes only after a good episode, so most resets do make it as new."""

    level = 1

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        if terminated and reward > 1:
            self.level += 1
        return observation, self.level * reward, terminated, truncated, info


def counting(env):
    """Its state is in a closure."""
    seen = []
    return gym.wrappers.TransformReward(env, lambda r: seen.append(r) or r + len(seen) / 100)


class Hidden(gym.RewardWrapper):
    """Its state cannot be pickled."""

    def __init__(self, env):
        super().__init__(env)
        self.bonuses = (k / 100 for k in range(10**9))

    def reward(self, reward):
        return reward + next(self.bonuses)


class GlobalNoise(gym.Wrapper):
    """It seeds NumPy's global generator, which copies side by side would share."""

    def reset(self, *, seed=None, options=None):
        np.random.seed(seed % 2**32)
        return super().reset(seed=seed, options=options)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + np.random.random(), *rest


class Leaky(ag.Encoding):
    """A linear filter with a memory, in NumPy. It has only `build`."""

    def __init__(self, env):
        super().__init__(env)
        self.shape = self.observations.size, self.actions.size

    def sample(self, rng):
        return rng.uniform(-1, 1, self.shape)

    def mutate(self, genome, rng):
        return genome + rng.normal(0, 0.3, self.shape)

    def build(self, genome):
        return LeakyPolicy(self, genome)


class LeakyPolicy(ag.Controller):
    nodes = 5

    def reset(self, mask=None):
        if mask is None:
            self.level = 0.0
        else:
            self.level = self.level * ~np.asarray(mask)[:, None]

    def act(self, observation):
        rows, batch = self.encoding.observations.rows(observation)
        self.level = self.level / 2 + (rows[:, :, None] * self.genome).sum(axis=1)
        values = self.encoding.actions.values(self.level)
        return (self.encoding.actions.batch if batch else self.encoding.actions.first)(values)


class LeakyMany(Leaky):
    """The same, with all genomes at once."""

    def build_many(self, genomes):
        return LeakyPopulation(self, genomes)


class LeakyPopulation(Population):
    def __init__(self, encoding, genomes):
        super().__init__(encoding, genomes)
        self.weights, self.level = np.array(genomes), np.zeros((len(genomes), encoding.shape[1]))

    def reset(self, mask=None):
        self.level[self.chosen(mask)] = 0

    def act(self, observation):
        rows = self.rows(observation)
        self.level = self.level / 2 + (rows[:, :, None] * self.weights).sum(axis=1)
        return self.encoding.actions.from_outputs(self.level)


def plain_return(env, policy, seed):
    """One episode by the loop in Gymnasium's manual."""
    observation, _ = env.reset(seed=int(seed))
    policy.reset()
    total, ended = 0.0, False
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
        total, ended = total + float(reward), terminated or truncated
    return total


def plain_returns(make, encoding, genomes, seeds):
    """A new env for every trial."""
    policies = map(encoding.build, genomes)
    return np.array([[plain_return(make(), p, seed) for seed in seeds] for p in policies])
