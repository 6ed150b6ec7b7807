"""The look that all pictures share."""

from __future__ import annotations

import contextlib
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D

from animatgym.views.inline import InlineFigure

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
    figure = InlineFigure((width, height), dpi=100, layout="constrained")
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


def heading(figure: Figure, text: str) -> None:
    """The title of a whole figure."""
    figure.suptitle(text, x=0.01, ha="left", size=11, weight="bold")


def footnote(figure: Figure, text: str) -> None:
    """Small print below everything else."""
    lines = textwrap.wrap(text, int(16 * figure.get_figwidth()), max_lines=6)
    figure.supxlabel("\n".join(lines), x=0.01, ha="left", size=8, color="#555555")


def brief(text: str, most: int = 28) -> str:
    """A user's text, on one line that leaves room for the picture."""
    text = " ".join(text.split())
    return text if len(text) <= most else text[: most - 1] + "\N{HORIZONTAL ELLIPSIS}"


def figures(values: np.ndarray) -> list[str]:
    """With the same decimals, enough for three digits of the largest."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0) or 1
    if not 1e-3 <= largest < 1e6:
        return [f"{x:.2e}" for x in values]
    decimals = max(2 - int(np.floor(np.log10(largest))), 0)
    return [f"{x:z,.{decimals}f}" for x in values]


def some_of(shown: int, total: int, what: str) -> str:
    """What a title adds if a picture leaves something out."""
    return f" ({shown:,} of {total:,} {what})" if shown < total else ""
