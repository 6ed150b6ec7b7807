"""Single lesions: what a policy scores without each of its parts in turn."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sized
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from animatgym import checks
from animatgym.controllers import Controller, lesions_of
from animatgym.evolve import Task
from animatgym.recording import ColumnTable
from animatgym.views import scores, style
from animatgym.views.style import BLUE, GREY, INK, ORANGE, PALE, SKY, WINE

#: Each keyword of `lesioned`, with the word, the colour and the marker of one such part.
KINDS = {
    "nodes": ("node", BLUE, "o"),
    "gases": ("gas", WINE, "D"),
    "sensors": ("sensor", ORANGE, "s"),
    "links": ("link", SKY, "^"),
}
#: A picture names up to so many parts; of more, it names the worst few.
MAX_NAMED, WORST = 40, 20
ROW = 0.19  # inches

Parts = str | Iterable[str] | Mapping[str, Iterable[Any]] | None


def lesion_table(
    policy: Controller,
    task: Task | str | None = None,
    *,
    parts: Parts = None,
    trials: int | None = None,
) -> ColumnTable:
    """The unseen score of a policy, and then a row for each part that is lesioned alone.

    Args:
        policy: any that has `lesionable` and `lesioned`.
        task: a Task, a task's name or a Gymnasium id; by default the policy's own.
        parts: some of "nodes", "gases", "sensors" and "links"; or a dict from those to the parts'
            names. By default, all that `lesionable` lists.
        trials: how many of the trials of `score`, which are the same in each row. By default 256,
            or 16 where they are not fused.
    """
    chosen = _chosen(policy, parts)
    task = scores.task_for(policy, task)
    trials = scores.trials_for(task, policy, trials, len(chosen), "lesions")
    if isinstance(parts, Mapping):  # a wrong name is refused before any trial is run
        policy.lesioned(**{kind: [x for k, x in chosen if k == kind] for kind in dict(chosen)})

    whole, before = scores.scored(task, policy, trials)
    label = "as given" if lesions_of(policy) else "intact"
    names: scores.Scored = {"lesion": label, "kind": "none", "part": None}
    rows = [names | whole | _change(before, before)]
    for kind, part in chosen:
        row, after = scores.scored(task, policy.lesioned(**{kind: [part]}), trials)
        names = {"lesion": _label(kind, part), "kind": kind, "part": part}
        rows.append(names | row | _change(before, after))
    return scores.as_table(rows)


def _chosen(policy: Controller, parts: Parts) -> list[tuple[str, Any]]:
    if not hasattr(policy, "lesionable"):
        raise ValueError(
            f"a {type(policy).__name__} has no `lesionable`, and so no parts to lesion: give a "
            "policy from `animatgym.load` or an encoding's `build`"
        )
    offered = policy.lesionable()
    kinds = list(KINDS) if parts is None else [parts] if isinstance(parts, str) else list(parts)
    chosen: list[tuple[str, Any]] = []
    for kind in dict.fromkeys(kinds):
        checks.exactly("kind of part", kind, KINDS)
        names = parts[kind] if isinstance(parts, Mapping) else offered.get(kind, [])
        if isinstance(names, str) or not isinstance(names, Iterable):
            raise ValueError(f"{kind} must be a list, such as [{names!r}], not {names!r}")
        if isinstance(names, Sized):  # before they take any memory
            scores.check_rows(len(chosen) + len(names), "lesions")
        chosen += [(kind, name) for name in names]
    if not chosen:
        others = ", ".join(kind for kind in KINDS if offered.get(kind)) or "none"
        raise ValueError(f"there is nothing to lesion among {kinds}: this policy offers {others}")
    return chosen


def _label(kind: str, part: object) -> str:
    if kind == "links" and isinstance(part, tuple | list | np.ndarray):
        part = " \N{RIGHTWARDS ARROW} ".join(map(str, part))
    # As in a link, x3 is element 3 of the observation. It is not node 3.
    return f"{KINDS[kind][0]} {'x' if kind == 'sensors' else ''}{part}"


def _change(before: np.ndarray, after: np.ndarray) -> scores.Scored:
    """Trial by trial, which takes the luck of the trials out of the interval."""
    return scores.mean_columns("change", after - before) | {"changed": (after != before).mean()}


@style.styled()
def lesion_figure(
    policy: Controller | ColumnTable,
    task: Task | str | None = None,
    *,
    parts: Parts = None,
    trials: int | None = None,
) -> Figure:
    """The unseen success and return after each single lesion, the worst first.

    Args:
        policy: as for `lesion_table`; or that table, or some of its rows with the first.
        task, parts, trials: as for `lesion_table`.
    """
    if (table := scores.given_table(policy)) is not None:
        scores.refuse_beside_table(task=task, parts=parts, trials=trials)
    else:
        assert not isinstance(policy, ColumnTable)
        table = lesion_table(policy, task, parts=parts, trials=trials)
    whole = table[table["kind"] == "none"]
    cut = table[table["kind"] != "none"]
    if whole.rows != 1 or not cut.rows:
        raise ValueError("the table must have the row of the intact policy, and some lesions")
    measures = [name for name in ("success", "return") if name in table]
    cut = cut[np.lexsort([-cut["changed"], *(cut[name] for name in reversed(measures))])]
    many = cut.rows > MAX_NAMED
    named = cut[:WORST] if many else cut

    heights = [0.85 + ROW * (named.rows + 1), *([2.0] if many else [])]
    figure = style.blank(8 if len(measures) == 2 else 6.4, sum(heights) + 0.65)
    strips = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    _rows(strips[0], whole, named, measures)
    if many:
        _ranked(strips[1], whole, cut, measures)
    which = f"The worst {WORST} of {cut.rows:,} single lesions" if many else "Single lesions"
    style.heading(figure, f"{which}, each on {scores.which_trials(table)}")

    present = [look for kind, look in KINDS.items() if kind in cut["kind"]]
    keys: list[Any] = [style.key(*look) for look in present]
    if not cut["changed"].all():
        keys.append(style.key("changes no return", GREY, "o", mfc="white"))
    keys.append(style.key("95% interval", GREY))
    keys.append(Patch(fc=PALE, label=f"{whole['lesion'][0]}, with its interval"))
    style.legend_below(figure, keys)
    return figure


def _rows(part: FigureBase, whole: ColumnTable, cut: ColumnTable, measures: list[str]) -> None:
    """A named row for each lesion, below that of the whole policy."""
    axes = part.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    places = np.arange(cut.rows + 1)
    rows = ColumnTable({name: np.concatenate([whole[name], cut[name]]) for name in cut})
    for ax, name in zip(axes, measures, strict=True):
        values = rows[name]
        ax.axvspan(whole[f"{name}_low"][0], whole[f"{name}_high"][0], color=PALE, lw=0)
        ax.axvline(values[0], color=INK, linewidth=0.8)
        ax.hlines(places, rows[f"{name}_low"], rows[f"{name}_high"], color=GREY, linewidth=1.6)
        ax.plot(values[0], 0, "o", color=INK, ms=5)
        _marks(ax, cut, values[1:], places[1:], size=5)
        ax.grid(axis="y", color=PALE, linewidth=0.5)
        ax.set(title=name.capitalize(), ylim=(cut.rows + 0.6, -0.6), axisbelow=True)
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
        if name == "success":
            ax.set_xlim(-0.04, 1.04)
            ax.xaxis.set_major_formatter(PercentFormatter(1))
        texts = [f"{x:.1%}" for x in values] if name == "success" else style.figures(values)
        numbers = ax.secondary_yaxis("right")
        numbers.set_ticks(places, texts)
        numbers.tick_params(length=0)
        numbers.spines["right"].set_visible(False)
    axes[0].set_yticks(places, [style.brief(label) for label in rows["lesion"]])


def _ranked(part: FigureBase, whole: ColumnTable, cut: ColumnTable, measures: list[str]) -> None:
    """Every lesion, without its name."""
    axes = part.subplots(1, len(measures), squeeze=False)[0]
    ranks = np.arange(1, cut.rows + 1)
    for ax, name in zip(axes, measures, strict=True):
        ax.axhspan(whole[f"{name}_low"][0], whole[f"{name}_high"][0], color=PALE, lw=0)
        ax.axhline(whole[name][0], color=INK, linewidth=0.8)
        ax.vlines(ranks, cut[f"{name}_low"], cut[f"{name}_high"], color=GREY, linewidth=0.4)
        _marks(ax, cut, ranks, cut[name], size=2.5)
        ax.set(title=f"{name.capitalize()}, for all {cut.rows:,} lesions", xlabel="rank")
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
        if name == "success":
            ax.set_ylim(-0.04, 1.04)
            ax.yaxis.set_major_formatter(PercentFormatter(1))


def _marks(ax: Axes, cut: ColumnTable, x: np.ndarray, y: np.ndarray, size: float) -> None:
    for kind, (_, colour, marker) in reversed(KINDS.items()):  # the many links lie lowest
        for face, among in ((colour, cut["changed"] > 0), ("white", cut["changed"] == 0)):
            rows = among & (cut["kind"] == kind)
            ax.plot(x[rows], y[rows], marker, color=colour, mfc=face, ms=size, mew=size / 5)
