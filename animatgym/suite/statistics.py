"""Rank statistics. A capped run is `inf`: slower than any success, and tied with other capped runs.

All the runs of a table share one cap, so this ranking loses nothing that is known about them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

ALPHA = 0.05


class Interval(NamedTuple):
    """An estimate and its 95% confidence interval."""

    value: float
    low: float
    high: float


def median(values: ArrayLike) -> Interval:
    """With the distribution-free interval between two order statistics, which needs six values."""
    ordered = np.sort(np.asarray(values, float))
    outside = int(stats.binom.ppf(ALPHA / 2, len(ordered), 0.5))
    padded = [-math.inf, *ordered, math.inf]
    return Interval(float(np.median(ordered)), float(padded[outside]), float(padded[-1 - outside]))


def proportion(successes: int, n: int) -> Interval:
    """With the Clopper-Pearson interval."""
    return Interval(successes / n, *stats.binomtest(successes, n).proportion_ci(1 - ALPHA))


def _ranks(groups: Sequence[ArrayLike]) -> list[np.ndarray] | None:
    """Finite stand-ins for the values, or None if all are equal."""
    arrays = [np.asarray(group, float) for group in groups]
    distinct, ranks = np.unique(np.concatenate(arrays), return_inverse=True)
    return np.split(ranks, np.cumsum([len(a) for a in arrays[:-1]])) if len(distinct) > 1 else None


def kruskal_wallis(groups: Sequence[ArrayLike]) -> tuple[float, float]:
    """H, corrected for ties, and its p."""
    ranks = _ranks(groups)
    h, p = stats.kruskal(*ranks) if ranks else (0, 1)
    return float(h), float(p)


def rank_sum(a: ArrayLike, b: ArrayLike) -> float:
    """The two-sided p of Wilcoxon's rank-sum test. scipy's `ranksums` would ignore ties."""
    ranks = _ranks([a, b])
    return float(stats.mannwhitneyu(*ranks).pvalue) if ranks else 1.0


def dunn_sidak(p: float, comparisons: int) -> float:
    """1 - (1 - p)^m, without losing a tiny p to rounding."""
    return 1.0 if p >= 1 else -math.expm1(comparisons * math.log1p(-p))


def pairwise(groups: Mapping[str, ArrayLike]) -> dict[tuple[str, str], float]:
    """The p of each pair, in both orders, corrected for the number of pairs."""
    adjusted = {}
    for a, b in itertools.combinations(groups, 2):
        p = dunn_sidak(rank_sum(groups[a], groups[b]), math.comb(len(groups), 2))
        adjusted[a, b] = adjusted[b, a] = p
    return adjusted


def chance_lower(a: ArrayLike, b: ArrayLike) -> Interval:
    """The chance that a value of `a` is below one of `b`, with ties halved; DeLong's interval.

    Either of two capped runs might have finished first. So such a pair counts as a loss for the
    interval's lower end, and as a win for its upper end.
    """
    x, y = np.asarray(a, float)[:, None], np.asarray(b, float)[None, :]
    wins, unknown = (x < y) + (x == y) / 2, np.isinf(x) & np.isinf(y)
    if min(wins.shape) < 2:
        return Interval(float(wins.mean()), 0.0, 1.0)

    def end(sign: int) -> float:
        pairs = wins + sign * unknown / 2
        variance = sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1))
        reach = stats.norm.isf(ALPHA / 2) * math.sqrt(variance)
        return float(np.clip(pairs.mean() + sign * reach, 0, 1))

    return Interval(float(wins.mean()), end(-1), end(1))
