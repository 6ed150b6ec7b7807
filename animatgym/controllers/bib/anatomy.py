"""Step 2 (section 3): neurons in the box, their cones, and the links where cones meet."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from animatgym.checks import real, whole
from animatgym.controllers.bib.cones import find_links
from animatgym.controllers.bib.cppn import CPPN, grid
from animatgym.fixed import read_only

INTERNEURON, SENSOR, MOTOR = 0, 1, 2

MAX_RESOLUTION = 40
MAX_LINKS = 10_000_000
#: Pairs tried in one compiled call: this bounds both the wait for Ctrl-C and the spare memory.
BLOCK = 2**20


class Cones(NamedTuple):
    """A cone for each neuron, with its apex at the neuron."""

    directions: np.ndarray  # (n, 3) unit vectors from the apex to the middle of the base
    angles: np.ndarray  # (n,) half-angles in degrees
    lengths: np.ndarray  # (n,) heights; 0 where there is no cone
    densities: np.ndarray  # (n,) in 0..1

    @property
    def radii(self) -> np.ndarray:
        """The radius of each base."""
        return read_only(self.lengths * np.tan(np.radians(self.angles)))


@dataclass(frozen=True, eq=False, repr=False)
class Anatomy:
    """A grown brain. Its length is its number of neurons, sensors and motors included.

    It is read-only, since the links and any `Brain` would not follow an edit.

    Args:
        positions: (n, 3), in -1..1.
        kinds: (n,), each INTERNEURON, SENSOR or MOTOR.
        axons, dendrites: a cone for each neuron.
        links: (m, 2) int32: the axon's neuron, then the dendrite's.
    """

    positions: np.ndarray
    kinds: np.ndarray
    axons: Cones
    dendrites: Cones
    links: np.ndarray

    def __post_init__(self) -> None:
        kinds, links = np.asarray(self.kinds), np.asarray(self.links)
        if links.size == 0:
            links = np.empty((0, 2), np.int32)
        if kinds.dtype.kind not in "iu" or ((kinds < INTERNEURON) | (kinds > MOTOR)).any():
            raise ValueError("an anatomy's kinds are INTERNEURON, SENSOR or MOTOR")
        pairs = links.dtype.kind in "iu" and links.shape[1:] == (2,)
        if not pairs or (links.size and not 0 <= links.min() <= links.max() < len(kinds)):
            raise ValueError(f"an anatomy's links are pairs of neurons in 0..{len(kinds) - 1}")
        if {len(x) for x in (self.positions, *self.axons, *self.dendrites)} != {len(kinds)}:
            raise ValueError("an anatomy needs a position and two cones for each neuron")
        vars(self).update(
            positions=read_only(self.positions),
            kinds=read_only(kinds),
            axons=Cones(*map(read_only, self.axons)),
            dendrites=Cones(*map(read_only, self.dendrites)),
            links=read_only(links),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, or a copy's arrays would be writable.
        return type(self), (self.positions, self.kinds, self.axons, self.dendrites, self.links)

    @property
    def normals(self) -> np.ndarray:
        """(n, 3) unit vectors, or zero. Axons point along them and dendrites against them."""
        return self.axons.directions

    @property
    def axon_width(self) -> float:
        """The mean half-angle of the axon cones in degrees, or 0 if there are none."""
        angles = self.axons.angles[self.axons.lengths > 0]
        return float(angles.mean()) if len(angles) else 0.0

    def __len__(self) -> int:
        return len(self.kinds)

    def __repr__(self) -> str:
        _, sensors, motors = np.bincount(self.kinds, minlength=3)
        return (
            f"<Anatomy: {len(self):,} neurons ({sensors:,} sensors, {motors:,} motors), "
            f"{len(self.links):,} links>"
        )


def check_growth(resolution: int, max_angle: float, max_length: float) -> dict[str, float]:
    """The options of `grow`, by name, if they are in range."""
    return {
        "resolution": whole("resolution", resolution, 1, MAX_RESOLUTION),
        "max_angle": real("max_angle", max_angle, 0, 89),
        "max_length": real("max_length", max_length, 0, 4),
    }


def grow(
    cppn: CPPN, resolution: int = 5, *, max_angle: float = 60.0, max_length: float = 1.0
) -> Anatomy:
    """The brain that `cppn` paints on a grid of `resolution` places a side.

    Outputs of -1..1 give half-angles of 0..`max_angle` degrees, heights of 0..`max_length` (the
    box's side is 2) and densities of 0..1.
    """
    check_growth(resolution, max_angle, max_length)
    patterns = cppn.patterns(resolution)
    present = patterns["neuron"] > 0
    at = {name: pattern[present] for name, pattern in patterns.items()}
    positions = grid(resolution)[present.ravel()]

    is_sensor = (at["sensor"] > 0) & (at["sensor"] >= at["motor"])
    kinds = np.where(is_sensor, SENSOR, np.where(at["motor"] > 0, MOTOR, INTERNEURON))
    normals = unit(np.column_stack([at["normal_x"], at["normal_y"], at["normal_z"]]))

    def cones(name: str, directions: np.ndarray) -> Cones:
        angle, length, density = (
            (at[f"{name}_{x}"] + 1) / 2 for x in ("angle", "length", "density")
        )
        length = np.where(normals.any(axis=1), length, 0)
        return Cones(directions, max_angle * angle, max_length * length, density)

    axons, dendrites = cones("axon", normals), cones("dendrite", -normals)
    return Anatomy(positions, kinds, axons, dendrites, _link(positions, axons, dendrites))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each row scaled to a length of 1, or zero if it is zero up to rounding."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 1e-12, lengths, np.inf)


def place_numbers(positions: np.ndarray) -> np.ndarray:
    """20 bits a coordinate. A place keeps its number whatever the genome and the resolution."""
    return (np.rint((positions + 1) * 2**18).astype(np.int64) @ [2**40, 2**20, 1]).view(np.uint64)


def _link(positions: np.ndarray, axons: Cones, dendrites: Cones) -> np.ndarray:
    both = axons, dendrites
    rows = [np.column_stack([positions, c.directions, c.lengths, c.radii]) for c in both]
    sources, targets = (np.flatnonzero((c.lengths > 0) & (c.densities > 0)) for c in both)
    densities = np.column_stack([c.densities for c in both])
    places = place_numbers(positions)

    size = BLOCK // max(len(targets), 1)
    spare = np.empty((min(size, len(sources)) * len(targets), 2), np.int32)
    found, total = [np.empty((0, 2), np.int32)], 0
    for start in range(0, len(sources), size):
        count = find_links(*rows, densities, places, sources[start : start + size], targets, spare)
        total += count
        if total > MAX_LINKS:
            raise ValueError(
                f"this brain has over {MAX_LINKS:,} links: lower its resolution or max_length"
            )
        found.append(spare[:count].copy())
    return np.concatenate(found)
