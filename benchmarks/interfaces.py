"""`step`, `reset`, the vector envs, `act` and `rollout` on one core, each beside its peer."""

import functools
import itertools

import gymnasium as gym
import numpy as np

import animatgym as ag
from animatgym.envs import ENVS
from animatgym.episodes import step_by_step
from benchmarks.common import Row, seconds, table

PEER, IMAGES = "CartPole-v1", "animatgym/Gantry-v0"


def short(id):
    return id.removeprefix("animatgym/")


def random_actions(env, count):
    env.action_space.seed(0)
    return [env.action_space.sample() for _ in range(count)]


def repeated(job, count):
    def run():
        for _ in range(count):
            job()

    return run


def single_envs(count=2000):
    """Through `gym.make`, with random actions. The steps include the resets that they lead to."""
    ids = [PEER, *ENVS]

    def steps(env, actions):
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    envs = [gym.make(id) for id in ids]
    jobs = {
        "reset(seed=...)": [repeated(functools.partial(e.reset, seed=0), count) for e in envs],
        "reset()": [repeated(env.reset, count) for env in envs],
        "step": [functools.partial(steps, env, random_actions(env, count)) for env in envs],
    }
    for what, each in jobs.items():
        peer, *ours = (count / time for time in seconds(*each, rounds=15))
        for id, rate in zip(ENVS, ours, strict=True):
            target = 1 if what == "step" else None
            yield Row(f"{short(id)} {what}", rate, "calls/s", PEER, peer, target)


def vector_envs(size):
    """Through `gym.make_vec`, with random actions."""

    def job(id):
        envs = gym.make_vec(id, size)
        envs.reset(seed=0)
        # 210 steps include every env's autoresets. Beside drawing images, those cost little.
        count = 210 if id != IMAGES or size < 1024 else 4
        actions = itertools.cycle(random_actions(envs, 16))
        return repeated(lambda: envs.step(next(actions)), count), count * size

    jobs, work = zip(*map(job, [PEER, *ENVS]), strict=True)
    times = seconds(*jobs, rounds=9 if size <= 1024 else 2)
    peer, *ours = (steps / time for steps, time in zip(work, times, strict=True))
    for id, rate in zip(ENVS, ours, strict=True):
        what = f"{short(id)} x {size:,}"
        if id == IMAGES:
            yield Row(what, rate, "images/s", target=300_000 if size == 1024 else None)
        else:
            target = 1 if size == 1024 else None
            yield Row(what, rate, "steps/s", f"{PEER}'s native vector env", peer, target)


class PlainNetwork:
    """A recurrent tanh network in float32 NumPy, with no checks on its input."""

    def __init__(self, inputs, nodes, outputs, batch):
        rng = np.random.default_rng(0)
        self.sensors, self.weights, self.bias = (
            rng.normal(size=shape).astype("f4")
            for shape in ((inputs, nodes), (nodes, nodes), nodes)
        )
        self.state, self.outputs = np.zeros((*batch, nodes), "f4"), outputs

    def act(self, observation):
        self.state = np.tanh(observation @ self.sensors + self.state @ self.weights + self.bias)
        return self.state[..., : self.outputs]


class PlainCiTRuS:
    """A CiTRuS policy in float32 NumPy. One matrix product does nearly all the work."""

    def __init__(self, policy, batch):
        n, inputs = policy.nodes, policy.encoding.observations.size
        names = ["1", *(f"z{i}" for i in range(n)), *(f"x{k}" for k in range(inputs))]
        weights = np.zeros((2 * n, len(names), len(names)), "f4")
        for first, second, target, term, weight in policy.links:
            weights[target + n * (term == "Ig"), names.index(first), names.index(second)] += weight
        self.weights = weights.reshape(-1, len(names))
        self.p = {name: x.astype("f4")[:, None] for name, x in policy.node_parameters.items()}
        self.dt = policy.encoding.options["dt"]
        self.scaling = policy.encoding.observations.scaling[:, None]
        self.y = np.zeros((n, batch), "f4")
        self.sources = np.ones((len(names), batch), "f4")

    def act(self, observation):
        p, n, sources = self.p, len(self.y), self.sources
        sources[1 : 1 + n] = p["a"] * logistic(self.y + p["c"]) + p["b"]
        sources[1 + n :] = observation.T * self.scaling["scale"] + self.scaling["offset"]
        halfway = (self.weights @ sources).reshape(2 * n, *sources.shape)
        drive, gate = np.split(np.einsum("ijb,jb->ib", halfway, sources), 2)
        g = p["ag"] * logistic(gate + p["cg"]) + p["bg"]
        self.y -= np.expm1(g * -self.dt) * (drive - self.y)
        return (2 * logistic(self.y[:2] + p["c"][:2]) - 1).T


def logistic(x):
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def policies():
    task = ag.get_task("gantry-retina")
    for name in ("gasnet", "citrus", "variable-citrus", "ctrnn"):
        encoding = task.encoding(name)
        yield name, encoding.build(encoding.sample(np.random.default_rng(0)))


def acting(size, count=500):
    """Random networks for GantryRetina, beside NumPy with as many inputs and nodes."""
    batch = (size,) if size > 1 else ()
    observation = np.random.default_rng(0).random((*batch, 32), "f4")
    for name, policy in policies():
        plain = PlainNetwork(32, policy.nodes, 2, batch)
        jobs = (repeated(functools.partial(p.act, observation), count) for p in (policy, plain))
        ours, peer = (count * size / time for time in seconds(*jobs, rounds=9))
        what = f"{name} act x {size:,} ({policy.nodes} nodes)"
        yield Row(what, ours, "actions/s", "a NumPy tanh network", peer)


def acting_as_citrus(size=1024, count=100):
    """CiTRuS has a weight for each pair of sources: 38 times as many as the tanh network."""
    observation = np.random.default_rng(0).random((size, 32), "f4")
    policy = dict(policies())["citrus"]
    plain = PlainCiTRuS(policy, size)
    for _ in range(3):
        assert np.allclose(policy.act(observation), plain.act(observation), atol=1e-3)
    jobs = (repeated(functools.partial(p.act, observation), count) for p in (policy, plain))
    ours, peer = (count * size / time for time in seconds(*jobs, rounds=9))
    what = f"citrus act x {size:,} ({policy.nodes} nodes)"
    yield Row(what, ours, "actions/s", "the same CiTRuS in NumPy", peer, 1)


def rollouts(count):
    """A random GasNet on the gantry. The ordinary loop is timed on at most 64 of the seeds."""
    env = gym.make(IMAGES)
    encoding = ag.controllers.GasNet(env)
    policy, few = encoding.build(encoding.sample(np.random.default_rng(0))), min(count, 64)
    fused, ordinary = seconds(
        lambda: ag.rollout(env, policy, range(count)),
        lambda: step_by_step(env, policy, range(few)),
    )
    what = f"rollout of {count:,} seed{'s' * (count > 1)}"
    yield Row(what, count / fused, "episodes/s", "the ordinary loop", few / ordinary, 2)


def measure():
    return [
        *single_envs(),
        *(row for size in (1, 16, 1024, 16_384) for row in vector_envs(size)),
        *(row for size in (1, 16, 1024) for row in acting(size)),
        *acting_as_citrus(),
        *(row for count in (1, 16, 1024) for row in rollouts(count)),
    ]


if __name__ == "__main__":
    print(table(measure()))
