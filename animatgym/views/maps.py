"""The picture of a `map_table`: a map over two options, or a curve over one."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from animatgym import checks
from animatgym.envs.gantry import Gantry
from animatgym.envs.gantry_kernels import BREADTH, LENGTH
from animatgym.episodes.players import AnyPolicy
from animatgym.evolve import Task, get_task
from animatgym.recording import ColumnTable
from animatgym.views import scores, style
from animatgym.views.style import BLUE, INK, PALE
from animatgym.views.sweeps import ENV, RESET, Options, is_list, map_table, option_of

#: Up to so many values on each side, the cells have their numbers in them.
MAX_NUMBERED = 12
MAX_TICKS = 12


@style.styled()
def map_figure(
    policy: AnyPolicy | ColumnTable,
    task: Task | str | None = None,
    *,
    env_options: Options = None,
    reset_options: Options = None,
    trials: int | None = None,
    measure: str | None = None,
) -> Figure:
    """A map of unseen success over two options, the first across; or a curve over one.

    Args:
        policy: as for `map_table`; or that table, beside which a `task` only says what env it is.
        task, env_options, reset_options, trials: as for `map_table`.
        measure: "success" or "return". By default, success if the task has any.
    """
    checks.exactly("measure", measure or "return", ["success", "return"])
    if (table := scores.given_table(policy)) is not None:
        scores.refuse_beside_table(
            env_options=env_options, reset_options=reset_options, trials=trials
        )
        task = None if task is None else get_task(task)
    else:
        assert not isinstance(policy, ColumnTable)
        task = scores.task_for(policy, task)
        if measure == "success" and not task.has_success:
            raise ValueError("this task has no success: leave out `measure`, to map the return")
        table = map_table(
            policy, task, env_options=env_options, reset_options=reset_options, trials=trials
        )
    measure = measure or ("success" if "success" in table else "return")
    columns = [name for name in table if name.startswith((ENV, RESET))]
    if len(columns) not in (1, 2) or not table.rows:
        raise ValueError("the table must be one that `map_table` gave, or some of its rows")

    figure = style.blank(6.4, 4.4 if len(columns) == 2 else 3.4)
    ax = figure.add_subplot()
    if len(columns) == 1:
        _curve(ax, table, columns[0], measure)
        spread = "Bars are 95% intervals."
    else:
        gantry = task is not None and isinstance(task.example.unwrapped, Gantry)
        _map(figure, ax, table, columns, measure, gantry)
        widest = np.maximum(
            table[measure] - table[f"{measure}_low"], table[f"{measure}_high"] - table[measure]
        ).max()
        margin = f"{100 * widest:.1f} points" if measure == "success" else f"{widest:,.4g}"
        spread = f"No 95% interval reaches further than {margin}."
    notes = [f"Each setting is scored on {scores.which_trials(table)}."]
    if table["trials"].max() > 1:
        notes.append(spread)
    fixed = {**(env_options or {}), **(reset_options or {})}
    if held := [f"{name} = {_text(x)}" for name, x in fixed.items() if not is_list(x)]:
        notes.append(f"With {', '.join(held)}.")
    # Many Python envs ignore a reset option that they do not know.
    notes += [
        f"The option {option_of(x)} changed no return."
        for x in columns
        if _is_idle(table, x, columns)
    ]
    names = " and ".join(style.brief(option_of(column)) for column in columns)
    style.heading(figure, f"{measure.capitalize()} over {names}")
    style.footnote(figure, " ".join(notes))
    return figure


def _levels(column: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The distinct values, with numbers in order; and each row's place among them."""
    if column.dtype.kind in "iuf":
        values, places = np.unique(column, return_inverse=True)
        return values.tolist(), places
    distinct = {repr(value): value for value in column.tolist()}
    place = {text: i for i, text in enumerate(distinct)}
    return list(distinct.values()), np.array([place[repr(value)] for value in column.tolist()])


def _is_idle(table: ColumnTable, column: str, columns: list[str]) -> bool:
    others = [_levels(table[name])[1] for name in columns if name != column]
    settings = set(zip(np.zeros(table.rows), *others, strict=True))
    outcomes = set(zip(table["return"], table["return_low"], *others, strict=True))
    return len(outcomes) == len(settings) < table.rows


def _text(value: object) -> str:
    number = isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral)
    return f"{value:.4g}" if number else style.brief(str(value))


def _name_places(axis: Axis, values: list[Any]) -> None:
    """For values that stand at 0, 1, 2 and so on."""
    places = range(0, len(values), math.ceil(len(values) / MAX_TICKS))
    texts = [_text(values[i]) for i in places]
    crowded = axis.axis_name == "x" and len(texts) * (2 + max(map(len, texts))) > 66  # type: ignore[attr-defined]
    look: Any = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(places, texts, **look)


def _curve(ax: Axes, table: ColumnTable, column: str, measure: str) -> None:
    values, places = _levels(table[column])
    numeric = table[column].dtype.kind in "iuf"
    rows = table[places.argsort()]
    x = rows[column] if numeric else np.sort(places)
    ax.vlines(x, rows[f"{measure}_low"], rows[f"{measure}_high"], color=BLUE, alpha=0.45)
    ax.plot(x, rows[measure], "o-" if numeric else "o", color=BLUE, ms=4 if len(x) < 50 else 1)
    ax.set(xlabel=style.brief(option_of(column)), ylabel=measure)
    ax.grid(axis="y", color=PALE)
    if numeric and x[0] > 0 and x[-1] >= 100 * x[0] and np.median(x) < x[-1] / 5:  # as 1, 10, 100
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    if not numeric:
        _name_places(ax.xaxis, values)
    if measure == "success":
        ax.set_ylim(-0.04, 1.04)
        ax.yaxis.set_major_formatter(PercentFormatter(1))


def _map(
    figure: Figure, ax: Axes, table: ColumnTable, columns: list[str], measure: str, gantry: bool
) -> None:
    # Start positions keep their places and one scale. Other values each get a cell of one size.
    plane = sorted(columns) == [f"{RESET}x", f"{RESET}y"]
    plane = plane and all(table[x].dtype.kind in "iuf" and np.ptp(table[x]) for x in columns)
    across, up = sorted(columns) if plane else columns
    xs, i = _levels(table[across])
    ys, j = _levels(table[up])
    grid = np.full((len(ys), len(xs)), np.nan)
    grid[j, i] = table[measure]
    x_edges = _edges(xs if plane else range(len(xs)))
    y_edges = _edges(ys if plane else range(len(ys)))
    mesh = ax.pcolormesh(x_edges, y_edges, grid, cmap="viridis", rasterized=grid.size > 1000)
    ax.set(xlabel=style.brief(option_of(across)), ylabel=style.brief(option_of(up)))
    ax.spines[:].set_visible(False)
    if plane:
        ax.set_aspect("equal")
    else:
        _name_places(ax.xaxis, xs)
        _name_places(ax.yaxis, ys)
    if plane and gantry:
        _arena(ax, mesh)

    bar = figure.colorbar(mesh, ax.inset_axes((1.03, 0, 0.035, 1)), label=measure)
    if measure == "success":
        mesh.set_clim(0, 1)
        bar.ax.yaxis.set_major_formatter(PercentFormatter(1))
    texts = style.figures(table[measure])
    if measure == "success":
        texts = [_percent(rate) for rate in table[measure]]
    # The cells must have room for their numbers.
    room = np.diff(x_edges).min() / np.ptp(ax.get_xlim())
    if len(ys) <= MAX_NUMBERED and room * 64 >= 1 + max(map(len, texts)):
        light = np.interp(0.6, [0, 1], mesh.get_clim())
        for a, b, value, text in zip(i, j, table[measure], texts, strict=True):
            colour = INK if value > light else "white"
            middle = x_edges[a : a + 2].mean(), y_edges[b : b + 2].mean()
            ax.text(*middle, text, color=colour, ha="center", va="center", size=7.5, clip_on=True)


def _percent(rate: float) -> str:
    """Only no success is 0, and only no failure is 100."""
    return f"{100 * (rate if rate in (0, 1) else np.clip(rate, 0.01, 0.99)):.0f}"


def _edges(values: Sequence[float]) -> np.ndarray:
    """Of cells that meet half way between the values."""
    x = np.array(values, float)
    if len(x) == 1:
        return x[0] + np.array([-0.5, 0.5])
    middles = (x[1:] + x[:-1]) / 2
    return np.array([2 * x[0] - middles[0], *middles, 2 * x[-1] - middles[-1]])


def _arena(ax: Axes, mesh: QuadMesh) -> None:
    floor = Rectangle((0, 0), LENGTH, BREADTH, fc="none", ec=INK, clip_on=False)
    ax.add_artist(floor)
    mesh.set_clip_path(floor)
    ax.plot([0, LENGTH], [BREADTH, BREADTH], color=INK, lw=4, solid_capstyle="butt", clip_on=False)
    ax.set(xlim=(0, LENGTH), ylim=(0, BREADTH), xlabel="start x (cm)", ylabel="start y (cm)")
    ax.set_title("the wall with the shapes", loc="center", size=8)
