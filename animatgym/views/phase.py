"""The phase portrait of a CTRNN or CiTRuS."""

from __future__ import annotations

import collections
import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box
from gymnasium.spaces.utils import flatten
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from animatgym import checks
from animatgym.controllers import lesions_of
from animatgym.controllers.citrus import CiTRuSController, FixedPoint, fixed_points
from animatgym.controllers.citrus.phase import check_has_flow
from animatgym.episodes.players import check_policy
from animatgym.recording import ColumnTable
from animatgym.views import portraits, style
from animatgym.views.episode import Probes, record
from animatgym.views.figures import STEPS, Where, opened

#: The search for fixed points takes a time that grows as the cube of this.
MAX_NODES = 256
MAX_LISTED = 8
#: A fixed point lies in the drawn plane if it is this near to it in every other y.
IN_PLANE = 0.05


class _Path(NamedTuple):
    """An episode in the network's own space."""

    states: np.ndarray  # (steps + 1, nodes)
    observations: np.ndarray  # (steps, elements), that which led from each state to the next
    commonest: object  # of the observations, as the env gave it; among equals, the last
    source: str  # what to say of that one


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
    source = ""
    if observation is None:
        observation = path.commonest if path else _zeros(policy)
        source = path.source if path else ""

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
    draw = portraits.draw_plane if len(shown) == 2 else portraits.draw_line
    keys = draw(ax, policy, observation, shown, through, limits)
    held = _flat(policy, observation)
    if path:
        same = np.asarray(np.isclose(path.observations, held).all(axis=1))
        keys += portraits.draw_path(ax, _places(path.states, shown), same)
    keys += portraits.draw_points(ax, points, _places(states, shown), in_plane)
    style.legend(ax, keys)

    heading = "Phase portrait" + (" with lesions" if lesions_of(policy) else "")
    style.heading(figure, heading + style.some_of(len(shown), policy.nodes, "nodes"))
    notes = [f"The observation is held at {_listed(held)}{source}."]
    if others:
        which = f"Node {others[0]} is" if len(others) == 1 else f"The other {len(others)} nodes are"
        notes.append(
            f"This is a slice. {which} held at y = {_listed(through[others])}, {origin}. "
            f"The fixed points{' and the path' if path else ''} are those of the whole network, "
            "projected; where the slice alone is at rest, the network need not be."
        )
    inside = ((states[:, shown] >= limits[:, 0]) & (states[:, shown] <= limits[:, 1])).all(axis=1)
    if not points:
        notes.append("The search found no fixed point.")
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
    source = f", as in {max(counts.values()):,} of the episode's {len(seen):,} steps"
    source = source if max(counts.values()) > 1 else ", as in the episode's last step"
    return _Path(np.array(episode.brain), flat, seen[step], source)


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
    if len(values) > MAX_LISTED:
        return f"{len(values):,} values from {values.min():z.3g} to {values.max():z.3g}"
    return ", ".join(f"{x:z.3g}" for x in values)
