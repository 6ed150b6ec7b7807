"""The three mutation operators of section 4.2."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from animatgym.controllers import GasNet

ENV = gym.make("animatgym/Gantry-v0")
WITH_OPTIONS = [8, 12, 13, 14, 17]
FIXED_SIZE = {"add_rate": 0, "delete_rate": 0}


def brood(encoding, parent, rng, count):
    return encoding.offspring([parent] * count, rng, np.ones(count))


def step_chances(start, width):
    """The chance of each of 0..99 after a rounded Gaussian step, reflected at 0 and 99."""
    chances = np.zeros(100)
    for step in range(-99, 100):
        end = abs(start + step)
        chances[min(end, 198 - end)] += np.ptp(stats.norm.cdf([step - 0.5, step + 0.5], 0, width))
    return chances


@pytest.mark.parametrize(("start", "width"), [(50, 3), (1, 3), (95, 10)])
def test_a_tenth_of_genes_take_a_step_and_a_fifth_of_those_with_options_jump(start, width, rng):
    encoding = GasNet(ENV, mutation_width=width, **FIXED_SIZE)
    children = np.array(brood(encoding, np.full((14, 19), start), rng, 4000))
    for gene in range(19):
        jumps = 0.2 if gene in WITH_OPTIONS else 0
        expected = 0.1 * ((1 - jumps) * step_chances(start, width) + jumps / 100)
        expected[start] += 0.9
        found = np.bincount(children[..., gene].ravel(), minlength=100) / children[..., 0].size
        assert abs(np.cumsum(found - expected)).max() < 0.004, gene
    changed = children != start
    assert stats.chisquare(changed.sum(axis=(0, 2))).pvalue > 1e-3  # every node alike
    counts = changed.sum(axis=(1, 2))  # binomial, if genes mutate independently
    assert counts.var() == pytest.approx(counts.mean() * (1 - changed.mean()), rel=0.1)


def test_a_node_is_added_and_deleted_in_four_percent_each(rng):
    encoding = GasNet(ENV, mutation_rate=0)
    parent = encoding.sample(rng)
    rows = {tuple(row): i for i, row in enumerate(parent.tolist())}
    deleted, added = [], []
    for child in brood(encoding, parent, rng, 20_000):
        kept = [rows.get(tuple(row)) for row in child.tolist()]
        if kept[-1] is None:
            added.append(child[-1])
            kept.pop()
        assert kept == sorted(kept) and len(kept) >= 13
        deleted += set(range(14)) - set(kept)
    assert len(added) == pytest.approx(800, abs=90) and len(deleted) == pytest.approx(800, abs=90)
    assert min(deleted) == 4  # never a motor
    assert stats.chisquare(np.bincount(deleted)[4:]).pvalue > 1e-3
    assert stats.chisquare(np.bincount(np.ravel(added), minlength=100)).pvalue > 1e-3


def test_nonspatial_links_stay_with_their_nodes(rng):
    encoding = GasNet(ENV, variant="nonspatial", mutation_rate=0, add_rate=1, delete_rate=1)
    parent = encoding.sample(rng)
    parent[:, 0] = range(14)
    before = encoding.build(parent).parameters
    for child in brood(encoding, parent, rng, 20):
        kept, after = child[:-1, 0], encoding.build(child).parameters
        for name in ("weights", "spread"):
            assert (after[name][:-1, :-1] == before[name][np.ix_(kept, kept)]).all()


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({"add_rate": 1, "delete_rate": 0, "max_nodes": 20}, 20),
        ({"add_rate": 0, "delete_rate": 1}, 4),
        ({"wiring": "full", "nodes": 5}, 5),
        ({"add_rate": 1, "delete_rate": 0, "max_nodes": 20, "variant": "nonspatial"}, 20),
        ({"mutation_rate": 1, "mutation_width": 1000, "nodes": 7, **FIXED_SIZE}, 7),
    ],
)
def test_lineages_stay_valid_and_parents_unchanged(options, sizes, rng):
    encoding = GasNet(ENV, **options)
    genome = encoding.sample(rng)
    for _ in range(30):
        parent, original = genome, genome.copy()
        genome = encoding.mutate(parent, rng)
        assert (parent == original).all()
    assert encoding.build(genome).nodes == sizes


def test_a_new_genome_has_14_nodes_of_uniform_genes(rng):
    genomes = np.array([GasNet(ENV).sample(rng) for _ in range(50)])
    assert genomes.shape == (50, 14, 19)
    assert stats.chisquare(np.bincount(genomes.ravel(), minlength=100)).pvalue > 1e-3
