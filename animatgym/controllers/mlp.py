"""A multilayer perceptron: the control with no memory."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from animatgym import checks
from animatgym.controllers.base import ONE_GENOME, HasSpaces, normalized_as
from animatgym.controllers.flat import FlatEncoding, HoldingNet, flat_brain, held
from animatgym.controllers.kernels import KernelController
from animatgym.controllers.lesions import Ends, lesions_of
from animatgym.controllers.options import remake, widen
from animatgym.controllers.readings import columns
from animatgym.lanes import Params, Rows, cast, fma, kernel, tanh

MAX_LAYERS = 32
MAX_UNITS = 10_000
MAX_WEIGHTS = 2_000_000
MAX_WEIGHT_RANGE = 1e6

#: The genome as float32; or as rows, where a population has a genome in each lane.
_Genes = np.ndarray | Rows


@kernel
def _layer(
    genes: _Genes, first: int, x: Rows, inputs: int, y: Rows, units: int, gain: float
) -> None:
    """y = gain (b + W x). Four units are summed side by side, so that none waits for the last."""
    for i0 in range(0, units, 4):
        i1 = min(i0 + 1, units - 1)
        i2 = min(i0 + 2, units - 1)
        i3 = min(i0 + 3, units - 1)
        s0 = cast(genes[np.uint64(first + i0)], np.float32)
        s1 = cast(genes[np.uint64(first + i1)], np.float32)
        s2 = cast(genes[np.uint64(first + i2)], np.float32)
        s3 = cast(genes[np.uint64(first + i3)], np.float32)
        for k in range(inputs):
            row = first + (k + 1) * units
            s0 = fma(genes[np.uint64(row + i0)], x[k], s0)
            s1 = fma(genes[np.uint64(row + i1)], x[k], s1)
            s2 = fma(genes[np.uint64(row + i2)], x[k], s2)
            s3 = fma(genes[np.uint64(row + i3)], x[k], s3)
        y[i0] = gain * s0
        y[i1] = gain * s1
        y[i2] = gain * s2
        y[i3] = gain * s3


@kernel
def update(p: Params, net: HoldingNet, inputs: Rows, memory: Rows, outputs: Rows) -> None:
    """The memory has the output of each unit, which each step overwrites."""
    x = inputs
    y = memory
    first = 0  # the layer's first gene
    node = 0  # and its first node
    for layer in range(p.layers):
        width = p.widths[layer]
        units = p.widths[layer + 1]
        _layer(net.genes, first, x, width, y, units, p.gains[layer])
        if layer < p.layers - 1:
            for i in range(units):
                y[i] = held(net.holds[np.uint64(node + i)], tanh(y[i]))
        else:
            for i in range(units):
                y[i] = outputs[i] = held(net.holds[np.uint64(node + i)], y[i])
        node += units
        x = y
        y = y + units
        first += (width + 1) * units


class MLPController(KernelController):
    """A policy of `MLP`. Its nodes are the units of each layer in turn, so the outputs are last."""

    encoding: MLP

    def values_in(self, memory: np.ndarray) -> dict[str, np.ndarray]:
        return columns("output", memory) if self._ours else super().values_in(memory)

    def state_rows(self) -> dict[str, int]:
        return {} if self._ours else super().state_rows()

    def link_ends(self) -> list[Ends]:
        if not self._ours:
            return []
        layers = itertools.pairwise(self._layer_names())
        return [(j, int(i)) for before, units in layers for j in before for i in units]

    def genes_with_links(self, links: Mapping[Ends, float]) -> np.ndarray:
        genes = self.genome.copy()
        first = 0
        for layer, (before, units) in enumerate(itertools.pairwise(self._layer_names())):
            end = first + (1 + len(before)) * len(units)
            weights = genes[first:end].reshape(-1, len(units))[1:]
            rows = {name: row for row, name in enumerate(before)}
            for (j, i), weight in links.items():
                if j in rows:
                    weights[rows[j], i - int(units[0])] = weight / self._gain(layer)
            first = end
        return genes

    def _gain(self, layer: int) -> float:
        return float(self.encoding.params["gains"][layer])

    def _layer_names(self) -> list[Sequence[int | str]]:
        """The sensors, and then the nodes of each layer."""
        widths = [0, *self.encoding.options["hidden"], self.encoding.actions.size]
        nodes = itertools.starmap(range, itertools.pairwise(itertools.accumulate(widths)))
        return [[f"x{k}" for k in range(self.encoding.observations.size)], *nodes]

    @property
    def _ours(self) -> bool:
        """A subclass of the encoding may have another `update`, with a memory of its own."""
        return self.encoding.brain.update is update


class MLP(FlatEncoding):
    """Layers of tanh units, and then linear outputs. It has no memory.

    The genome holds each layer in turn, as an array (1 + inputs, units) whose first row is the
    biases. A weight is its gene times `weight_range / sqrt(1 + inputs)`.

    Args:
        env: only its two spaces are read.
        hidden: the number of units in each hidden layer. With `()` the policy is linear.
        weight_range: the scale of the weights.
        mutation_rate: each gene's chance of a Gaussian step.
        mutation_width: the deviation of that step.
    """

    name = "mlp"
    brain = flat_brain(update)
    controller = MLPController
    genome_in_each_lane = True
    holds_nodes = True

    def __init__(
        self,
        env: HasSpaces,
        *,
        hidden: Iterable[int] | int = (16,),
        weight_range: float = 4.0,
        mutation_rate: float = 0.1,
        mutation_width: float = 0.3,
    ) -> None:
        layers = hidden if isinstance(hidden, Iterable) else [hidden]
        hidden = [checks.whole("a layer in hidden", units, 1, MAX_UNITS) for units in layers]
        checks.whole("the number of hidden layers", len(hidden), 0, MAX_LAYERS - 1)
        weight_range = checks.real("weight_range", weight_range, 1e-6, MAX_WEIGHT_RANGE)
        super().__init__(
            env,
            hidden=hidden,
            weight_range=weight_range,
            mutation_rate=mutation_rate,
            mutation_width=mutation_width,
        )
        widths = np.array([self.observations.size, *hidden, self.actions.size])
        size = int((widths[:-1] + 1) @ widths[1:])
        if size > MAX_WEIGHTS:
            raise ValueError(
                f"layers of {widths.tolist()} nodes need {size:,} weights, and the limit is "
                f"{MAX_WEIGHTS:,}: choose smaller hidden layers"
            )
        # Padded, so that every MLP has the same compiled code.
        widths = np.pad(widths, (0, MAX_LAYERS + 1 - len(widths)))
        self.configure(
            size=size,
            nodes=sum(hidden) + self.actions.size,
            memory=sum(hidden) + self.actions.size,
            layers=len(hidden) + 1,
            widths=widths,
            gains=(weight_range / np.sqrt(1 + widths)).astype(np.float32),
        )

    def layers(self, genome: np.ndarray) -> list[np.ndarray]:
        """The weights of each layer, as an array (1 + inputs, units) with the biases first.

        Args:
            genome: `size` genes.
        """
        genes = self.pack([genome])[0]
        shapes = self._shapes()
        parts = np.split(genes, np.cumsum([rows * units for rows, units in shapes])[:-1])
        return [
            part.reshape(shape) * self.options["weight_range"] / np.sqrt(shape[0])
            for part, shape in zip(parts, shapes, strict=True)
        ]

    def with_layers(self, layers: Sequence[np.ndarray]) -> KernelController:
        """The policy that has these weights. Its `weight_range` is widened if they need it.

        Args:
            layers: arrays of the shapes that `layers` gives.
        """
        if lesions_of(self):
            raise ValueError(ONE_GENOME)
        if [np.shape(layer) for layer in layers] != self._shapes():
            raise ValueError(f"the layers must have the shapes {self._shapes()}")
        scaled = np.concatenate([np.sqrt(len(layer)) * np.ravel(layer) for layer in layers])
        options = dict(self.options)
        widen(options, "weight_range", scaled)
        encoding = self
        if options != self.options:
            encoding = remake(type(self), self, options)
            encoding = normalized_as(encoding, self.observations.normalization)
        return encoding.build(scaled / encoding.options["weight_range"])

    def _shapes(self) -> list[tuple[int, int]]:
        widths = [self.observations.size, *self.options["hidden"], self.actions.size]
        return [(1 + inputs, units) for inputs, units in itertools.pairwise(widths)]
