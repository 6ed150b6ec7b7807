"""Box plots, after Figure 4 of Husbands et al. 2010, and learning curves."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import (
    EngFormatter,
    LogLocator,
    NullFormatter,
    PercentFormatter,
    StrMethodFormatter,
)

from animatgym.suite import statistics
from animatgym.suite.curves import MARKS
from animatgym.suite.groups import Group

_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,  # a user's names stay text
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "animatgym",  # the same runs give the same file
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_BOXES: dict[str, Any] = {
    "patch_artist": True,
    "widths": 0.55,
    "boxprops": {"facecolor": "#d5ebf8", "edgecolor": "#0072b2"},
    "medianprops": {"color": "#d55e00", "linewidth": 2},
    "flierprops": {"marker": "+", "markersize": 4},
}

#: Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
_LINES = "-", "--", "-."
_LEVELS = ":", (0, (6, 3)), (0, (6, 2, 1, 2)), (0, (1, 4))
_AXES = {"evaluations": "evaluations", "steps": "env steps"}


@contextlib.contextmanager
def _drawing(size: tuple[float, float]) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        yield Figure(figsize=size, layout="constrained")


def _svg(figure: Figure) -> bytes:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
    return svg.getvalue()


def _short(name: str, most: int = 20) -> str:
    return name if len(name) <= most else name[: most - 1] + "…"


def box_plots(groups: Sequence[Group]) -> bytes:
    """An SVG of the time to success, with capped runs at the cap, and of the unseen success."""
    wide, cap = len(groups) > 6, groups[0].cap
    names = [_short(g.name) for g in groups]
    labels = [f"{name}\n{g.solved.sum()}/{len(g)}" for name, g in zip(names, groups, strict=True)]
    size = (max(10, 0.75 * len(groups)), 6) if wide else (min(11, 3 + 1.6 * len(groups)), 2.6)
    with _drawing(size) as figure:
        time, unseen = figure.subplots(*((2, 1) if wide else (1, 2)))
        time.boxplot([np.minimum(g.times, cap) for g in groups], tick_labels=labels, **_BOXES)
        if not all(g.solved.all() for g in groups):
            time.axhline(cap, color="#777", linestyle=":", zorder=0)
        time.set(ylabel=f"{groups[0].unit} to success", ylim=(0, 1.02 * time.get_ylim()[1]))
        time.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        unseen.boxplot([g.column("unseen_success") for g in groups], tick_labels=names, **_BOXES)
        unseen.set(ylabel="unseen success", ylim=(-0.03, 1.03))
        unseen.yaxis.set_major_formatter(PercentFormatter(1))
        return _svg(figure)


def median_curve(group: Group, axis: str, measure: str) -> np.ndarray:
    """Rows of (x, the median over runs, and the two ends of its interval).

    A run counts with its last point up to x. One that has finished keeps its last score. The curve
    ends where the cap first stopped a run, since nothing is known of that run from there on.
    """
    spent = [curve[axis] for curve in group.curves]
    capped = [
        group.budget if axis == "evaluations" else xs[-1]
        for xs, result in zip(spent, group.results, strict=True)
        if not (result.get("solved") or result.get("ended"))
    ]
    first = max(1, *(xs[0] for xs in spent))
    last = max(first, min(capped, default=max(xs[-1] for xs in spent)))
    places = sorted({first, last, *(mark for mark in MARKS if first < mark < last)})
    scores = [
        np.take(curve[measure], np.searchsorted(curve[axis], places, side="right") - 1)
        for curve in group.curves
    ]
    return np.column_stack([places, [statistics.median(at) for at in np.transpose(scores)]])


def learning_curves(groups: Sequence[Group], levels: Sequence[Group]) -> bytes:
    """An SVG of the groups' curves, with a level line for each row that was not evolved."""
    has_success = groups[0].has_success and groups[0].method != "feed"
    measures = ["unseen_return", *(["unseen_success"] if has_success else [])]
    with _drawing((10, max(0.6 + 2.4 * len(measures), 0.22 * len([*groups, *levels])))) as figure:
        grid = figure.subplots(len(measures), 2, sharex="col", sharey="row", squeeze=False)
        for row, measure in zip(grid, measures, strict=True):
            for axes, axis in zip(row, _AXES, strict=True):
                lines = _panel(axes, groups, levels, axis, measure)
            row[0].set_ylabel(measure.replace("_", " "))
        for axes, label in zip(grid[-1], _AXES.values(), strict=True):
            axes.set_xlabel(label)
        if has_success:
            grid[1, 0].set_ylim(-0.03, 1.03)
            grid[1, 0].yaxis.set_major_formatter(PercentFormatter(1))
        names = [_short(group.name, 30) for group in (*groups, *levels)]
        figure.legend(lines, names, loc="outside right upper", frameon=False)
        return _svg(figure)


def _panel(
    axes: Axes, groups: Sequence[Group], levels: Sequence[Group], axis: str, measure: str
) -> list[Any]:
    lines = []
    for number, group in enumerate(groups):
        turn, place = divmod(number, len(_COLOURS))
        x, median, low, high = median_curve(group, axis, measure).T
        style: Any = {"color": _COLOURS[place], "linestyle": _LINES[turn % len(_LINES)]}
        lines += axes.plot(x, median, marker="o", markersize=3, markevery=[-1], **style)
        if np.isfinite(low).all():
            opacity = min(0.18, 0.7 / len(groups))
            axes.fill_between(x, low, high, color=style["color"], alpha=opacity, linewidth=0)
    for number, group in enumerate(levels):
        level = float(np.median(group.column(measure)))
        dashes = _LEVELS[number % len(_LEVELS)]
        lines.append(axes.axhline(level, color="#666", linewidth=1, linestyle=dashes, zorder=1))
        if axis == "steps" and group.median_steps:
            axes.plot(group.median_steps, level, "D", color="#666", markersize=4)
    axes.set_xscale("log")
    # The usual labels of a logarithmic axis are mathtext, which is off.
    axes.xaxis.set_major_locator(LogLocator(subs=_ticks(*axes.get_xlim())))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(NullFormatter())
    return lines


def _ticks(low: float, high: float) -> Sequence[float]:
    """Where in a decade the labels go."""
    return (1,) if high > 100 * low else (1, 2, 5) if high > 5 * low else range(1, 10)
