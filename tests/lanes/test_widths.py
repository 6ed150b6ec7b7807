"""The same kernels at 1, 16 and 32 lanes."""

import gymnasium as gym
import numba
import numpy as np
import pytest

import animatgym as ag
from animatgym import lanes
from animatgym.controllers import CTRNN
from animatgym.controllers.store import shipped
from animatgym.evolve import run_trials
from animatgym.lanes import WIDTHS, aligned, at_width, compiled, kernel, rows
from animatgym.lanes.fingerprint import fingerprint


@pytest.mark.parametrize("name", [name for name in shipped() if not name.endswith("bib")])
def test_a_shipped_policy_gives_the_same_bits_at_every_width(name):
    policy = ag.load(name)
    arguments = policy.task, policy.encoding, [policy.genome], range(37)
    usual = run_trials(*arguments, measures=["step"])
    for width in WIDTHS:
        for a, b in zip(usual, run_trials(*arguments, measures=["step"], width=width), strict=True):
            assert (a is None and b is None) or a.tobytes() == b.tobytes()


@pytest.mark.parametrize("width", [1, 32])
def test_every_entry_takes_a_width(width, rng):
    policy = ag.load("delayed-response-ctrnn")
    task = ag.get_task(policy.task)
    genomes = [policy.encoding.sample(rng) for _ in range(50)]
    fitness = ag.evaluate(task, policy.encoding, genomes, workers=2, width=width)
    assert (fitness == ag.evaluate(task, policy.encoding, genomes)).all()
    returns = ag.rollout(task.make(), policy, range(40), width=width)
    assert (returns == ag.rollout(task.make(), policy, range(40))).all()
    assert ag.score(task, policy, 40, width=width) == ag.score(task, policy, 40)


def test_a_width_that_is_unknown_or_would_be_ignored_is_refused(rng):
    policy = ag.load("delayed-response-ctrnn")
    for width in (0, 8, 64, True, "16"):
        with pytest.raises(ValueError, match="width"):
            ag.score(policy.task, policy, width=width)
    env = gym.make("CartPole-v1")
    encoding = CTRNN(env)
    genome = encoding.sample(rng)
    with pytest.raises(ValueError, match="is for the fused rollout"):
        ag.rollout(env, encoding.build(genome), [0], width=32)
    with pytest.raises(ValueError, match="is for the fused rollout"):
        ag.evaluate("CartPole-v1", encoding, [genome], width=1)


@numba.njit
def ones():
    return lanes.cast(1, np.float32)


@kernel
def numbers():
    return lanes.lane_numbers()


PARTS = (numbers,)


@kernel
def fill(memory):
    rows(memory)[0] = (ones() + PARTS[0]()) ** 2 % 1000


@pytest.mark.filterwarnings("ignore:First-class function")
@pytest.mark.parametrize("width", WIDTHS)
def test_a_width_reaches_through_modules_tuples_and_numbas_functions(width):
    memory = aligned(2, width=width)
    at_width(fill, width)(memory)
    assert memory.tolist() == [[(1 + j) ** 2 % 1000 for j in range(width)], [0] * width]


def test_the_cache_tells_widths_apart():
    entries = [compiled(at_width(fill, width).py_func) for width in WIDTHS]
    assert len({fingerprint(entry).digest for entry in entries}) == len(WIDTHS)
