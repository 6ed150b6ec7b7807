"""Box plots, after Figure 4 of Husbands et al. 2010."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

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


def box_plots(groups: Sequence[Group]) -> bytes:
    """An SVG of the time to success, with capped runs at the cap, and of the unseen success."""
    wide, cap = len(groups) > 6, groups[0].cap
    names = [g.name if len(g.name) <= 20 else g.name[:19] + "…" for g in groups]
    labels = [f"{name}\n{g.solved.sum()}/{len(g)}" for name, g in zip(names, groups, strict=True)]
    size = (max(10, 0.75 * len(groups)), 6) if wide else (min(11, 3 + 1.6 * len(groups)), 2.6)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        figure = Figure(figsize=size, layout="constrained")
        time, unseen = figure.subplots(*((2, 1) if wide else (1, 2)))
        time.boxplot([np.minimum(g.times, cap) for g in groups], tick_labels=labels, **_BOXES)
        if not all(g.solved.all() for g in groups):
            time.axhline(cap, color="#777", linestyle=":", zorder=0)
        time.set(ylabel=f"{groups[0].unit} to success", ylim=(0, 1.02 * time.get_ylim()[1]))
        time.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        unseen.boxplot([g.column("unseen_success") for g in groups], tick_labels=names, **_BOXES)
        unseen.set(ylabel="unseen success", ylim=(-0.03, 1.03))
        unseen.yaxis.set_major_formatter(PercentFormatter(1))
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
    return svg.getvalue()
