"""Step 1 (section 2): a CPPN, and the patterns that it paints in the box -1..1."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from animatgym.checks import one_of, real, whole

INPUTS = ("x", "y", "z", "distance", "bias")
#: The ten outputs of Figure 1, then the two of section 5.1.
OUTPUTS = (
    "neuron",
    *("normal_x", "normal_y", "normal_z"),
    *("axon_angle", "axon_length", "axon_density"),
    *("dendrite_angle", "dendrite_length", "dendrite_density"),
    *("sensor", "motor"),
)

MAX_RESOLUTION = 200
MAX_GENES = 100_000
#: Values held at once while sampling, so that a large CPPN needs no more memory than a small one.
BLOCK = 2**22

#: neat-python's functions, with its scales and clamps.
ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sigmoid": lambda z: 1 / (1 + np.exp(-np.clip(5 * z, -60, 60))),
    "tanh": lambda z: np.tanh(2.5 * z),
    "sin": lambda z: np.sin(np.clip(5 * z, -60, 60)),
    "gauss": lambda z: np.exp(-5 * np.clip(z, -3.4, 3.4) ** 2),
    "relu": lambda z: np.maximum(z, 0),
    "elu": lambda z: np.where(z > 0, z, np.expm1(z)),
    "lelu": lambda z: np.where(z > 0, z, 0.005 * z),
    "selu": lambda z: 1.0507009873554805 * np.where(z > 0, z, 1.6732632423543772 * np.expm1(z)),
    "softplus": lambda z: 0.2 * np.log1p(np.exp(np.clip(5 * z, -60, 60))),
    "identity": lambda z: z,
    "clamped": lambda z: np.clip(z, -1, 1),
    "inv": lambda z: np.where(z == 0, 0, 1 / z),
    "log": lambda z: np.log(np.maximum(z, 1e-7)),
    "exp": lambda z: np.exp(np.clip(z, -60, 60)),
    "abs": np.abs,
    "hat": lambda z: np.maximum(0, 1 - np.abs(z)),
    "square": np.square,
    "cube": lambda z: z**3,
}
AGGREGATIONS: dict[str, Callable[[list[np.ndarray]], Any]] = {
    "sum": sum,
    "product": lambda terms: np.prod(terms, axis=0),
    "max": lambda terms: np.max(terms, axis=0),
    "min": lambda terms: np.min(terms, axis=0),
    "maxabs": lambda terms: np.take_along_axis(np.array(terms), np.abs(terms).argmax(0)[None], 0)[
        0
    ],
    "median": lambda terms: np.median(terms, axis=0),
    "mean": lambda terms: np.mean(terms, axis=0),
}


class Node(NamedTuple):
    """A gene, whose value is activation(bias + response * aggregation(weighted inputs))."""

    activation: str = "identity"
    bias: float = 0.0
    response: float = 1.0
    aggregation: str = "sum"


class CPPN:
    """A feed-forward network from `INPUTS` to `OUTPUTS`: the genome of a Brain in a Box.

    `links` are (source, target, weight), by name. `nodes` gives a `Node` for each hidden gene, and
    for each output that is not the plain sum of its inputs. Both are read-only: to change one,
    make a new CPPN from an edited copy.
    """

    def __init__(
        self, links: Iterable[tuple[str, str, float]] = (), nodes: Mapping[str, Node] | None = None
    ) -> None:
        links, given = list(links), dict.fromkeys(OUTPUTS, Node()) | dict(nodes or {})
        whole("a CPPN's number of nodes and links", len(links) + len(given), 0, MAX_GENES)
        self._nodes = {name: _checked(name, Node(*node)) for name, node in given.items()}
        self._links = tuple((a, b, real("a link's weight", w, -1e9, 1e9)) for a, b, w in links)
        self._inputs: dict[str, dict[str, float]] = {name: {} for name in self.nodes}
        for source, target, weight in self.links:
            if target not in self._nodes or (source not in self._nodes and source not in INPUTS):
                raise ValueError(
                    f"the link {source!r} -> {target!r} must lead from one of {', '.join(INPUTS)} "
                    f"or a node, to a node: one in `nodes`, or one of {', '.join(OUTPUTS)}"
                )
            if source in self._inputs[target]:
                raise ValueError(f"the link {source!r} -> {target!r} is given twice: keep one")
            self._inputs[target][source] = weight
        try:
            order = graphlib.TopologicalSorter(self._inputs).static_order()
            self._order = [name for name in order if name in self._nodes]
        except graphlib.CycleError as error:
            raise ValueError(f"a CPPN is feed-forward: break the cycle {error.args[1]}") from None

    @property
    def links(self) -> tuple[tuple[str, str, float], ...]:
        return self._links

    @property
    def nodes(self) -> Mapping[str, Node]:
        return MappingProxyType(self._nodes)

    @classmethod
    def from_neat(cls, genome: Any) -> CPPN:
        """The enabled part of a neat-python genome that has 5 inputs and 12 outputs."""
        if not all(key in genome.nodes for key in range(len(OUTPUTS))):
            raise ValueError("this NEAT genome lacks outputs: set num_inputs 5 and num_outputs 12")
        names = {key: f"gene{key}" for key in genome.nodes} | NEAT_NAMES
        links = [
            (names.get(a, f"input {-a}"), names[b], gene.weight)
            for (a, b), gene in genome.connections.items()
            if gene.enabled
        ]
        nodes = {
            names[key]: Node(gene.activation, gene.bias, gene.response, gene.aggregation)
            for key, gene in genome.nodes.items()
        }
        return cls(links, nodes)

    def __call__(self, points: ArrayLike) -> np.ndarray:
        """The (n, 12) outputs, not yet clipped, at (n, 3) points."""
        points = np.asarray(points, float)
        if points.ndim != 2 or points.shape[1] != 3:
            raise ValueError(f"points must have shape (n, 3), not {points.shape}")
        outputs = np.empty((len(points), len(OUTPUTS)))
        size = BLOCK // len(self.nodes)
        for start in range(0, len(points), size):
            x, y, z = points[start : start + size].T
            inputs = x, y, z, np.sqrt(x * x + y * y + z * z), np.ones_like(x)
            values = dict(zip(INPUTS, inputs, strict=True))
            with np.errstate(all="ignore"):
                for name in self._order:
                    activation, bias, response, aggregation = self._nodes[name]
                    terms = [values[source] * w for source, w in self._inputs[name].items()]
                    terms = terms or [np.full_like(x, aggregation == "product")]
                    total = AGGREGATIONS[aggregation](terms)
                    values[name] = ACTIVATIONS[activation](bias + response * total)
            for column, name in enumerate(OUTPUTS):
                outputs[start : start + size, column] = values[name]
        return outputs

    def patterns(self, resolution: int) -> dict[str, np.ndarray]:
        """Each output by name, clipped to -1..1, on a grid of `resolution` points in x, y and z."""
        outputs = self(grid(resolution))
        np.clip(outputs, -1, 1, out=outputs)
        outputs[np.isnan(outputs)] = 0  # after an overflow
        return {name: outputs[:, i].reshape((resolution,) * 3) for i, name in enumerate(OUTPUTS)}

    def to_data(self) -> dict[str, Any]:
        """JSON data, from which `CPPN(**data)` makes the same network."""
        return {
            "links": [list(link) for link in self.links],
            "nodes": {name: list(node) for name, node in self.nodes.items()},
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CPPN) and (self.links, self.nodes) == (other.links, other.nodes)

    def __repr__(self) -> str:
        return f"<CPPN: {len(self.nodes) - len(OUTPUTS)} hidden nodes, {len(self.links)} links>"


#: neat-python numbers inputs from -1 downwards, and outputs from 0.
NEAT_NAMES = {-1 - i: name for i, name in enumerate(INPUTS)} | dict(enumerate(OUTPUTS))


def as_cppn(genome: object) -> CPPN:
    if isinstance(genome, CPPN):
        return genome
    if hasattr(genome, "nodes") and hasattr(genome, "connections"):
        return CPPN.from_neat(genome)
    raise ValueError(f"a BIB genome is a CPPN or a NEAT genome, not a {type(genome).__name__}")


def grid(resolution: int) -> np.ndarray:
    """The (resolution ** 3, 3) points of an even grid over -1..1, with x changing slowest."""
    resolution = whole("resolution", resolution, 1, MAX_RESOLUTION)
    # One division each, so that the grid is exactly symmetric and finer grids contain its points.
    axis = (2 * np.arange(resolution) - (resolution - 1)) / max(resolution - 1, 1)
    return np.stack(np.meshgrid(axis, axis, axis, indexing="ij", copy=False), -1).reshape(-1, 3)


def _checked(name: str, node: Node) -> Node:
    if not isinstance(name, str) or name in INPUTS:
        raise ValueError(f"a node's name must be text, and not that of an input: rename {name!r}")
    return Node(
        one_of("activation", node.activation, ACTIVATIONS),
        real("a node's bias", node.bias, -1e9, 1e9),
        real("a node's response", node.response, -1e9, 1e9),
        one_of("aggregation", node.aggregation, AGGREGATIONS),
    )
