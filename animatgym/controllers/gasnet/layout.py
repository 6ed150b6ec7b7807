"""The arrays of a decoded GasNet, and the rows of its memory."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from animatgym.controllers.gasnet.equations import Changes
from animatgym.controllers.gasnet.parts import MAX_GASES, OWN_PARAMETERS
from animatgym.controllers.kernels import Workspace
from animatgym.controllers.lesions import Lesions
from animatgym.lanes import WIDTH, Records, aligned

#: A node's parameters, in the order of a genome that is set by hand.
NAMES = (
    "x",  # in the unit square
    "y",
    "bias",  # b
    "gain",  # k0
    "sensor",  # the element of the flat observation that it reads, or -1
    "threshold",  # an input no larger than this, either way, counts as 0
    "sensitivity",  # a factor on the input
    "emits",  # NEVER, WHEN_ACTIVE, or 1 + the number of the gas that it waits for
    "gas",  # the number of the gas that it emits, from 1
    "rate",  # 1 / s
    "radius",  # of its cloud
    "cloud_x",
    "cloud_y",
    "effect1",  # what a unit of gas 1 adds to the thing that it changes
    "effect2",
    "a0",  # free for a modulation to use
    "b0",
    "effect3",  # only in a variant with that many gases
    "effect4",
)
EFFECTS = ("effect1", "effect2", "effect3", "effect4")
NEVER = 0
WHEN_ACTIVE = 1
#: `strength` is a factor on the node's cloud.
NODE = np.dtype([(name, "f8") for name in (*NAMES, "strength")])

# For n nodes, memory has blocks of n rows. The first three are the terms of the sums in the others.
# A sum with no terms is never written, and so stays 0.
OUTPUT = 0  # O
COURSE = 1  # T
SENSED = 2  # the inputs, after their thresholds
TOTAL = 3  # the sum of a node's inputs
NEARBY = 4  # the concentration of the gas that a node waits for
CHANGES = 5  # a block for each field of Changes
CHANGE_COUNT = len(Changes._fields)
BLOCKS = CHANGES + CHANGE_COUNT
# While a gas is held above 0, one more row follows the blocks. It is held at 1.

#: Sums of up to this many terms, which is most, have a list for each length. A loop over such a
#: list has no branch that depends on the network.
SHORT = 4
#: The room in each of those lists, for each node. The list of longer sums comes after them.
LIST_ROOM = (2 + CHANGE_COUNT) * SHORT

#: How many there are of each thing, and where each list of terms ends. Bit g of `held_gases` is set
#: if gas g, counted from 0, has the concentration `levels[g]` everywhere.
COUNTS = np.dtype(
    [
        *((name, "u4") for name in ("nodes", "units", "sensors", "emitters", "held_gases")),
        ("levels", "f4", MAX_GASES),
        ("ends", "u4", SHORT + 1),
    ]
)
#: weight * memory[row], a term of the sum in memory[target]. A sum's terms follow each other.
TERM = np.dtype([("row", "u4"), ("weight", "f4"), ("target", "u4"), ("length", "u4")])
#: A node whose output, in memory[row], is needed. It is the `node` that a modulation gets.
UNIT = np.dtype([("row", "u4"), *((name, "f4") for name in (*OWN_PARAMETERS, "share"))])
#: A node whose T, in memory[row], is needed. It emits while memory[signal] is above `threshold`.
EMITTER = np.dtype([("row", "u4"), ("signal", "u4"), ("threshold", "f4"), ("rate", "f4")])

#: memory[row] is always `value`: the O of a clamped node, or the constant 1.
HOLD = np.dtype([("row", "u4"), ("value", "f4")])
#: A link whose weight is clamped. Its `source` is a node, or OWN_SENSOR.
LINK = np.dtype([("source", "i4"), ("target", "i4"), ("weight", "f4")])
OWN_SENSOR = -1

#: The rows that plane.py uses.
PLANE_ROWS = 20


class Net(NamedTuple):
    """One network. Each row of a float32 matrix has a number for each node, and is padded with
    zeros to whole lanes."""

    # What a step runs.
    counts: Records
    units: Records
    emitters: Records
    terms: Records
    thresholds: np.ndarray  # of each input
    # The parameters.
    nodes: Records
    weights: np.ndarray  # [i, j] is the link from j to i
    spread: np.ndarray  # [i, j] is the concentration of j's gas at i when j's T is 1
    # Room for decoding to work in.
    plane: np.ndarray
    sources: np.ndarray  # [gas, j] is 1 if j may ever emit that gas, counted from 0
    factors: np.ndarray  # on the terms of the sum that is being listed
    queue: np.ndarray  # rows of outputs and time courses that are needed
    queued: np.ndarray  # whether each such row has been in the queue
    # Lesions and clamps, which `workspace` fills.
    holds: Records
    links: Records


def names(gases: int) -> tuple[str, ...]:
    """The parameters of a node, in a variant with so many gases."""
    return tuple(name for name in NAMES if name not in EFFECTS[max(gases, 2) :])


def workspace(n: int, lesions: Lesions) -> Workspace:
    """Room for a network of up to n nodes; or with lesions, of exactly n."""
    heights = [n, n, PLANE_ROWS, MAX_GASES, 1]
    matrices = aligned(sum(heights), -(-n // WIDTH)).reshape(sum(heights), -1)
    weights, spread, plane, sources, factors = np.split(matrices, np.cumsum(heights[:-1]))
    # Into a node come its links, its input, the gas that changes it and the gas that it waits for.
    longest = 3 * n + 2 + CHANGE_COUNT  # a held gas adds a term to each sum
    holds = [(OUTPUT * n + i, value) for i, value in lesions.nodes.items()]
    if any(lesions.gases.values()):
        holds.append((BLOCKS * n, 1.0))
    links = [
        (OWN_SENSOR if isinstance(j, str) else j, i, weight)
        for (j, i), weight in lesions.links.items()
    ]
    net = Net(
        counts=np.zeros(1, COUNTS),
        units=np.zeros(n, UNIT),
        emitters=np.zeros(n, EMITTER),
        terms=np.zeros(n * (SHORT * LIST_ROOM + longest), TERM),
        thresholds=np.zeros(n, np.float32),
        nodes=np.zeros(n, NODE),
        weights=weights,
        spread=spread,
        plane=plane,
        sources=sources,
        factors=factors[0],
        queue=np.zeros(2 * n + 1, np.int64),
        queued=np.zeros(2 * n, np.int64),
        holds=np.array(holds, HOLD),
        links=np.array(links, LINK),
    )
    for gas, level in lesions.gases.items():
        net.counts["held_gases"] |= 1 << (gas - 1)
        net.counts["levels"][0, gas - 1] = level
    return Workspace(net, n, BLOCKS * n + 1)  # type: ignore[arg-type]
