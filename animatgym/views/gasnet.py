"""A GasNet on its plane with its gas clouds, and the traces of its nodes (Figure 2)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import to_rgba, to_rgba_array
from matplotlib.figure import FigureBase
from matplotlib.patches import Annulus, Circle, Patch

from animatgym.controllers import lesions_of
from animatgym.controllers.gasnet import EXPONENTIAL, GasNetController, tabulate
from animatgym.controllers.gasnet.structure import wiring
from animatgym.views import graphs, traces
from animatgym.views.episode import Panel, Recording, Update
from animatgym.views.gif import Overlay
from animatgym.views.style import GREY, INK, ORANGE, SKY, key, legend, legend_below, some_of

MAX_NODES = 60
MAX_TRACES = 20
GASES = (ORANGE, SKY, "#009E73", "#CC79A7")
#: The outline of each gas's clouds, for a picture that is printed in grey.
DASHES = ("-", ":", "--", "-.")
#: A cloud is this many discs, one inside another.
SHELLS = 5
#: A cloud that has no edge is drawn out to this many radii.
FARTHEST = 3.0
RADIUS = 5.5  # of a node, in points


def probe(policy: GasNetController) -> np.ndarray:
    """O and T of each node."""
    return np.array([policy.outputs, policy.emission])


def _chosen(live: np.ndarray, most: int) -> np.ndarray:
    """At most so many nodes, in order. Live ones are preferred."""
    return np.sort(np.argsort(~live, kind="stable")[:most])


def _plane(
    part: FigureBase, policy: GasNetController, running: bool
) -> Callable[[np.ndarray, np.ndarray], list[Any]]:
    """Draw the network. The result sets its nodes' outputs O and time courses T."""
    p = policy.parameters
    _, gas_links, emitters, live = wiring(policy)
    shown = _chosen(live, MAX_NODES)
    ax = part.add_subplot(aspect="equal")
    places, centres = (np.column_stack([p[f"{x}x"], p[f"{x}y"]]) for x in ("", "cloud_"))
    # A network that was set by hand need not have been given places.
    spatial = policy.variant.cloud is not None and bool((places != places[0]).any())
    if spatial:
        low = min(places.min(), 0)
        high = max(places.max(), 1)
        ax.set(xlabel="x", ylabel="y")
        ax.spines[:].set(visible=True, color=GREY)
    else:
        places[shown] = graphs.ring(len(shown))
        low = -1.1
        high = 1.1
        ax.set_axis_off()
    limits = low - 0.08 * (high - low), high + 0.08 * (high - low)
    ax.set(xlim=limits, ylim=limits)

    among = np.ix_(shown, shown)
    weights = p["weights"][among] / (np.abs(p["weights"]).max() or 1)
    pairs = graphs.strongest(weights)
    sides = np.zeros((2, policy.nodes, 2))
    sides[:, shown] = graphs.free_sides(places[shown], pairs, 0.06 * (high - low))
    for (i, j), weight in zip(shown[pairs], weights[tuple(pairs.T)], strict=True):
        alpha = 1 if live[i] and live[j] else 0.25
        graphs.link(ax, places[j], places[i], weight, RADIUS, sides[1, i], alpha=alpha)
    if not spatial:
        for i, j in shown[graphs.strongest((p["spread"] * gas_links)[among])]:
            look: Any = {
                "color": GASES[p["gas"][j] - 1],
                "bend": 0.3,
                "zorder": 0,
            }
            graphs.link(ax, places[j], places[i], p["spread"][i, j].clip(0, 1), RADIUS, **look)
    left_out = some_of(len(shown), policy.nodes, "nodes")
    ax.set_title("Network" + (left_out or some_of(len(pairs), (weights != 0).sum(), "links")))

    sources = shown[emitters[shown]]
    sources = sources[~np.isin(p["gas"][sources], list(lesions_of(policy).gases))]  # no cloud
    clouds, opacity = _clouds(ax, policy, sources, centres if spatial else places, spatial)
    colours = to_rgba_array(GASES)[p["gas"][sources] - 1].repeat(SHELLS, axis=0)
    kinds = np.where(shown < policy.encoding.params["motors"], "s", "o")
    kinds[p["sensor"][shown] >= 0] = "D"
    groups = []
    for marker in np.unique(kinds):
        group = shown[kinds == marker]
        look = {"s": (RADIUS * (2 if marker == "o" else 1.7)) ** 2, "zorder": 5, "linewidths": 1}
        edges = np.where(live[group], INK, "#BBBBBB").tolist()
        groups.append((group, ax.scatter(*places[group].T, marker=marker, ec=edges, **look)))
    for i in shown:
        look = {"color": INK if live[i] else GREY, "weight": "bold", "size": 8, "zorder": 3}
        look |= {"ha": "center", "va": "center_baseline", "textcoords": "offset points"}
        ax.annotate(str(i), places[i], 12.5 * sides[0, i], in_layout=False, **look)
    _legend(ax, policy.variant.gas_count if len(sources) else 0, running)
    fixed = Overlay([*ax.patches, *ax.texts, *(ax.spines.values() if spatial else ())])

    def update(outputs: np.ndarray, courses: np.ndarray) -> list[Any]:
        colours[:, 3] = (courses[sources, None] * opacity).ravel()
        clouds.set_facecolor(colours.tolist())
        for group, nodes in groups:
            grey = (1 - outputs[group, None].clip(-1, 1)) / 2 * np.ones(3)
            nodes.set_facecolor(np.where(live[group, None], grey, 0.75 + grey / 4).tolist())
        return [clouds, fixed, *(nodes for _, nodes in groups)]

    return update


def _clouds(
    ax: Axes, policy: GasNetController, sources: np.ndarray, centres: np.ndarray, spatial: bool
) -> tuple[PatchCollection, np.ndarray]:
    """The discs of each source's cloud, and the opacity that each adds at T = 1. With no plane
    there is no cloud, and a halo shows T."""
    p = policy.parameters
    cloud = policy.variant.cloud or EXPONENTIAL
    reach = min(cloud.reach, FARTHEST)
    radii = reach * p["radius"] if spatial else np.full(policy.nodes, 0.16)
    if cloud.uniform and spatial:
        radii = np.full(policy.nodes, 4 * np.ptp(ax.get_xlim()))
    edges = 1 - np.arange(SHELLS) / SHELLS
    levels = np.nan_to_num(tabulate.levels(cloud, reach * (edges - 0.5 / SHELLS)))
    # Discs pile up towards the centre. A cloud that thins out towards it needs rings.
    piles = (np.diff(levels) >= 0).all()
    shells = [
        Circle(centres[j], radii[j] * edge)
        if piles
        else Annulus(centres[j], radii[j] * edge, float(radii[j] * min(edge, 1 / SHELLS)))
        for j in sources
        for edge in edges
    ]
    clouds = PatchCollection(shells, linewidths=0, zorder=-1, in_layout=False)
    ax.add_collection(clouds, autolim=False)
    if spatial and cloud.reach <= FARTHEST:
        for j in sources:
            gas = p["gas"][j] - 1
            look: Any = {"ec": GASES[gas], "ls": DASHES[gas], "fill": False, "lw": 0.7}
            ax.add_artist(Circle(centres[j], float(radii[j]), in_layout=False, **look))
    # Where many clouds pile up, each is thinner, so that the network still shows.
    deepest = cloud.peak + p["spread"][:, sources].sum(axis=1).max() * spatial
    thinning = 0.9 / max(deepest**0.3 if cloud.scale else 1.5 * deepest, 1, levels.max())
    return clouds, (thinning * (np.diff(levels, prepend=0) if piles else levels)).clip(0, 1)


def _gas_keys(labels: str, count: int) -> list[Patch]:
    return [
        Patch(fc=to_rgba(colour, 0.6), ec=colour, ls=dashes, label=labels.format(gas))
        for gas, colour, dashes in zip(range(1, count + 1), GASES, DASHES, strict=False)
    ]


def _legend(ax: Axes, gases: int, running: bool) -> None:
    keys: list[Any] = [
        key("motor", marker="s", mfc="white"),
        key("sensor", marker="D", mfc="white", ms=5),
        key("not live", "#BBBBBB", "o", mfc="white"),
        *graphs.sign_keys("excitatory", "inhibitory"),
    ]
    if running:
        keys += [key("O = +1", marker="o"), key("O = \N{MINUS SIGN}1", marker="o", mfc="white")]
    keys += _gas_keys("gas {}", gases)
    legend(ax, keys)


def network(part: FigureBase, policy: GasNetController) -> None:
    """With white nodes, and every cloud at its full strength."""
    _plane(part, policy, running=False)(-np.ones(policy.nodes), np.ones(policy.nodes))


def _running(part: FigureBase, episode: Recording) -> Update:
    update = _plane(part, episode.policy, running=True)
    return lambda moment: update(*episode.brain[moment])


def _traces(part: FigureBase, episode: Recording) -> Update:
    policy: Any = episode.policy
    ax = part.add_subplot()
    p = policy.parameters
    live = wiring(policy).live
    shown = np.flatnonzero(live)[:MAX_TRACES]
    outputs, courses = np.array(episode.brain).transpose(1, 0, 2)
    motors = policy.encoding.params["motors"]
    names = [
        f"{'motor ' if i < motors else 'sensor ' if p['sensor'][i] >= 0 else ''}{i}" for i in shown
    ]
    traces.stack(ax, outputs[:, shown], names, (-1, 1))
    numbers = range(1, policy.variant.gas_count + 1)
    gases = np.array([courses * (p["gas"] == gas) @ p["spread"][shown].T for gas in numbers])
    for gas, level in lesions_of(policy).gases.items():
        gases[gas - 1] = level
    most = gases.max()
    for levels, colour in zip(gases / (most or 1), GASES, strict=False):
        for row in np.flatnonzero(levels.any(axis=0)):
            floor = traces.height(row, np.zeros(1))
            top = traces.height(row, levels[:, row])
            ax.fill_between(
                np.arange(len(levels)), floor, top, color=colour, alpha=0.6, linewidth=0
            )
    ax.set_title("Live nodes" + some_of(len(shown), live.sum(), "nodes"))
    keys = [key("output O, \N{MINUS SIGN}1 to 1", linewidth=0.8)]
    gas_keys = _gas_keys(f"gas {{}}, 0 to {most:.2g}", len(numbers)) if most else []
    if len(gas_keys) > 2:  # too many for one line
        part.legend(handles=[*keys, *gas_keys], loc="outside lower center", ncols=2)
    else:
        legend_below(part, [*keys, *gas_keys])
    return traces.timeline(ax, episode.steps)


NETWORK = Panel(_running, 5.2, 4.0)
ACTIVITY = [Panel(_traces, 4.4, 4.0)]
