"""The look that all pictures share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D

# From Okabe and Ito's and from Tol's colours, which readers with colour blindness can tell apart.
ORANGE, SKY, BLUE, RED, WINE = "#E69F00", "#56B4E9", "#0072B2", "#D55E00", "#AA3377"
INK, GREY, PALE = "#1A1A1A", "#999999", "#E6E6E6"

_SETTINGS = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "image.interpolation": "nearest",
    "figure.constrained_layout.w_pad": 0.08,
    "figure.constrained_layout.h_pad": 0.06,
    "text.parse_math": False,  # a name with dollar signs in it stays as it is
}


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Our settings in place of the caller's, which come back afterwards."""
    with matplotlib.style.context(["default", _SETTINGS]):
        yield


def blank(width: float, height: float) -> Figure:
    """A figure of this size in inches, which pyplot knows nothing of."""
    figure = Figure((width, height), dpi=100, layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def key(label: str, color: str = INK, marker: str | None = None, **look: Any) -> Line2D:
    """An entry for a legend: a line, or with `marker` that marker alone."""
    look = {"linestyle": "none" if marker else "-", **look}
    return Line2D([], [], label=label, color=color, marker=marker, **look)


def legend(ax: Axes, keys: Sequence[Artist]) -> None:
    """A legend on the right of these axes."""
    ax.legend(handles=keys, loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1.6)


def legend_below(part: FigureBase, keys: Sequence[Artist]) -> None:
    """A legend in one line, below everything else in this part of a figure."""
    part.legend(handles=keys, loc="outside lower center", ncols=len(keys), columnspacing=1)


def some_of(shown: int, total: int, what: str) -> str:
    """What a title adds if a picture leaves something out."""
    return f" ({shown:,} of {total:,} {what})" if shown < total else ""
