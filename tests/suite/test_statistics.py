import itertools
import math

import numpy as np
import pytest
from scipy import stats

from animatgym.suite import statistics

INF = math.inf


def test_kruskal_wallis_on_mucociliary_efficiency():
    """Hollander and Wolfe's example, which R's kruskal.test also uses."""
    groups = [2.9, 3.0, 2.5, 2.6, 3.2], [3.8, 2.7, 4.0, 2.4], [2.8, 3.4, 3.7, 2.2, 2.0]
    assert statistics.kruskal_wallis(groups) == pytest.approx((0.77143, 0.68), abs=5e-5)


def test_rank_sum_on_membrane_permeability():
    """Hollander and Wolfe's example: U = 35 of 50, and the exact one-sided p is 0.1272."""
    term = [0.80, 0.83, 1.89, 1.04, 1.45, 1.38, 1.91, 1.64, 0.73, 1.46]
    early = [1.15, 0.88, 0.90, 0.74, 1.21]
    assert statistics.rank_sum(term, early) == pytest.approx(2 * 0.1272, abs=1e-4)
    assert statistics.chance_lower(early, term).value == 35 / 50


def test_capped_runs_are_tied_behind_every_success():
    a, b = [1, 2, 3, 4, 5, 6, 7, 8, INF, INF], [9, 10, *[INF] * 8]
    # U = 8 * 10 + 2 * 8 / 2, and the one tie, of 10 values, takes from its variance.
    z = (88 - 50 - 0.5) / math.sqrt(100 / 12 * (21 - (10**3 - 10) / (20 * 19)))
    assert statistics.rank_sum(a, b) == pytest.approx(math.erfc(z / math.sqrt(2)))
    assert statistics.rank_sum([INF] * 9, [INF] * 9) == 1
    assert statistics.kruskal_wallis([[INF] * 3] * 3) == (0, 1)


def test_dunn_sidak():
    assert statistics.dunn_sidak(0.0051162, 10) == pytest.approx(0.05, abs=1e-6)
    assert statistics.dunn_sidak(1e-20, 28) == pytest.approx(28e-20, rel=1e-9, abs=0)
    assert statistics.dunn_sidak(1, 28) == 1
    groups = {"a": [1, 2, 3, 4], "b": [5, 6, 7, 8], "c": [0, 9, 4.5, 10]}
    corrected = statistics.pairwise(groups)
    assert set(corrected) == set(itertools.permutations(groups, 2))
    assert corrected["b", "a"] == pytest.approx(1 - (1 - 2 / math.comb(8, 4)) ** 3)


@pytest.mark.parametrize(("n", "ranks"), [(6, (1, 6)), (10, (2, 9)), (20, (6, 15)), (40, (14, 27))])
def test_the_medians_interval_has_the_tabulated_ranks(n, ranks):
    values = np.arange(n, 0, -1)
    assert statistics.median(values) == ((n + 1) / 2, *ranks)
    assert stats.quantile_test(values).confidence_interval() == ranks


def test_a_censored_median():
    assert statistics.median([1, 2, 3, 4, 5, 6, *[INF] * 4]) == (5.5, 2, INF)
    assert statistics.median([1, 2, 3, 4, 5, *[INF] * 5]) == (INF, 2, INF)
    assert statistics.median([1, 2, 3, 4, 5]) == (3, -INF, INF)


def test_no_success_in_forty():
    assert statistics.proportion(0, 40) == pytest.approx((0, 0, 1 - 0.025 ** (1 / 40)))


def test_the_interval_of_a_chance_covers_the_truth():
    rng, truth = np.random.default_rng(0), stats.norm.cdf(0.5 / math.sqrt(2))
    found = [
        statistics.chance_lower(rng.normal(0, 1, 20), rng.normal(0.5, 1, 60)) for _ in range(600)
    ]
    assert 0.91 < np.mean([low < truth < high for _, low, high in found]) < 0.97
    assert statistics.chance_lower([INF] * 40, [INF] * 40) == (0.5, 0, 1)
