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
    flat = spaces.flatten_space(observations.space)
    assert isinstance(flat, spaces.Box)
    negative = (flat.low.ravel()[elements] < 0) & (positions[:, 2] < 0)
    return elements, np.where(negative, -1.0, 1.0) * observations.scale[elements]


def pushes(actions: Actions, positions: np.ndarray) -> np.ndarray:
    """For motors at (n, 3) positions: the (n, outputs) change that a spike makes, per unit impulse.

    With two continuous outputs it is the direction from the centre, projected on the plane. In
    other spaces the plane is cut into equal sectors, the first one centred on +x. Each votes for a
    discrete choice; or else the first half raise an output each, and those opposite lower it.
    """
    directions = unit(positions)[:, :2]
    if actions.size == 2 and not actions.discrete:
        return directions
    sectors = actions.size if actions.discrete else 2 * actions.size
    turns = np.arctan2(directions[:, 1], directions[:, 0]) / (2 * np.pi)
    sector = np.floor(turns * sectors + 0.5 + 1e-9).astype(int) % sectors  # a border goes forward
    result = np.zeros((len(positions), actions.size))
    sign = np.where(sector < actions.size, 1.0, -1.0)
    result[np.arange(len(positions)), sector % actions.size] = sign * directions.any(axis=1)
    return result
