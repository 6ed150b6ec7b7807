"""The phase portrait of a CTRNN or CiTRuS."""

from __future__ import annotations

import collections
import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box
from gymnasium.spaces.utils import flatten
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from animatgym import checks
from animatgym.controllers import lesions_of
from animatgym.controllers.citrus import CiTRuSController, FixedPoint, fixed_points
from animatgym.controllers.citrus.phase import check_has_flow, gaps_and_rates
from animatgym.episodes.players import check_policy
from animatgym.recording import ColumnTable
from animatgym.views import style
from animatgym.views.episode import Probes, record
from animatgym.views.figures import STEPS, Where, opened
from animatgym.views.style import BLUE, GREY, INK, ORANGE, PALE, RED, WINE

#: The search for fixed points takes a time that grows as the cube of this.
MAX_NODES = 256
GRID = 161
#: A fixed point lies in the drawn plane if it is this near to it in every other y.
IN_PLANE = 0.05
MARKS: dict[str, dict[str, Any]] = {
    "stable": {"marker": "o", "mfc": INK},
    "saddle": {"marker": "o", "mfc": INK, "fillstyle": "left", "markerfacecoloralt": "white"},
    "unstable": {"marker": "o", "mfc": "white"},
    "marginal": {"marker": "D", "mfc": GREY},
}


class _Path(NamedTuple):
    """An episode in the network's own space."""

    states: np.ndarray  # (steps + 1, nodes)
    observations: np.ndarray  # (steps, elements), that which led from each state to the next
    commonest: object  # of the observations, as the env gave it; among equals, the last


def phase_table(policy: CiTRuSController, observation: object = None) -> ColumnTable:
    """A row for each fixed point that `fixed_points` finds, as `phase_figure` marks them.

    Args:
        policy: of a `CTRNN`, `CiTRuS` or `VariableCiTRuS`.
        observation: one, as the env gives it, which stays the same. By default, all 0.
    """
    _check(policy)
    points = fixed_points(policy, _zeros(policy) if observation is None else observation)
    states = _states(points, policy.nodes)
    growths = [point.eigenvalues[0] if len(point.eigenvalues) else 0 for point in points]
    columns = {
        "kind": np.array([point.kind for point in points], str),
        "stable_in_steps": np.array([point.stable_in_steps for point in points], bool),
        "eigenvalue_real": np.real(np.array(growths, complex)),
        "eigenvalue_imaginary": np.abs(np.imag(np.array(growths, complex))),
    }
    return ColumnTable(columns | {f"state_{i}": y for i, y in enumerate(states.T)})


def _check(policy: CiTRuSController) -> None:
    check_has_flow(policy)
    if policy.nodes > MAX_NODES:
        raise ValueError(
            f"a phase portrait takes up to {MAX_NODES} nodes, not {policy.nodes:,}: use `flow`, "
            "and `fixed_points` with your own starts"
        )


def _zeros(policy: CiTRuSController) -> np.ndarray:
    space = policy.encoding.observation_space
    if not isinstance(space, Box):
        raise ValueError(f"give an observation: a {type(space).__name__} has no 0 to default to")
    return np.zeros(space.shape, space.dtype)


def _states(points: Sequence[FixedPoint], nodes: int) -> np.ndarray:
    return np.reshape([point.state for point in points], (-1, nodes))


@style.styled()
def phase_figure(
    policy: CiTRuSController,
    task: Where = None,
    seed: int | None = None,
    *,
    observation: object = None,
    nodes: Sequence[int] | None = None,
    through: ArrayLike | None = None,
    limits: ArrayLike | None = None,
) -> Figure:
    """The flow, nullclines and fixed points of a CTRNN or CiTRuS under a constant observation.

    Args:
        policy: of a `CTRNN`, `CiTRuS` or `VariableCiTRuS`.
        task, seed: as for `show`. With either, the path of that episode is drawn too.
        observation: one, as the env gives it. By default the episode's commonest, or else all 0.
        nodes: the two whose y are the axes; or one, for its dy/dt against y. By default 0 and 1.
        through: a y for each node, at which those that are not axes are held. By default, the
            fixed point nearest to the episode's end, or to 0; a stable one if there is any.
        limits: the (low, high) of y for each of `nodes`.
    """
    _check(policy)
    shown = _shown(nodes, policy.nodes)
    if through is not None:
        through = _finite("through", through, (policy.nodes,), "a y for each node")
    if limits is not None:
        limits = _finite("limits", limits, (len(shown), 2), "a (low, high) for each axis")
        if (np.diff(limits) <= 0).any():
            raise ValueError("in limits, each low must be below its high")
    path = None if task is None and seed is None else _play(policy, task, seed or 0)
    if observation is None:
        observation = path.commonest if path else _zeros(policy)

    points = fixed_points(policy, observation)
    states = _states(points, policy.nodes)
    origin = "as given"
    if through is None:
        through, origin = _anchor(points, path.states[-1] if path else None, policy.nodes)
    through = np.asarray(through)
    others = [i for i in range(policy.nodes) if i not in shown]
    in_plane = (np.abs(states - through)[:, others] < IN_PLANE).all(axis=1)
    if limits is None:
        limits = _limits(policy, shown, np.vstack([states, path.states]) if path else states)
    limits = np.asarray(limits)

    figure = style.blank(7.2, 5.4 if len(shown) == 2 else 4)
    ax = figure.add_subplot(xlabel=f"y of node {shown[0]}")
    draw = _plane if len(shown) == 2 else _line
    keys = draw(ax, policy, observation, shown, through, limits)
    held = _flat(policy, observation)
    if path:
        same = np.asarray(np.isclose(path.observations, held).all(axis=1))
        keys += _draw_path(ax, _places(path.states, shown), same)
    keys += _draw_points(ax, points, _places(states, shown), in_plane)
    style.legend(ax, keys)

    heading = "Phase portrait" + (" with lesions" if lesions_of(policy) else "")
    style.heading(figure, heading + style.some_of(len(shown), policy.nodes, "nodes"))
    notes = [f"The observation is held at {_listed(held)}."]
    if others:
        which = f"Node {others[0]} is" if len(others) == 1 else f"The other {len(others)} nodes are"
        notes.append(
            f"This is a slice. {which} held at y = {_listed(through[others])}, {origin}. "
            f"The fixed points{' and the path' if path else ''} are those of the whole network, "
            "projected; where the slice alone is at rest, the network need not be."
        )
    inside = ((states[:, shown] >= limits[:, 0]) & (states[:, shown] <= limits[:, 1])).all(axis=1)
    if not points:
        notes.append("No fixed point was found.")
    if not inside.all():
        notes.append(f"Fixed points beyond the limits: {(~inside).sum()}.")
    style.footnote(figure, " ".join(notes))
    return figure


def _shown(nodes: Sequence[int] | None, count: int) -> list[int]:
    if nodes is None:
        return list(range(min(count, 2)))
    if np.shape(nodes) not in ((1,), (2,)) or len(set(nodes)) < len(nodes):
        raise ValueError(f"nodes must be a list of one node or two different ones, not {nodes!r}")
    return [checks.whole("a node", node, 0, count - 1) for node in nodes]


def _finite(name: str, value: ArrayLike, shape: tuple[int, ...], what: str) -> np.ndarray:
    array = np.asarray(value, float)
    if array.shape != shape or not (np.abs(array) < 1e20).all():
        raise ValueError(f"{name} must be {what}: finite, and of the shape {shape}")
    return array


def _play(policy: CiTRuSController, task: Where, seed: int) -> _Path:
    seed = checks.whole("seed", seed, 0, 2**64 - 1)
    probes = Probes(copy.deepcopy, lambda _: np.ravel(policy.y).astype(float), lambda: None)
    with opened(policy, task) as (env, _):
        check_policy(env, policy)
        episode = record(env, policy, seed, STEPS, probes)
    seen = episode.world[:-1]
    flat = np.array([_flat(policy, observation) for observation in seen])
    counts = collections.Counter(row.tobytes() for row in flat)
    step = max(reversed(range(len(seen))), key=lambda t: counts[flat[t].tobytes()])
    return _Path(np.array(episode.brain), flat, seen[step])


def _flat(policy: CiTRuSController, observation: object) -> np.ndarray:
    return np.asarray(flatten(policy.encoding.observation_space, observation))


def _anchor(points: list[FixedPoint], end: np.ndarray | None, nodes: int) -> tuple[np.ndarray, str]:
    """The state that the slice goes through, and what to say of it."""
    near = np.zeros(nodes) if end is None else end
    if not points:
        return near, "as at the start" if end is None else "as at the episode's end"
    best = min(points, key=lambda p: (p.kind != "stable", np.linalg.norm(p.state - near)))
    return best.state, f"as at {'a stable' if best.kind == 'stable' else 'a'} fixed point"


def _limits(policy: CiTRuSController, shown: list[int], states: np.ndarray) -> np.ndarray:
    """Room for these states, for the start, and for the range in which each node responds."""
    middle = -policy.node_parameters["c"]
    held = np.vstack([states, np.zeros(policy.nodes), middle - 3, middle + 3])[:, shown]
    margin = 0.15 * np.ptp(held, axis=0)
    return np.column_stack([held.min(axis=0) - margin, held.max(axis=0) + margin])


def _places(states: np.ndarray, shown: list[int]) -> np.ndarray:
    """(n, 2). With one node, states lie on the line where dy/dt is 0."""
    return np.pad(states[:, shown], ((0, 0), (0, 2 - len(shown))))


def _listed(values: np.ndarray) -> str:
    if len(values) > 1 and not np.ptp(values.astype(float)):
        return f"{values[0]:z.3g} in every element"
    more = f" and {len(values) - 6:,} more" if len(values) > 6 else ""
    return ", ".join(f"{x:z.3g}" for x in values[:6]) + more


def _plane(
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
        if (shut := rates[..., node] == 0).any():
            ax.contourf(x, y, shut, [0.5, 1.5], colors=colour, alpha=0.12, zorder=0)
            keys.append(Patch(fc=colour, alpha=0.12, label=f"node {node} has a rate of 0"))
    ax.set(xlim=limits[0], ylim=limits[1], ylabel=f"y of node {shown[1]}")
    return keys


def _line(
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


def _draw_path(ax: Axes, places: np.ndarray, same: np.ndarray) -> list[Any]:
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


def _draw_points(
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
