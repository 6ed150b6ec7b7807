"""The grid GA of section 4.2, compiled and interpreted."""

import dataclasses
import itertools
import json

import numpy as np
import pytest
from plain import gasnet as plain
from scipy import stats

import animatgym as ag
from animatgym.evolve import GridGA, run_trials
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
