"""Signals over time, one above another."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from animatgym.views.episode import Update
from animatgym.views.style import INK, PALE, RED

#: Each signal fills this share of its row.
FILL = 0.76


def height(row: int, level: np.ndarray) -> np.ndarray:
    """Where a level of 0..1 lies in a row. Row 0 is on top."""
    return FILL * (level - 0.5) - row


def stack(
    ax: Axes, values: np.ndarray, names: Sequence[str], limits: tuple[float, float] | None = None
) -> None:
    """A row for each column of (moments, k) values. A row spans `limits`, or else its own range,
    which is then written on its right."""
    values = np.where(np.isfinite(values), values, np.nan).astype(float)
    low, high = limits or (np.fmin.reduce(values), np.fmax.reduce(values))
    levels = 0.5 + (values - (low / 2 + high / 2)) / np.where(high > low, high - low, np.inf)
    moments, rows = np.arange(len(values)), np.arange(len(names))
    ax.barh(-rows, moments[-1], FILL, color="#F3F3F3", linewidth=0, zorder=0)
    lines = [np.column_stack([moments, height(row, levels[:, row])]) for row in range(len(names))]
    ax.add_collection(LineCollection(lines, colors=INK, linewidths=0.8, zorder=3))
    ax.set_yticks(-rows, names)
    ax.set_ylim(0.5 - len(names), 0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    if limits is None:
        for row, a, b in zip(rows.tolist(), np.atleast_1d(low), np.atleast_1d(high), strict=True):
            place = ax.get_yaxis_transform()
            ax.text(1.02, -row, _span(a, b), transform=place, va="center", size=7, color="#555555")


def _span(low: float, high: float) -> str:
    """With as many digits as tell the two apart."""
    digits = 6 if 1000 <= max(-low, high) < 1e6 else 3
    ends = ([f"{end:,.{n}g}" for end in (low, high)] for n in range(digits, 11))
    text = next((f"{a} to {b}" for a, b in ends if a != b), f"{low:,.{digits}g}")
    return text.replace("-", "\N{MINUS SIGN}")


def timeline(ax: Axes, steps: int, scale: float = 1, label: str = "step") -> Update:
    """Make x the time, with `scale` units to a step. The update moves a cursor along it."""
    ax.set(xlim=(0, steps * scale), xlabel=label)
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=scale == 1))
    cursor = ax.axvline(0, color=RED, linewidth=1, zorder=5)

    def update(moment: int) -> list:
        cursor.set(xdata=[moment * scale] * 2, visible=moment < steps)
        return [cursor]

    return update


def earnings(ax: Axes, rewards: Sequence[float], title: str) -> Update:
    """The sum of the rewards so far."""
    ax.plot(np.cumsum([0, *rewards]), color=INK)
    ax.grid(axis="y", color=PALE)
    ax.set_title(title)
    return timeline(ax, len(rewards))
