"""Links between the nodes of a drawn network."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch

from animatgym.views.style import INK, RED, key

MAX_LINKS = 200
#: A link's sign shows in its dashes as well as in its colour.
_SIGNS: dict[bool, dict[str, Any]] = {
    True: {"color": INK, "linestyle": "-"},
    False: {"color": RED, "linestyle": (0, (3, 1.5))},
}


def sign_keys(positive: str, negative: str) -> list[Any]:
    return [key(positive, **_SIGNS[True]), key(negative, **_SIGNS[False])]


def ring(count: int) -> np.ndarray:
    """(count, 2) places on the unit circle, clockwise from the top."""
    angles = 2 * np.pi * np.arange(count) / count
    return np.column_stack([np.sin(angles), np.cos(angles)])


def strongest(weights: np.ndarray, most: int = MAX_LINKS) -> np.ndarray:
    """The indices of at most `most` weights that are not 0, a row for each, strongest first."""
    order = np.argsort(-np.abs(weights[weights != 0]), kind="stable")
    return np.argwhere(weights != 0)[order[:most]]


def link(
    ax: Axes, source: Any, target: Any, strength: float, radius: float, **look: Any
) -> FancyArrowPatch:
    """An arrow for a strength in -1..1, between nodes of this radius in points. From a node to
    itself it is a loop."""
    look = {"linewidth": 0.4 + 0.8 * abs(strength), **_SIGNS[bool(strength > 0)], **look}
    if np.array_equal(source, target):
        # Two points just apart, joined the long way round.
        source, target = np.add(source, (-1e-4, 0)), np.add(target, (1e-4, 0))
        arm = 3.6 * radius
        route = f"arc,angleA=165,angleB=105,armA={arm},armB={arm},rad={radius}"
    else:
        route = "arc3,rad=0.1"  # so that a link and its reverse stay apart
    shape = {"arrowstyle": "-|>", "connectionstyle": route, "shrinkA": radius, "shrinkB": radius}
    arrow = FancyArrowPatch(tuple(source), tuple(target), mutation_scale=7, **(shape | look))
    arrow.set_in_layout(False)
    ax.add_artist(arrow)
    return arrow
