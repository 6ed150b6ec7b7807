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


class NumPyNetwork:
    """A whole population at once in float32, with the scales folded into the weights."""

    def __init__(self, encoding, genomes, trials):
        self.shape = len(genomes), trials, -1
        self.high = getattr(encoding.action_space, "high", [None])[0]

    def action(self, outputs):
        outputs = outputs.reshape(-1, outputs.shape[-1])
        if self.high is None:
            return (outputs[:, 1] > outputs[:, 0]).astype(int)  # CartPole has two choices
        return outputs if self.high == 1 else outputs * self.high


class NumPyMLP(NumPyNetwork):
    def __init__(self, encoding, genomes, trials):
        super().__init__(encoding, genomes, trials)
        self.layers, first = [], 0
        widths = [encoding.observations.size, *encoding.options["hidden"], encoding.actions.size]
        for inputs, units in itertools.pairwise(widths):
            genes = genomes[:, first : first + (inputs + 1) * units].reshape(-1, inputs + 1, units)
            genes = np.float32(genes * encoding.options["weight_range"] / np.sqrt(inputs + 1))
            scale = encoding.observations.scale[:, None] if first == 0 else 1
            self.layers.append((genes[:, 1:] * scale, genes[:, :1].repeat(trials, axis=1)))
            first += (inputs + 1) * units

    def act(self, observations):
        (first, hidden_biases), (second, biases) = self.layers
        x = observations.reshape(self.shape) @ first
        x += hidden_biases
        x = np.tanh(x, out=x) @ second
        x += biases
        if self.high is not None:
            np.minimum(np.maximum(x, -1, out=x), 1, out=x)
        return self.action(x)


class NumPyCTRNN(NumPyNetwork):
    """With u = (y + c) / 2, the logistic of y + c is (tanh u + 1) / 2, and an output is tanh u."""

    def __init__(self, encoding, genomes, trials):
        super().__init__(encoding, genomes, trials)
        n, options, self.outputs = encoding.nodes, encoding.options, encoding.actions.size
        c = genomes[:, None, 0 : 2 * n : 2] * options["bias_range"]
        tau = options["max_tau"] ** ((genomes[:, None, 1 : 2 * n : 2] + 1) / 2)
        share = 1 - np.exp(-options["dt"] / tau)
        w = genomes[:, 2 * n :].reshape(len(genomes), -1, n) * options["weight_range"] * share / 2
        self.recurrent = np.float32(w[:, :n] / 2)
        self.sensory = np.float32(w[:, n:] * encoding.observations.scale[:, None])
        bias = share * c / 2 + w[:, :n].sum(axis=1, keepdims=True) / 2
        self.bias, self.keep, self.u = (
            np.float32(x).repeat(trials, axis=1) for x in (bias, 1 - share, c / 2)
        )
        self.z = np.tanh(self.u)

    def act(self, observations):
        self.u *= self.keep
        self.u += self.bias
        self.u += observations.reshape(self.shape) @ self.sensory
        self.u += self.z @ self.recurrent
        self.z = np.tanh(self.u)
        return self.action(self.z[..., : self.outputs])


PEERS = {"mlp": NumPyMLP, "ctrnn": NumPyCTRNN}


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


def on_vector_env(label, name, copies, trials):
    id, make, usual, target = VECTOR_ENVS[label]
    task = ag.Task(id, vector_env=make, trials=trials)
    encoding, envs = task.encoding(name), make(copies)
    genomes = np.random.default_rng(0).uniform(-1, 1, (copies // trials, encoding.size))
    seed = {RETINA: np.tile(task.seeds(0), len(genomes)), "CartPole-v1": 0}.get(id)

    def ours(task=task):
        return ag.evaluate(task, encoding, genomes)

    def theirs():
        return (
            by_hand(envs, PEERS[name](encoding, genomes, trials), seed).reshape(-1, trials).mean(1)
        )

    if seed is not None:  # EnvPool's `reset` takes none
        assert np.median(abs(ours() - theirs())) < 0.02
    what = f"{label}, {len(genomes):,} {name.upper()}s x {trials}"
    rates = [len(genomes) / time for time in seconds(ours, theirs, rounds=9)]
    yield Row(what, rates[0], "evaluations/s", "NumPy", rates[1], target if trials == usual else 1)
    timed = ag.Task(id, vector_env=lambda n: Timed(make(n)), trials=trials)
    share = share_outside(lambda: ours(timed))
    if id == RETINA and trials == usual:
        bound = rates[0] / (1 - share / 100)
        yield Row("the same, if only the env took time", bound, "evaluations/s", "NumPy", rates[1])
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
            for name, trials in (("ctrnn", usual), ("mlp", usual), ("mlp", 1)):
                rows += on_vector_env(label, name, copies, trials)
        rows.append(users_encoding(copies))
        rows += [on_python_env(id, copies) for id in ("Pendulum-v1", "CartPole-v1")]
    return rows


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*precision lowered")
    print(table(measure()))
