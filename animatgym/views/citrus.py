"""A CiTRuS or CTRNN as a graph with its product links, and the traces of y and g."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import FigureBase
from numpy.typing import ArrayLike

from animatgym.controllers.citrus import CiTRuSController, Link
from animatgym.views import graphs, traces
from animatgym.views.episode import Panel, Recording, Update
from animatgym.views.gif import Overlay
from animatgym.views.style import GREY, INK, PALE, SKY, key, legend, some_of

#: A graph has at most so many lines, of which a product takes 3, and so many nodes and inputs.
MAX_LINES, MAX_VERTICES = 36, 14
MAX_TRACES = 10
RADIUS, JUNCTION = 10.0, 4.5  # points
TITLES = {"I": "Links into I, which y follows", "Ig": "Links into Ig, which sets the rate g"}

#: The places that a product's junction can take.
_SPOTS = np.vstack([radius * graphs.ring(int(60 * radius)) for radius in np.arange(1, 8) / 10])


def probe(policy: CiTRuSController) -> np.ndarray:
    return np.array([policy.y, policy.g])


def _sources(link: Link) -> list[str]:
    """Two for a product, and else one."""
    return [name for name in (link.first, link.second) if name != "1"] or ["1"]


def _strongest(links: dict[str, list[Link]], nodes: int) -> tuple[list[Link], list[str]]:
    """The links of each term that fit in its graph, and the graphs' nodes and then inputs."""
    best = [heapq.nlargest(MAX_LINES, some, lambda x: abs(x.weight)) for some in links.values()]
    chosen = []
    vertices = {"z0"}
    lines = dict.fromkeys(links, 0)
    for link in filter(None, itertools.chain(*itertools.zip_longest(*best))):
        wider = vertices | {*_sources(link), f"z{link.target}"}
        lines[link.term] += 2 * len(_sources(link)) - 1
        if len(wider) <= MAX_VERTICES and lines[link.term] <= MAX_LINES:
            chosen.append(link)
            vertices = wider
    others = [f"z{i}" for i in range(nodes) if f"z{i}" not in vertices]
    vertices.update(others[: MAX_VERTICES - len(vertices)])
    return chosen, sorted(vertices, key=lambda name: (-ord(name[0]), int(name[1:] or 0)))


def _crowding(points: ArrayLike, room: float) -> np.ndarray:
    """For each of `_SPOTS`, how far these points reach into the room round it."""
    return (room - np.linalg.norm(_SPOTS[:, None] - np.asarray(points), axis=2)).clip(0).sum(axis=1)


def _links(ax: Axes, chosen: list[Link], at: dict[str, np.ndarray]) -> None:
    taken = list(at.values())
    repeats = Counter[tuple[str, int]]()
    lines = [np.empty((0, 2))]  # points along the arrows so far
    for link in sorted(chosen, key=lambda link: len(_sources(link))):
        sources = [at[name] for name in _sources(link)]
        target = at[f"z{link.target}"]
        strength = link.weight / abs(chosen[0].weight)
        if len(sources) == 1:
            pair = _sources(link)[0], link.target
            repeats[pair] += 1  # two links may join the same pair
            graphs.link(ax, sources[0], target, strength, RADIUS, target, 0.1 * repeats[pair])
            lines.append(graphs.arc(sources[0], target, 0.1 * repeats[pair]))
            continue
        # As near as can be to the three ends, without crowding what is there already.
        crowding = _crowding(taken, 0.3) + _crowding(np.vstack(lines), 0.12)
        pull = np.linalg.norm(_SPOTS - (sources[0] + sources[1] + target) / 3, axis=1)
        taken.append(spot := _SPOTS[(pull + 6 * crowding).argmin()])
        for source, bend in zip(sources, (0.15, -0.15), strict=True):
            graphs.link(ax, source, spot, 0.3, 0, bend=bend, color=GREY, arrowstyle="-", zorder=0)
        graphs.link(ax, spot, target, strength, RADIUS, shrinkA=0)
        lines.append(graphs.arc(spot, target))
        ax.plot(*spot, "o", ms=2 * JUNCTION, mfc="white", mec=INK, mew=0.8)
        ax.plot(*spot, "x", ms=JUNCTION, mec=INK, mew=0.9)


def _vertices(ax: Axes, at: dict[str, np.ndarray], motors: int) -> None:
    for name, place in at.items():
        node = name[0] == "z"
        motor = node and int(name[1:]) < motors
        look: Any = {"mfc": "white" if node else PALE, "mec": INK, "mew": 2.2 if motor else 0.8}
        ax.plot(*place, "o" if node else "s", ms=RADIUS * (2 if node else 1.8), **look)
        label = name.removeprefix("z") if name != "1" else "one"
        size = 9 if len(label) < 3 else 6.5
        ax.text(place[0], place[1], label, ha="center", va="center_baseline", size=size)
    ax.set(xlim=(-1.28, 1.28), ylim=(-1.28, 1.28), aspect="equal")
    ax.set_axis_off()


def _graphs(part: FigureBase, policy: CiTRuSController, shaded: bool) -> Callable[..., list[Any]]:
    """A graph for each term that has links. The result shades their nodes for a y and a g."""
    links: dict[str, list[Link]] = {"I": []}
    for link in policy.links:
        if link.weight:
            links.setdefault(link.term, []).append(link)
    axes: Any = part.subplots(1, len(links), squeeze=False)[0]
    chosen, vertices = _strongest(links, policy.nodes)
    at = dict(zip(vertices, graphs.ring(len(vertices)), strict=True))
    numbers = [int(name[1:]) for name in vertices if name[0] == "z"]
    places = graphs.ring(len(vertices))[: len(numbers)]
    shades = []
    for ax, term in zip(axes, links, strict=True):
        drawn = [link for link in chosen if link.term == term]
        total = len(links[term])
        _links(ax, drawn, at)
        _vertices(ax, at, policy.encoding.actions.size)
        shades.append(ax.scatter(*places.T, (2 * RADIUS) ** 2, "none", ec=INK, lw=0.8, zorder=2.5))
        count = (
            f"{len(drawn)} strong ones of {total:,}" if len(drawn) < total else f"{total} in all"
        )
        left_out = some_of(len(numbers), policy.nodes, "nodes")
        ax.set_title(f"{TITLES[term]}\n{count}{left_out}", size=9, loc="center")
    keys = [
        key("node", marker="o", mfc="white", ms=8, mew=0.8),
        key("motor node", marker="o", mfc="white", ms=8, mew=2.2),
        key("input", marker="s", mfc=PALE, ms=7, mew=0.8),
        *graphs.sign_keys("positive weight", "negative weight"),
    ]
    if any(len(_sources(link)) == 2 for link in chosen):
        keys += [key("product", marker="x", ms=JUNCTION), key("its factors", GREY, linewidth=0.7)]
    if shaded:
        meaning = "high y + c" + (" (left),\nor high g (right)" if "Ig" in links else "")
        keys.append(key(meaning, marker="o", mfc=to_rgba(SKY, 0.5), ms=8, mew=0.8))
    legend(axes[-1], keys)
    p = policy.node_parameters
    labels = Overlay(text for ax in axes for text in ax.texts)

    def update(y: np.ndarray, g: np.ndarray) -> list[Any]:
        levels = (1 + np.tanh((y + p["c"]) / 2)) / 2, g / (p["ag"] + p["bg"]).clip(1e-9)
        for shade, level in zip(shades, levels, strict=False):
            shade.set_facecolor([to_rgba(SKY, 0.5 * x) for x in level[numbers].clip(0, 1)])
        return [*shades, labels]

    return update


def network(part: FigureBase, policy: CiTRuSController) -> None:
    _graphs(part, policy, shaded=False)


def _running(part: FigureBase, episode: Recording) -> Update:
    update = _graphs(part, episode.policy, shaded=True)
    return lambda moment: update(*episode.brain[moment])


def _traces(part: FigureBase, episode: Recording) -> Update:
    policy = episode.policy
    values = np.array(episode.brain)[:, :, :MAX_TRACES]
    values[0, 1] = np.nan  # there is no g before the first step
    motors = policy.encoding.actions.size
    shown = values.shape[2]
    names = [f"{'motor ' * (i < motors)}{i}" for i in range(shown)]
    cursors = []
    for k, (ax, title) in enumerate(zip(part.subplots(1, 2), ("State y", "Rate g"), strict=True)):
        traces.stack(ax, values[:, k], names)
        ax.set_title(title + some_of(shown, policy.nodes, "nodes"))
        cursors.append(traces.timeline(ax, episode.steps))
    return lambda moment: [line for cursor in cursors for line in cursor(moment)]


NETWORK = Panel(_running, 8.2, 3.5)
ACTIVITY = [Panel(_traces, 9.6, 2.5)]
