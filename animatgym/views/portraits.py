"""The layers of a phase portrait. Each returns its entries for the legend."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch

from animatgym.controllers.citrus import CiTRuSController, FixedPoint
from animatgym.controllers.citrus.phase import gaps_and_rates
from animatgym.views import style
from animatgym.views.style import BLUE, GREY, INK, ORANGE, PALE, RED, WINE

GRID = 161
MARKS: dict[str, dict[str, Any]] = {
    "stable": {"marker": "o", "mfc": INK},
    "saddle": {"marker": "o", "mfc": INK, "fillstyle": "left", "markerfacecoloralt": "white"},
    "unstable": {"marker": "o", "mfc": "white"},
    "marginal": {"marker": "D", "mfc": GREY},
}


def draw_plane(
    ax: Axes,
    policy: CiTRuSController,
    observation: object,
    shown: list[int],
    through: np.ndarray,
    limits: np.ndarray,
) -> list[Any]:
    x = np.linspace(limits[0, 0], limits[0, 1], GRID)
    y = np.linspace(limits[1, 0], limits[1, 1], GRID)
    states = np.tile(through, (GRID, GRID, 1))
    states[..., shown] = np.stack(np.meshgrid(x, y), axis=-1)
    gaps, rates = gaps_and_rates(policy, observation, states)
    velocity = (rates * gaps)[..., shown]
    keys: list[Any] = []
    if velocity.any():
        u, v = velocity.transpose(2, 0, 1)
        ax.streamplot(x, y, u, v, density=0.9, color="#B5B5B5", linewidth=0.6, arrowsize=0.8)
        keys.append(style.key("flow", "#B5B5B5", linewidth=0.8))
    for node, colour, dashes in zip(shown, (BLUE, ORANGE), ("-", "--"), strict=True):
        if gaps[..., node].min() < 0 < gaps[..., node].max():
            ax.contour(x, y, gaps[..., node], [0], colors=colour, linestyles=dashes, zorder=2.5)
            keys.append(style.key(f"nullcline of node {node}", colour, linestyle=dashes))
    # A latch rests wherever its gate is shut, on its nullcline or off it.
    first, second = (rates[..., node] == 0 for node in shown)
    for shut, colour, who in (
        (first & ~second, BLUE, f"node {shown[0]} has"),
        (second & ~first, ORANGE, f"node {shown[1]} has"),
        (first & second, INK, "both have"),
    ):
        if shut.any():
            ax.contourf(x, y, shut, [0.5, 1.5], colors=colour, alpha=0.12, zorder=0)
            keys.append(Patch(fc=colour, alpha=0.12, label=f"{who} a rate of 0"))
    ax.set(xlim=limits[0], ylim=limits[1], ylabel=f"y of node {shown[1]}")
    return keys


def draw_line(
    ax: Axes,
    policy: CiTRuSController,
    observation: object,
    shown: list[int],
    through: np.ndarray,
    limits: np.ndarray,
) -> list[Any]:
    (node,) = shown
    states = np.tile(through, (4 * GRID, 1))
    states[:, node] = np.linspace(limits[0, 0], limits[0, 1], len(states))
    gaps, rates = gaps_and_rates(policy, observation, states)
    velocity = (rates * gaps)[:, node]
    ax.axhline(0, color=PALE, zorder=0)
    ax.plot(states[:, node], velocity, color=BLUE)
    arrows = slice(GRID // 8, None, GRID // 4)
    for marker, rows in ((">", velocity[arrows] > 0), ("<", velocity[arrows] < 0)):
        ax.plot(states[arrows, node][rows], np.zeros(rows.sum()), marker, color=GREY, ms=4)
    ax.set(xlim=limits[0], ylabel="dy/dt")
    return [style.key("dy/dt", BLUE), style.key("flow", GREY, ">", ms=4)]


def draw_path(ax: Axes, places: np.ndarray, same: np.ndarray) -> list[Any]:
    """Only the steps that had the portrait's observation can follow its flow."""
    steps = np.stack([places[:-1], places[1:]], axis=1)
    keys = []
    for rows, dashes, label in ((same, "-", "this"), (~same, ":", "another")):
        if rows.any():
            ax.add_collection(LineCollection(list(steps[rows]), colors=WINE, ls=dashes, zorder=3))
            keys.append(style.key(f"episode, under {label}\nobservation", WINE, linestyle=dashes))
    ax.plot(*places.T, ".", color=WINE, ms=3, zorder=3)
    for place, marker, label in ((places[0], "x", "its start"), (places[-1], "*", "its end")):
        ax.plot(*place, marker, color=WINE, ms=8, zorder=6)
        keys.append(style.key(label, WINE, marker, ms=8))
    return keys


def draw_points(
    ax: Axes, points: list[FixedPoint], places: np.ndarray, in_plane: np.ndarray
) -> list[Any]:
    keys = []
    kinds = np.array([point.kind for point in points], str)
    for kind, look in MARKS.items():
        for rows, size, label in ((in_plane, 10, kind), (~in_plane, 5.5, f"{kind}, off the slice")):
            if (here := places[rows & (kinds == kind)]).size:
                ax.plot(*here.T, linestyle="none", color=INK, ms=size, zorder=4 + 1 / size, **look)
                keys.append(style.key(label, INK, ms=size, **look))
    overshot = [point.kind == "stable" and not point.stable_in_steps for point in points]
    if any(overshot):
        ring: Any = {"marker": "o", "mfc": "none", "ms": 15}
        ax.plot(*places[overshot].T, linestyle="none", color=RED, zorder=5, **ring)
        keys.append(style.key("steps of dt overshoot it", RED, **ring))
    return keys
