"""Fixed cases to try a variant's parts on: to check them, and to notice that one was edited.

Policy files hold `summary`, so the cases must never change. Hence the frozen RandomState.
"""

from __future__ import annotations

import functools
import itertools

import numpy as np

from animatgym.controllers.gasnet import derived, tabulate
from animatgym.controllers.gasnet.equations import Changes
from animatgym.controllers.gasnet.genes import GAINS
from animatgym.controllers.gasnet.layout import EFFECTS, UNIT
from animatgym.controllers.gasnet.parts import Cloud
from animatgym.controllers.gasnet.variants import Variant
from animatgym.summaries import weighed

COUNT = 1000
#: The columns of the cases that `tabulate.outputs` takes.
COLUMNS = ("total", *(f"gas.{name}" for name in Changes._fields), "previous")


def distances(cloud: Cloud) -> np.ndarray:
    """In radii. No two nodes are 20 of the smallest radii apart."""
    return np.linspace(0, min(cloud.reach, 20), COUNT, endpoint=False)


def moments(variant: Variant) -> np.ndarray:
    """Three rows: a time course T, whether the node emits, and its rate."""
    rates = [variant.course.rate] if variant.course.rate else 1 / np.arange(1, 12)
    return np.array([*itertools.product(np.linspace(0, 1, 21), (0, 1), rates)]).T


def units(variant: Variant) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, and a row of COLUMNS for each. Values range from 0 to what a large network gives."""
    rng = np.random.RandomState(0)
    records = np.zeros(COUNT, UNIT)
    expressed = tabulate.expressed(variant.genes, *nodes(variant))
    for name in ("gain", "bias", "a0", "b0"):
        records[name] = expressed[name]
    records["share"] = 1 / rng.randint(1, 10, COUNT)
    shape = COUNT, len(COLUMNS)
    cases = rng.uniform(-1, 1, shape) * rng.choice([0, 0.3, 1, 5, 50], shape)
    cases[:, -1] = rng.uniform(-1, 1, COUNT)
    for column, name in enumerate(Changes._fields, 1):
        signs = {np.sign(gas.effect) for gas in variant.gases if gas.changes == name}
        follows_gain = any(gas.per_gain for gas in variant.gases if gas.changes == name)
        if not signs:
            cases[:, column] = 0
        elif len(signs) == 1 and not follows_gain and not _genes_set_effects(variant):
            cases[:, column] = signs.pop() * abs(cases[:, column])  # no concentration is negative
    return records, cases


def nodes(variant: Variant) -> tuple[np.ndarray, np.ndarray]:
    """Extra genes, in which each takes every value, and nodes for them to change."""
    rng = np.random.RandomState(0)
    values = np.tile(np.arange(COUNT)[:, None] % 100, variant.genes.count)
    named = derived.defaults(variant, COUNT)
    named["gain"] = rng.choice(GAINS, COUNT)
    named["bias"] = rng.uniform(-1, 1, COUNT)
    named["radius"] = rng.uniform(0.1, 0.6, COUNT)
    named["emits"] = rng.randint(2 + len(variant.gases), size=COUNT) * variant.has_gas
    named["gas"] = 1 + rng.randint(len(variant.gases), size=COUNT)
    named |= derived.effects(variant, named["gain"])
    shuffled = np.take_along_axis(values, rng.random(values.shape).argsort(axis=0), axis=0)
    return shuffled, derived.records(named)


def _genes_set_effects(variant: Variant) -> bool:
    genes, before = nodes(variant)
    after = tabulate.expressed(variant.genes, genes, before)
    return any((after[name] != before[name]).any() for name in EFFECTS)


def results(variant: Variant) -> list[np.ndarray]:
    """What each part gives on its cases, and what else evolution depends on."""
    promises = [variant.modulation.gated, *(1 + k for k in variant.genes.with_options)]
    return [*_acting(variant), np.array(promises)]


@functools.cache
def summary(variant: Variant) -> tuple[float, ...]:
    """A number for each thing that decides how a genome acts."""
    return tuple(float(f"{weighed(values):.9g}") for values in _acting(variant))


def _acting(variant: Variant) -> list[np.ndarray]:
    cloud = variant.cloud
    expressed = tabulate.expressed(variant.genes, *nodes(variant))
    return [
        tabulate.levels(cloud, distances(cloud)) if cloud else np.array([]),
        distances(cloud)[-1:] if cloud else np.array([]),
        tabulate.courses(variant.course, *moments(variant)),
        tabulate.outputs(variant.modulation, *units(variant)),
        np.array([Changes._fields.index(gas.changes) for gas in variant.gases]),
        *(expressed[name] for name in sorted(derived.DEFAULTS)),
    ]
