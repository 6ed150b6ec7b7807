"""Where a brain meets an env (section 5.1): what each sensor reads, and what each motor pushes."""

from __future__ import annotations

import math

import numpy as np
from gymnasium import spaces

from animatgym.controllers.bib.anatomy import unit
from animatgym.controllers.spaces import Actions, Observations


def receptive_fields(
    observations: Observations, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For sensors at (n, 3) positions: the element that each reads, and its gain.

    An observation with two or three axes is stretched over x, y and z, and any other is laid out
    row by row on a square over x and y. A sensor reads the nearest element. Where that can be
    negative, the sensors with z < 0 read its negative part and the others its positive part.
    """
    shape = observations.space.shape if isinstance(observations.space, spaces.Box) else ()
    if len(shape) not in (2, 3):
        shape = (math.isqrt(observations.size - 1) + 1,) * 2
    nearest = np.rint((positions[:, : len(shape)] + 1) / 2 * (np.array(shape) - 1)).astype(int)
    elements = np.ravel_multi_index(tuple(nearest.T), shape) % observations.size
    signs = np.where(observations.signed[elements] & (positions[:, 2] < 0), -1.0, 1.0)
    return elements, signs * observations.scale[elements]


def pushes(actions: Actions, positions: np.ndarray) -> np.ndarray:
    """For motors at (n, 3) positions: the (n, outputs) change that a spike makes, per unit impulse.

    With two continuous outputs it is the direction from the centre, projected on the plane. In
    other spaces the plane is cut into equal sectors, the first one centred on +x. The first
    sectors raise an output each, and the rest lower those that are not votes for a choice.
    """
    directions = unit(positions)[:, :2]
    if actions.size == 2 and not actions.votes.any():
        return directions
    outputs = np.append(np.arange(actions.size), np.flatnonzero(~actions.votes))
    turns = np.arctan2(directions[:, 1], directions[:, 0]) / (2 * np.pi)
    sector = np.floor(turns * len(outputs) + 0.5 + 1e-9).astype(int)  # a border goes forward
    sector %= len(outputs)
    result = np.zeros((len(positions), actions.size))
    sign = np.where(sector < actions.size, 1.0, -1.0)
    result[np.arange(len(positions)), outputs[sector]] = sign * directions.any(axis=1)
    return result
