"""A Brain in a Box: its cones in 3D, slices of its CPPN, and its spikes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Patch
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from animatgym import checks
from animatgym.controllers.bib import CPPN, INTERNEURON, MOTOR, OUTPUTS, SENSOR, Cones
from animatgym.controllers.bib import BIBController as Policy
from animatgym.views import traces
from animatgym.views.episode import Panel, Recording, Update, still
from animatgym.views.generic import spaced
from animatgym.views.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    RED,
    SKY,
    blank,
    key,
    legend,
    some_of,
    styled,
)

MAX_NEURONS, MAX_CONES, MAX_ROWS = 1000, 6, 150
#: An episode is drawn for at most this many time steps, and this many times neurons and links.
MAX_TIME, MAX_WORK = 25_000, 3 * 10**9
KINDS = {
    SENSOR: ("sensors", BLUE, "D"),
    INTERNEURON: ("interneurons", INK, "o"),
    MOTOR: ("motors", RED, "s"),
}
SLICE_SIDE = 41


def most_steps(policy: Policy) -> int:
    size = 10 * len(policy.anatomy) + len(policy.anatomy.links)  # a neuron's spikes are kept too
    time = min(MAX_TIME, MAX_WORK // (size + 1)) * min(policy.encoding.dt, 1)
    return max(int(time // policy.encoding.options["interval"]), 1)


def _faces(apexes: np.ndarray, cones: Cones, sides: int = 20) -> np.ndarray:
    """(n * sides, 3, 3) triangles, each from an apex to a piece of its cone's rim."""
    axes = cones.directions
    u = np.cross(axes, np.eye(3)[np.abs(axes).argmin(axis=1)])
    u /= np.linalg.norm(u, axis=1, keepdims=True)
    angles = np.linspace(0, 2 * np.pi, sides + 1)[:, None, None]
    spokes = np.cos(angles) * u + np.sin(angles) * np.cross(axes, u)
    rims = apexes + cones.lengths[:, None] * axes + cones.radii[:, None] * spokes
    corners = np.broadcast_arrays(apexes, rims[:-1], rims[1:])
    return np.stack(corners, axis=2).reshape(-1, 3, 3)


def _far_apart(places: np.ndarray, most: int) -> list[int]:
    """Some of the places, each as far as can be from those before it."""
    chosen, distances = [], np.full(len(places), np.inf)
    for _ in range(min(most, len(places))):
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(places - places[chosen[-1]], axis=1))
    return chosen


def _box(ax: Any, points: np.ndarray) -> None:
    """The box as the only axes, in a view that just holds these points."""
    for axis, a, b in itertools.product(range(3), (-1, 1), (-1, 1)):
        ax.plot(*np.roll([[-1, 1], [a, a], [b, b]], axis, axis=0), c=GREY, lw=0.7, zorder=0)
    for name, place in {"x": (0, -1.5, -1.1), "y": (1.4, 0, -1.1), "z": (-1.2, -1.2, 0)}.items():
        ax.text(*place, name, ha="center", va="center", zorder=5)
    low, high = points.min(axis=0), points.max(axis=0)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
    ax.set_box_aspect(high - low, zoom=1.15)
    ax.view_init(16, -66)
    ax.set_axis_off()


def network(part: FigureBase, policy: Policy) -> None:
    """The neurons, and the cones of a few: all of them would fill the box."""
    anatomy = policy.anatomy
    ax: Any = part.add_subplot(projection="3d", computed_zorder=False)
    coned = np.flatnonzero(anatomy.axons.lengths + anatomy.dendrites.lengths > 0)
    chosen = coned[_far_apart(anatomy.positions[coned], MAX_CONES)]
    keys: list[Any] = []
    extremes = [np.array([[-1, -1, -1], [1, 1, 1]])]
    for name, cones, colour in (
        ("dendrite", anatomy.dendrites, SKY),
        ("axon", anatomy.axons, ORANGE),
    ):
        some = chosen[cones.lengths[chosen] > 0]
        if len(some):
            faces = _faces(anatomy.positions[some], Cones._make(x[some] for x in cones))
            ax.add_collection3d(Poly3DCollection(faces, fc=colour, ec=colour, lw=0.2, alpha=0.25))
            ax.plot(*np.insert(faces[:, 1:], 2, np.nan, axis=1).reshape(-1, 3).T, c=colour, lw=0.8)
            extremes.append(faces.reshape(-1, 3))
            keys.append(Patch(fc=colour, alpha=0.5, label=f"{name} cone"))
    shown = np.random.default_rng(0).permutation(len(anatomy))[:MAX_NEURONS]
    size = np.clip(1200 / max(len(shown), 1), 2, 16)
    for kind, (name, colour, marker) in KINDS.items():
        places = anatomy.positions[shown[anatomy.kinds[shown] == kind]]
        ax.scatter(
            *places.T, s=size, c=colour, marker=marker, linewidths=0, zorder=4, depthshade=False
        )
        keys.append(key(f"{name}: {(anatomy.kinds == kind).sum():,}", colour, marker, ms=4))
    _box(ax, np.vstack(extremes))
    title = "Brain in the box \N{MINUS SIGN}1 to 1" + some_of(len(shown), len(anatomy), "neurons")
    cones_of = f"the cones of {len(chosen)} of {len(coned):,} neurons are drawn"
    ax.set_title(title, loc="center")
    ax.text2D(0, 0, f"{len(anatomy.links):,} links; {cones_of}", size=8, transform=ax.transAxes)
    legend(ax, keys)


def _anatomy(part: FigureBase, episode: Recording) -> Update:
    network(part, episode.policy)
    return still


def _raster(part: FigureBase, episode: Recording) -> Update:
    policy, ax = episode.policy, part.add_subplot()
    spikes, kinds = policy.spikes(episode.brain[:-1]), policy.anatomy.kinds
    order = np.concatenate([np.flatnonzero(kinds == kind) for kind in KINDS])
    order = order[spaced(len(order), MAX_ROWS)]
    rows = np.full(len(kinds), -1)
    rows[order] = np.arange(len(order))
    seconds, ticks = policy.encoding.options["interval"] / 1000, {}
    for kind, (name, colour, _) in KINDS.items():
        band = np.flatnonzero(kinds[order] == kind)
        if len(band):
            mine = (kinds[spikes.neurons] == kind) & (rows[spikes.neurons] >= 0)
            x, y = spikes.times[mine] / 1000, rows[spikes.neurons[mine]]
            ax.add_collection(_ticks(x, y, colour))
            ax.axhline(band[-1] + 0.5, color=PALE, linewidth=0.8)
            ticks[band.mean()] = name
    ax.set_yticks(list(ticks), list(ticks.values()))
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(max(len(order), 1) - 0.5, -0.5)
    ax.set_title("Spikes" + some_of(len(order), len(kinds), "neurons"))
    return traces.timeline(ax, episode.steps, seconds, "time (s)")


def _ticks(x: np.ndarray, y: np.ndarray, colour: str) -> LineCollection:
    """An upright mark at each point, as a few long broken lines: a line each would be slow."""
    points = np.column_stack([x, y - 0.4, x, y + 0.4, x, np.full(len(x), np.nan)])
    pieces = np.array_split(points, len(points) // 2000 + 1)
    lines = [piece.reshape(-1, 2) for piece in pieces]
    return LineCollection(lines, colors=colour, linewidths=0.35, snap=False, rasterized=True)


def _slices(part: FigureBase, cppn: CPPN, outputs: Sequence[str], heights: Sequence[float]) -> None:
    x, y = np.meshgrid(*[np.linspace(-1, 1, SLICE_SIDE)] * 2)
    grid: Any = part.subplots(len(heights), len(outputs), squeeze=False)
    for axes, z in zip(grid, heights, strict=True):
        values = cppn(np.column_stack([x.ravel(), y.ravel(), np.full(x.size, z)]))
        for ax, name in zip(axes, outputs, strict=True):
            pattern = np.nan_to_num(values[:, OUTPUTS.index(name)]).clip(-1, 1).reshape(x.shape)
            image = ax.imshow(
                pattern, "PuOr_r", vmin=-1, vmax=1, origin="lower", extent=[-1, 1] * 2
            )
            ax.set(xticks=[], yticks=[])
            ax.spines[:].set(visible=True, linewidth=0.5)
        axes[0].set_ylabel(f"z = {z:g}".replace("-", "\N{MINUS SIGN}"), size=8)
    for ax, name in zip(grid[0], outputs, strict=True):
        ax.set_title(name.replace("_", "\n"), loc="center", size=8)
    part.colorbar(image, ax=grid, ticks=[-1, 0, 1], pad=0.01, aspect=8 * len(heights), shrink=0.9)
    part.supxlabel(
        "The CPPN's outputs in slices: x to the right and y upwards, from \N{MINUS SIGN}1 to 1",
        size=9,
        wrap=True,
    )


def _cppn(part: FigureBase, episode: Recording) -> Update:
    _slices(part, episode.policy.genome, OUTPUTS, (1, 0, -1))
    return still


@styled()
def cppn_figure(
    cppn: CPPN | Policy,
    outputs: Sequence[str] = OUTPUTS,
    heights: Sequence[float] = (1, 0.5, 0, -0.5, -1),
) -> Figure:
    """Level slices through a CPPN.

    Args:
        cppn: a `CPPN`, or a BIB's policy.
        outputs: the names of those to draw, each as a column.
        heights: the values of z, each as a row.
    """
    cppn = cppn.genome if isinstance(cppn, Policy) else cppn
    if not isinstance(cppn, CPPN):
        raise ValueError(f"give a CPPN or a BIB's controller, not a {type(cppn).__name__}")
    if np.ndim(outputs) != 1 or np.ndim(heights) != 1:
        raise ValueError("outputs must be a list of names, and heights a list of numbers")
    columns = checks.whole("the number of outputs", len(outputs), 1, len(OUTPUTS))
    rows = checks.whole("the number of heights", len(heights), 1, 20)
    figure = blank(max(0.8 * columns + 1.1, 2.6), 0.8 * rows + 0.9)
    names = [checks.one_of("output", name, OUTPUTS) for name in outputs]
    _slices(figure, cppn, names, [checks.real("a height", z, -1, 1) for z in heights])
    return figure


NETWORK, ACTIVITY = Panel(_anatomy, 5.2, 3.6), [Panel(_raster, 4.4, 3.6)]
SLICES = [Panel(_cppn, 9.6, 2.8)]
