"""The flow of a CTRNN's or CiTRuS's state under a constant observation, and its fixed points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from animatgym import checks
from animatgym.controllers.citrus import dense, sparse
from animatgym.controllers.citrus.controller import CiTRuSController
from animatgym.controllers.citrus.equations import share_of_gap
from animatgym.controllers.kernels import KernelController
from animatgym.controllers.networks import Networks
from animatgym.lanes import cast, compiled, lane
from animatgym.overrides import overrides

MAX_STARTS = 100_000
#: The most numbers that are worked on at once.
_CHUNK = 2**22
_NEWTON_STEPS = 40
_STEP_SIZES = 0.5 ** np.arange(8)
#: Half the span of a central difference. In float32, a smaller one is less exact.
_NUDGE = 2.0**-6
#: The error of a slope that is found in that way.
_SLOPE_ERROR = 1e-3
#: Points closer than this in every y are one.
_SAME = 0.02


class FixedPoint(NamedTuple):
    """A state at which every y equals its I.

    Attributes:
        state: each node's y.
        eigenvalues: of the flow's Jacobian, with the largest real part first.
        kind: "stable" if every real part is negative, "unstable" if some are positive and none
            negative, "saddle" if there are both, and otherwise "marginal".
        stable_in_steps: whether it attracts the policy itself, which moves in steps of `dt`. A long
            step can overshoot a point that is stable in the flow.
    """

    state: np.ndarray
    eigenvalues: np.ndarray
    kind: str
    stable_in_steps: bool


def check_has_flow(policy: object) -> None:
    if not (
        isinstance(policy, CiTRuSController)
        and policy.encoding.brain.update in (dense.update, sparse.update)
        and not overrides(policy, KernelController, "act")
    ):
        raise ValueError(
            "only a CTRNN, CiTRuS or VariableCiTRuS policy, with their own way of acting, has "
            f"a flow: not a {type(policy).__name__}"
        )


class _Field:
    """I and g at any states, from one step of the policy's own kernel."""

    def __init__(self, policy: CiTRuSController, observation: object) -> None:
        check_has_flow(policy)
        encoding = policy.encoding
        self._observation, batch = encoding.observations.rows(observation)
        if batch:
            raise ValueError("give one observation, not a batch")
        packed = encoding.pack([policy.genome])
        self._own = Networks(encoding, *packed, whole=True)
        # In this copy each y goes all the way to its I, even where its gate is shut.
        self._instant = Networks(encoding, *packed, whole=True)
        nodes = self._instant.nets.nodes  # type: ignore[attr-defined]
        nodes["gated"] = False
        nodes["share"] = 1
        first = policy.first_y
        self._y = slice(first, first + policy.nodes)
        self._g = slice(first + policy.nodes, first + 2 * policy.nodes)
        self._height = policy.memory.shape[-1]

    def gaps(self, states: np.ndarray) -> np.ndarray:
        """I - y, in the shape of `states`."""
        return self._after(self._instant, states, self._y) - states.astype(np.float32)

    def rates(self, states: np.ndarray) -> np.ndarray:
        """g, in the shape of `states`."""
        return self._after(self._own, states, self._g)

    def _after(self, networks: Networks, states: np.ndarray, wanted: slice) -> np.ndarray:
        """Some rows of the memory, after one step from each state."""
        flat = states.reshape(-1, states.shape[-1])
        found = np.empty(flat.shape)
        most = max(_CHUNK // (self._height + self._observation.size), 1)
        for first in range(0, len(flat), most):
            y = flat[first : first + most]
            memory = np.zeros((len(y), self._height), np.float32)
            memory[:, self._y] = y
            networks.arrange([len(y)])
            networks.set_memories(memory)
            networks.act(np.repeat(self._observation, len(y), axis=0))
            found[first : first + most] = networks.memories()[:, wanted]
        return found.reshape(states.shape)


def flow(policy: CiTRuSController, observation: object, states: ArrayLike) -> np.ndarray:
    """dy/dt of Eq. (1) at each state, in the shape of `states`. The policy is left alone.

    Args:
        policy: of a `CTRNN`, `CiTRuS` or `VariableCiTRuS`. It may have lesions and clamps.
        observation: one, as the env gives it.
        states: (..., nodes), values of y.
    """
    gaps, rates = gaps_and_rates(policy, observation, states)
    return rates * gaps


def gaps_and_rates(
    policy: CiTRuSController, observation: object, states: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """The two factors of the flow: I - y, and g."""
    field = _Field(policy, observation)
    states = _checked_states("states", states, policy.nodes)
    return field.gaps(states), field.rates(states)


def _checked_states(name: str, states: ArrayLike, nodes: int) -> np.ndarray:
    states = np.asarray(states, float)
    if states.shape[-1:] != (nodes,):
        raise ValueError(f"{name} must have the shape (..., {nodes}), not {states.shape}")
    if not (np.abs(states) < 1e20).all():
        raise ValueError(f"{name} must be finite, and below 1e20")
    return states


def fixed_points(
    policy: CiTRuSController, observation: object, *, starts: int | ArrayLike | None = None
) -> list[FixedPoint]:
    """The fixed points that Newton's method finds from many starts, in order of their states.

    A large network can have more than are found. A node whose rate is always 0 is taken to stay at
    y = 0, and has no eigenvalue. States that rest only because a gate is shut are not listed.

    Args:
        policy: of a `CTRNN`, `CiTRuS` or `VariableCiTRuS`. It may have lesions and clamps.
        observation: one, as the env gives it.
        starts: how many to draw, always in the same way; or states (count, nodes) to start from.
            By default 1,024, and fewer above 16 nodes.
    """
    field = _Field(policy, observation)
    n = policy.nodes
    p = policy.node_parameters
    moving = np.flatnonzero(p["ag"] + p["bg"] > 0)
    if starts is None:
        starts = int(np.clip(2**18 // n**2, 6, 1024))
    if np.ndim(starts) == 0:
        states = _drawn(field, p["c"], moving, checks.whole("starts", starts, 1, MAX_STARTS))
    else:
        states = _checked_states("starts", starts, n).reshape(-1, n) * np.isin(range(n), moving)
    if not len(moving):
        return [FixedPoint(np.zeros(n), np.zeros(0, complex), "marginal", False)]

    found = np.empty((0, n))
    most = max(_CHUNK // n**2, 1)
    for first in range(0, len(states), most):
        for root in _roots(field, states[first : first + most], moving):
            if not np.isclose(found, root, rtol=1e-4, atol=_SAME).all(axis=1).any():
                found = np.vstack([found, root])
    found = found[np.lexsort(found.round(2).T[::-1])]
    return [_classified(field, state, moving, policy.encoding.options["dt"]) for state in found]


def _drawn(field: _Field, c: np.ndarray, moving: np.ndarray, count: int) -> np.ndarray:
    """Nodes lie where they respond, or at the I that others give them. Some states then settle."""
    rng = np.random.default_rng(0)
    states = np.zeros((count, len(c)))
    spread = rng.uniform(0.5, 6, (count, 1))
    states[:, moving] = spread * rng.normal(size=(count, len(moving))) - c[moving]
    at_drive = rng.random((count, len(moving))) < rng.random((count, 1))
    states[:, moving] += at_drive * field.gaps(states)[:, moving]
    settling = states[::4]
    for _ in range(100):
        settling[:, moving] += 0.1 * field.gaps(settling)[:, moving]
    return states


def _slopes(field: _Field, states: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """(count, m, m): how I - y of each moving node follows the y of each."""
    nudges = np.zeros((len(moving), states.shape[1]))
    nudges[range(len(moving)), moving] = 1
    sizes = _NUDGE * np.maximum(np.abs(states[:, moving, None]) / 1000, 1)
    above = field.gaps(states[:, None] + sizes * nudges)
    below = field.gaps(states[:, None] - sizes * nudges)
    return ((above - below)[..., moving] / (2 * sizes)).transpose(0, 2, 1)


def _roots(field: _Field, states: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """Newton's method, with the best of several lengths for each step. The best roots are first."""
    states = states.copy()
    gaps = field.gaps(states)[:, moving]
    going = np.arange(len(states))
    for _ in range(_NEWTON_STEPS):
        slopes = _slopes(field, states[going], moving)
        slopes -= 1e-9 * np.eye(len(moving))  # on a line of fixed points it is singular
        steps = np.linalg.solve(slopes, -gaps[going, :, None])[..., 0].clip(-1e9, 1e9)
        tries = np.repeat(states[going, None], len(_STEP_SIZES), axis=1)
        tries[..., moving] += _STEP_SIZES[:, None] * steps[:, None]
        new_gaps = field.gaps(tries)[..., moving]
        sizes = np.linalg.norm(new_gaps, axis=2)
        better = np.flatnonzero(sizes.min(axis=1) < 0.999 * np.linalg.norm(gaps[going], axis=1))
        best = sizes[better].argmin(axis=1)
        going = going[better]
        states[going] = tries[better, best]
        gaps[going] = new_gaps[better, best]
        if not len(going):
            break
    errors = np.abs(gaps).max(axis=1) / (10 + np.abs(states).max(axis=1))
    order = errors.argsort()
    return states[order[errors[order] < 2e-6]]


def _classified(field: _Field, state: np.ndarray, moving: np.ndarray, dt: float) -> FixedPoint:
    # I - y is 0 here, so the slope of g does not count.
    slopes = _slopes(field, state[None], moving)[0]
    rates = field.rates(state)[moving]
    eigenvalues = np.linalg.eigvals(rates[:, None] * slopes).astype(complex)
    eigenvalues = eigenvalues[np.argsort(-eigenvalues.real, kind="stable")]
    margin = _SLOPE_ERROR * rates.min() + 1e-12 * rates.max()
    falling = eigenvalues.real < -margin
    if eigenvalues[0].real > margin:
        kind = "saddle" if falling.any() else "unstable"
    else:
        kind = "stable" if falling.all() else "marginal"

    shares = _shares(rates.astype(np.float32), np.float32(dt))
    multipliers = 1 + np.linalg.eigvals(shares[:, None] * slopes)
    attracts = np.abs(multipliers).max() < 1 - _SLOPE_ERROR * shares.min() - 1e-12
    return FixedPoint(state, eigenvalues, kind, bool(attracts))


@compiled
def _shares(rates: np.ndarray, dt: float) -> np.ndarray:
    shares = np.empty(len(rates))
    for i in range(len(rates)):
        shares[i] = lane(share_of_gap(cast(rates[i], np.float32), dt), 0)
    return shares
