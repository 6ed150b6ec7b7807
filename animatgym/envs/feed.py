"""The feed plane: harvest as much as possible in 20 steps (Pyka et al. 2012, section 5.1)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from animatgym import checks
from animatgym.envs.base import KernelEnv
from animatgym.envs.dynamics import Dynamics, state
from animatgym.lanes import (
    Fields,
    Lanes,
    Params,
    Rows,
    cast,
    clip,
    exp2,
    floor,
    gather,
    kernel,
    maximum,
    minimum,
    record,
    scatter,
    uniform,
)

#: Cell (i, j) covers x in i..i + 1 and y in j..j + 1, and is number SIDE * i + j.
SIDE = 10
CELLS = SIDE * SIDE
_CENTRES = np.arange(SIDE, dtype=np.float32) + 0.5

STATE = state(x="f4", y="f4", feed=("f4", CELLS))


@kernel
def start(p: Params, s: Fields, seed: Lanes) -> None:
    s.x = s.y = SIDE / 2
    if not math.isnan(p.field[0]):
        for cell in range(CELLS):
            s.feed[cell] = p.field[cell]
        return
    for patch in range(p.patches):
        x = uniform(seed, 3 * patch, 0.0, SIDE)
        y = uniform(seed, 3 * patch + 1, 0.0, SIDE)
        width = uniform(seed, 3 * patch + 2, p.narrowest, p.widest)
        decay = -math.log2(math.e) / (2 * width * width)
        for i in range(SIDE):
            dx = x - _CENTRES[i]
            for j in range(SIDE):
                dy = y - _CENTRES[j]
                exponent = maximum(decay * (dx * dx + dy * dy), -60.0)  # no denormals
                s.feed[SIDE * i + j] += exp2(exponent)
    peak = s.feed[0]
    for cell in range(CELLS):
        peak = maximum(peak, s.feed[cell])
    for cell in range(CELLS):
        s.feed[cell] /= peak


@kernel
def advance(p: Params, s: Fields, action: Rows) -> tuple[Lanes, bool, bool]:
    x = s.x = clip(s.x + action[0], 0.0, SIDE)
    y = s.y = clip(s.y + action[1], 0.0, SIDE)
    cell = cast(SIDE * minimum(floor(x), SIDE - 1) + minimum(floor(y), SIDE - 1), np.uint32)
    feed = gather(s.feed, cell)
    harvest = p.share * feed
    scatter(s.feed, cell, feed - harvest)
    return harvest, False, False


@kernel
def aim(p: Params, s: Fields, element: Lanes) -> tuple[Lanes, Lanes]:
    """The element's offset from the organism."""
    number = cast(element, np.float32)
    middle = (p.resolution - 1) / 2
    row = floor((number + 0.5) / p.resolution)
    return (row - middle) * p.spacing, (number - row * p.resolution - middle) * p.spacing


@kernel
def _between_centres(x: Lanes) -> tuple[Lanes, Lanes]:
    """The cell whose centre is before x, and how far on x is. Past the last centre it is flat."""
    x = clip(x - 0.5, 0.0, SIDE - 1)
    before = minimum(floor(x), SIDE - 2)
    return before, x - before


@kernel
def sense(p: Params, s: Fields, offset: tuple[Lanes, Lanes]) -> Lanes:
    dx, dy = offset
    i, u = _between_centres(s.x + dx)
    j, v = _between_centres(s.y + dy)
    cell = cast(SIDE * i + j, np.uint32)
    left = (1 - v) * gather(s.feed, cell) + v * gather(s.feed + 1, cell)
    right = (1 - v) * gather(s.feed + SIDE, cell) + v * gather(s.feed + SIDE + 1, cell)
    return minimum((1 - u) * left + u * right, 1.0)


class FeedGrid(KernelEnv):
    """An organism that starts in the middle of 10 x 10 cells of feed, and depletes what it eats.

    Observation: float32 (5, 5) in 0..1, the concentration on a grid of offsets from -1 to 1 cells
        around the organism, with x on the first axis.
    Action: the (dx, dy) of a move, in -1..1 cells. The edges stop the organism.
    Reward: after the move, half of the feed in the organism's cell, which loses it.
    End: truncated after `steps`. There is no goal, so `info["is_success"]` is always false.

    `reset(options={"field": ...})` sets the field of one episode.

    Args:
        field: (10, 10) values in 0..1, x on the first axis, in place of random patches.
        resolution: the side of the observation.
        reach: the largest offset in the observation, in cells.
        patches: the number of Gaussian patches, whose sum is scaled to a peak of 1.
        widths: the range of their standard deviations, in cells.
        share: how much of a cell's feed one step harvests.
        render_mode: None or "rgb_array".
    """

    metadata: dict[str, Any] = KernelEnv.metadata | {"render_fps": 4}
    dynamics = Dynamics(STATE, start, advance, sense, aim)

    def __init__(
        self,
        *,
        field: ArrayLike | None = None,
        resolution: int = 5,
        reach: float = 1.0,
        patches: int = 3,
        widths: tuple[float, float] = (1.0, 2.0),
        share: float = 0.5,
        steps: int = 20,
        render_mode: str | None = None,
    ) -> None:
        resolution = checks.whole("resolution", resolution, 1, 200)
        if np.shape(widths) != (2,):
            raise ValueError(f"widths must be (narrowest, widest), not {widths!r}")
        narrowest = checks.real("the narrowest of widths", widths[0], 0.25, 100)
        super().__init__(
            record(
                # NaN stands for random patches.
                field=np.full(CELLS, np.nan, np.float32) if field is None else _cells(field),
                resolution=resolution,
                spacing=2 * checks.real("reach", reach, 0, SIDE) / max(resolution - 1, 1),
                patches=checks.whole("patches", patches, 1, 100),
                narrowest=narrowest,
                widest=checks.real("the widest of widths", widths[1], narrowest, 100),
                share=checks.real("share", share, 0, 1),
            ),
            spaces.Box(0, 1, (resolution, resolution), np.float32),
            spaces.Box(-1, 1, (2,), np.float32),
            steps=steps,
            render_mode=render_mode,
        )

    def reset_params(self, options: dict[str, Any]) -> Params:
        params = self.params.copy()
        for name, value in options.items():
            name = checks.one_of("option", name, ["field"])
            params[name] = _cells(value)
        return params

    @property
    def field(self) -> np.ndarray:
        """A read-only copy of the (10, 10) feed that is left, with x on the first axis."""
        return self.state["feed"].reshape(SIDE, SIDE)

    @property
    def position(self) -> tuple[float, float]:
        """The organism's (x, y), each in 0..10."""
        return float(self.state["x"]), float(self.state["y"])

    def draw(self) -> np.ndarray:
        from animatgym.envs.feed_picture import draw  # Pillow is loaded only for pictures

        reach = self.params["spacing"] * (self.params["resolution"] - 1) / 2
        return draw(self.field, self.position, float(reach))


def _cells(field: ArrayLike) -> np.ndarray:
    try:
        cells = np.array(field, float)
    except (TypeError, ValueError):
        raise ValueError(f"field must be {SIDE} rows of {SIDE} numbers") from None
    if cells.shape != (SIDE, SIDE):
        raise ValueError(f"field must have shape ({SIDE}, {SIDE}), not {cells.shape}")
    for i, j in np.argwhere(~((cells >= 0) & (cells <= 1))):
        raise ValueError(f"field[{i}, {j}] is {cells[i, j]}: every cell must be in 0..1")
    return cells.astype(np.float32).ravel()
