"""`evaluate` where nothing can be fused, beside hand-written NumPy loops, on one core."""

import functools
import itertools
import time
import warnings

import envpool
import gymnasium as gym
import numpy as np
from gymnasium.wrappers.vector import TransformReward

import animatgym as ag
from animatgym.controllers import Population
from benchmarks.common import Row, seconds, table

RETINA = "animatgym/GantryRetina-v0"
#: By label: the id, the vector env, the usual number of trials, and the least ratio to NumPy.
VECTOR_ENVS = {
    "our retina under a vector wrapper": (
        RETINA,
        lambda n: TransformReward(gym.make_vec(RETINA, n), lambda rewards: 2 * rewards),
        16,
        2,
    ),
    "Gymnasium's CartPole": ("CartPole-v1", functools.partial(gym.make_vec, "CartPole-v1"), 4, 1),
    "EnvPool's Pendulum": (
        "Pendulum-v1",
        lambda n: envpool.make_gymnasium("Pendulum-v1", num_envs=n, num_threads=1),
        4,
        1,
    ),
}


class NumPyMLP:
    """Our MLP for a whole population: one float32 matrix product for each layer, with the scales
    folded into the weights."""

    def __init__(self, encoding, genomes, trials):
        self.shape, self.layers, first = (len(genomes), trials, -1), [], 0
        widths = [encoding.observations.size, *encoding.options["hidden"], encoding.actions.size]
        for inputs, units in itertools.pairwise(widths):
            genes = genomes[:, first : first + (inputs + 1) * units].reshape(-1, inputs + 1, units)
            genes = np.float32(genes * encoding.options["weight_range"] / np.sqrt(inputs + 1))
            scale = encoding.observations.scale[:, None] if first == 0 else 1
            self.layers.append((genes[:, 1:] * scale, genes[:, :1].repeat(trials, axis=1)))
            first += (inputs + 1) * units
        self.high = getattr(encoding.action_space, "high", [None])[0]

    def act(self, observations):
        x = observations.reshape(self.shape)
        for weights, biases in self.layers:
            if weights is not self.layers[0][0]:
                np.tanh(x, out=x)
            x = x @ weights
            x += biases
        x = x.reshape(len(observations), -1)
        if self.high is None:
            return (x[:, 1] > x[:, 0]).astype(int)  # CartPole has two choices
        np.minimum(np.maximum(x, -1, out=x), 1, out=x)
        return x if self.high == 1 else x * self.high


def by_hand(envs, network, seed):
    observations, _ = envs.reset(seed=seed)
    returns, running = np.zeros(envs.num_envs), np.ones(envs.num_envs, bool)
    while True:
        observations, rewards, terminated, truncated, _ = envs.step(network.act(observations))
        returns += rewards * running
        running &= ~(terminated | truncated)
        if not running.any():
            return returns


class Timed(gym.vector.VectorWrapper):
    inside = 0.0

    def step(self, actions):
        start = time.perf_counter()
        result = self.env.step(actions)
        Timed.inside += time.perf_counter() - start
        return result


def share_outside(job):
    """The per cent of a job's time that is not `Timed.inside`, in its quickest run."""
    runs = []
    for _ in range(7):
        Timed.inside, start = 0.0, time.perf_counter()
        job()
        runs.append((time.perf_counter() - start, Timed.inside))
    whole, inside = min(runs)
    return 100 * (1 - inside / whole)


def on_vector_env(label, copies, trials):
    id, make, usual, target = VECTOR_ENVS[label]
    task = ag.Task(id, vector_env=make, trials=trials)
    encoding, envs = task.encoding("mlp"), make(copies)
    genomes = np.random.default_rng(0).uniform(-1, 1, (copies // trials, encoding.size))
    seed = {RETINA: np.tile(task.seeds(0), len(genomes)), "CartPole-v1": 0}.get(id)

    def ours(task=task):
        return ag.evaluate(task, encoding, genomes)

    def theirs():
        return by_hand(envs, NumPyMLP(encoding, genomes, trials), seed).reshape(-1, trials).mean(1)

    if seed is not None:  # EnvPool's `reset` takes none
        assert np.median(abs(ours() - theirs())) < 0.02
    what = f"{label}, {len(genomes):,} MLPs x {trials}"
    rates = [len(genomes) / time for time in seconds(ours, theirs, rounds=9)]
    yield Row(what, rates[0], "evaluations/s", "NumPy", rates[1], target if trials == usual else 1)
    timed = ag.Task(id, vector_env=lambda n: Timed(make(n)), trials=trials)
    share = share_outside(lambda: ours(timed))
    yield Row(
        "the same, outside the env's `step`", share, "%", target=25 if trials == usual else None
    )


class Elman(ag.Encoding):
    """A user's recurrent network in NumPy."""

    nodes = 8

    def sample(self, rng):
        return np.float32(rng.normal(0, 0.5, (self.observations.size + self.nodes, self.nodes)))

    def mutate(self, genome, rng):
        return genome + self.sample(rng) / 5

    def build(self, genome):
        return ElmanRows(self, [genome])

    def build_many(self, genomes):
        return ElmanRows(self, genomes)


class ElmanRows(Population):
    def __init__(self, encoding, genomes):
        super().__init__(encoding, genomes)
        self.weights = np.array(genomes)
        self.state = np.zeros((len(genomes), encoding.nodes), "f4")

    def reset(self, mask=None):
        self.state[self.chosen(mask)] = 0

    def act(self, observations):
        sources = np.concatenate([observations, self.state], axis=1)
        self.state = np.tanh((sources[:, None] @ self.weights)[:, 0])
        return self.state[:, :2]


def users_encoding(copies):
    task, envs, rng = ag.Task(RETINA), gym.make_vec(RETINA, copies), np.random.default_rng(0)
    encoding = Elman(envs)
    genomes = [encoding.sample(rng) for _ in range(copies // 16)]

    def ours():
        return ag.evaluate(task, encoding, genomes)

    def theirs():
        network = encoding.build_many([genome for genome in genomes for _ in range(16)])
        return by_hand(envs, network, np.tile(task.seeds(0), len(genomes))).reshape(-1, 16).mean(1)

    assert np.allclose(ours(), theirs())
    rates = [len(genomes) / time for time in seconds(ours, theirs, rounds=9)]
    what = f"a NumPy encoding with `build_many` on our retina, {len(genomes)} x 16"
    return Row(what, rates[0], "evaluations/s", "its own loop", rates[1], 0.9)


def on_python_env(id, copies):
    """The same actions, replayed in one env with no policy, take the time that is the env's."""
    task, rng = ag.Task(id, trials=4), np.random.default_rng(0)
    encoding, env, episodes = task.encoding("mlp"), task.make(), []
    genomes = [encoding.sample(rng) for _ in range(copies // 4)]
    for policy in map(encoding.build, genomes):
        for seed in task.seeds(0).tolist():
            actions = []
            ag.rollout(
                env, lambda seen, p=policy, a=actions: a.append(p.act(seen)) or a[-1], [seed]
            )
            episodes.append((seed, actions))

    def replay():
        for seed, actions in episodes:
            env.reset(seed=seed)
            for action in actions:
                env.step(action)

    whole, inside = seconds(
        lambda: ag.evaluate(task, encoding, genomes, workers=1), replay, rounds=3
    )
    steps = np.mean([len(actions) for _, actions in episodes])
    what = f"{id} in Python, {len(genomes)} MLPs x 4 of {steps:.0f} steps: outside the env"
    return Row(what, 100 * (1 - inside / whole), "%", target=15)


def measure():
    rows = []
    for copies in (64, 1024):
        for label, (_, _, usual, _) in VECTOR_ENVS.items():
            rows += [*on_vector_env(label, copies, usual), *on_vector_env(label, copies, 1)]
        rows.append(users_encoding(copies))
        rows += [on_python_env(id, copies) for id in ("Pendulum-v1", "CartPole-v1")]
    return rows


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*precision lowered")
    print(table(measure()))
