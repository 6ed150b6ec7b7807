"""Links between the nodes of a drawn network."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path
from matplotlib.transforms import ScaledTranslation

from animatgym.views.style import INK, WINE, key

MAX_LINKS = 200
#: A link's sign shows in its dashes as well as in its colour.
_SIGNS: dict[bool, dict[str, Any]] = {
    True: {"color": INK, "linestyle": "-"},
    False: {"color": WINE, "linestyle": (0, (3, 1.5))},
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
    ax: Axes,
    source: Any,
    target: Any,
    strength: float,
    radius: float,
    outward: Any = (0, 1),
    bend: float = 0.1,
    **look: Any,
) -> None:
    """An arrow for a strength in -1..1, between nodes of this radius in points. From a node to
    itself it is a loop, on the side that the unit vector `outward` points to."""
    look = {"linewidth": 0.4 + 0.8 * abs(strength), **_SIGNS[bool(strength > 0)], **look}
    if np.array_equal(source, target):
        to_pixels: Any = ax.transData
        inches = ax.figure.dpi_scale_trans + ScaledTranslation(source[0], source[1], to_pixels)
        angle = np.degrees(np.arctan2(outward[1], outward[0]))
        turn, centre = Path.arc(angle - 130, angle + 130), np.multiply(outward, radius + 3.6)
        loop = Path((centre + 4.5 * np.asarray(turn.vertices)) / 72, turn.codes)
        look |= {"arrowstyle": "-|>", "mutation_scale": 6, "transform": inches, "in_layout": False}
        ax.add_artist(FancyArrowPatch(path=loop, **look))
        return
    # The bend keeps a link and its reverse apart.
    shape = {"arrowstyle": "-|>", "connectionstyle": f"arc3,rad={bend}", "mutation_scale": 8}
    look = {"shrinkA": radius, "shrinkB": radius, "in_layout": False, **shape, **look}
    ax.add_artist(FancyArrowPatch(tuple(source), tuple(target), **look))


def arc(source: np.ndarray, target: np.ndarray, bend: float = 0.1) -> np.ndarray:
    """Points along the arrow that `link` draws."""
    t, span = np.linspace(0, 1, 24)[:, None], target - source
    return source + t * span + 2 * t * (1 - t) * bend * np.array([span[1], -span[0]])


def free_sides(places: np.ndarray, pairs: np.ndarray, reach: float) -> np.ndarray:
    """(2, n, 2) directions: the side of each node with most room at this distance, for its label,
    and the next, for its loop. `pairs` are the nodes that links join."""
    along = [arc(places[j], places[i]) for i, j in pairs]
    taken, sides = np.vstack([places, *along]), ring(12)
    chosen = np.empty((2, len(places), 2))
    for k, i in np.ndindex(2, len(places)):
        others = taken[np.linalg.norm(taken - places[i], axis=1) < 4 * reach]
        distances = np.linalg.norm((places[i] + reach * sides)[:, None] - others, axis=2)
        chosen[k, i] = sides[(1 / (distances + reach / 4) ** 3).sum(axis=1).argmin()]
        taken = np.vstack([taken, *[places[i] + reach * chosen[k, i]] * 12])
    return chosen
