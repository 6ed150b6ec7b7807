"""The grid GA of section 4.2, compiled and interpreted."""

import dataclasses
import itertools
import json
import types

import gymnasium as gym
import numpy as np
import pytest
from plain import gasnet as plain
from scipy import stats

import animatgym as ag
from animatgym.controllers import GasNet
from animatgym.evolve import GridGA, PaperGridGA, run_trials
from animatgym.evolve.grid import choose
from animatgym.lanes.random import stream


@pytest.mark.parametrize("n", [1, 2, 16, 33])
def test_the_gantrys_fitness_is_equation_6(n, rng):
    for returns in (rng.uniform(-1, 1, n), rng.integers(2, size=n).astype(float), np.ones(n)):
        assert ag.get_task("gantry").fitness(returns, 14) == pytest.approx(plain.fitness(returns))


def test_evaluate_is_equation_6_of_16_trials(rng):
    task = ag.get_task("gantry")
    encoding = task.encoding()
    genomes = [encoding.sample(rng) for _ in range(20)]
    returns = run_trials(task, encoding, genomes, task.seeds(5)).returns
    assert returns.shape == (20, 16) and returns.std() > 0
    expected = list(map(plain.fitness, returns))
    assert ag.evaluate(task, encoding, genomes, seed=5) == pytest.approx(expected)


@pytest.mark.parametrize("best_likeliest", [True, False])
@pytest.mark.parametrize("values", [1, 3, 10**6])
@pytest.mark.parametrize("pool", [0, 45, 99])
def test_selection_is_by_rank_in_a_3_by_3_block_of_a_torus(pool, values, best_likeliest, rng):
    fitness, state = rng.integers(values, size=101).astype(float), stream(rng)
    rows, columns = np.divmod(np.arange(100), 10)
    near = ((rows - pool // 10 + 1) % 10 < 3) & ((columns - pool % 10 + 1) % 10 < 3)
    weights = stats.rankdata(fitness[:100][near] * (1 if best_likeliest else -1))
    draws = [choose(fitness, state, pool, best_likeliest) for _ in range(4500)]
    counts = np.bincount(draws, minlength=100)
    assert counts[~near].sum() == 0
    assert stats.chisquare(counts[near], 100 * weights).pvalue > 1e-4


class Count(ag.Encoding):
    """A genome is (its own serial number, its parent's), and `Serial` pays the first."""

    def __init__(self, env):
        super().__init__(env)
        self.made = []

    def sample(self, rng):
        return self.mutate([-1], rng)

    def mutate(self, genome, rng):
        self.made.append(np.array([len(self.made), genome[0]]))
        return self.made[-1]

    def build(self, genome):
        return types.SimpleNamespace(reset=lambda: None, act=lambda observation: genome[0])


class Serial(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(10**4)

    def __init__(self, seeds, solves):
        self.seeds, self.solves = seeds, solves

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        return 0, {}

    def step(self, action):
        return 0, float(action), True, False, {"is_success": self.solves(action, self.seeds[-1])}


def test_each_child_meets_fresh_trials_once_and_success_needs_a_streak():
    def solves(serial, seed):  # in generation 3, only one trial of each child does
        return seed % 2 == 0 if serial // 100 == 3 else serial % 100 == 7

    seeds = []
    task = ag.Task(lambda: Serial(seeds, solves), trials=2, streak=4)
    encoding = Count(task.example)
    method = PaperGridGA(task, encoding)
    for number, record in enumerate(itertools.islice(method, 8)):
        serials = [genome[0] for genome in method.population]
        assert (record.generation, record.evaluations) == (number, 100 * number + 100)
        assert record.best_fitness == record.best[0] == record.evaluations - 1
        assert record.mean_fitness == np.mean(serials) and len(set(serials)) == 100
        assert record.solved == (number == 7)
    assert (
        len(seeds) == len(set(seeds)) == 1600 and max(seeds) < ag.get_task("gantry").validation_seed
    )
    assert not any(seed % 4 for seed in seeds[::2])
    # The young are the fittest here, so parents are young and the old are replaced.
    ages = [serial - parent for serial, parent in encoding.made[300:]]
    assert np.mean(ages) < 60 and min(serials) > 300


def start(compiled, seed=0):
    task = ag.get_task("gantry")
    if not compiled:
        task = dataclasses.replace(task, fitness=lambda returns, nodes: plain.fitness(returns))
    return GridGA(task, task.encoding(), seed=seed)


def records(method, count):
    return [r._replace(best=r.best.tolist()) for r in itertools.islice(method, count)]


def test_compiled_and_interpreted_score_the_first_generation_alike():
    (compiled,), (interpreted,) = records(start(True), 1), records(start(False), 1)
    assert compiled[:4] == pytest.approx(interpreted[:4]) and compiled.best == interpreted.best


@pytest.mark.parametrize("compiled", [True, False])
def test_a_restored_run_continues_as_an_unbroken_one(compiled):
    expected = records(start(compiled), 5)
    assert records(start(compiled, seed=1), 1) != expected[:1]
    first, second = start(compiled), start(compiled)
    assert records(first, 3) == expected[:3]
    second.restore(json.loads(json.dumps(first.state(), allow_nan=False)))
    assert records(second, 2) == expected[3:]


def test_evolution_improves_on_unseen_trials_and_never_changes_a_record():
    method = start(True)
    first = next(method)
    kept = first.best.copy()
    *_, last = itertools.islice(method, 150)
    before, after = (ag.score("gantry", method.encoding.build(r.best)) for r in (first, last))
    assert after.mean_return > before.mean_return and last.mean_fitness > first.mean_fitness + 0.1
    assert (first.best == kept).all() and len({len(genome) for genome in method.population}) > 1


def test_a_users_mutation_is_not_skipped():
    class Frozen(GasNet):
        def mutate(self, genome, rng):
            return genome

    encoding = Frozen(ag.get_task("gantry").example)
    method = GridGA("gantry", encoding)
    founders = {genome.tobytes() for genome in method.population}
    records(method, 2)
    assert {genome.tobytes() for genome in method.population} < founders


def test_bad_arguments_are_named(rng):
    encoding = ag.get_task("gantry").encoding()
    with pytest.raises(ValueError, match="100 genomes"):
        GridGA("gantry", encoding, population=[encoding.sample(rng)])
    with pytest.raises(ValueError, match="seed"):
        GridGA("gantry", encoding, seed=-1)
    with pytest.raises(ValueError, match="observation space"):
        GridGA("gantry-retina", encoding)
    with pytest.raises(ValueError, match="state"):
        GridGA("gantry", encoding).restore({"genomes": [], "fitness": []})
