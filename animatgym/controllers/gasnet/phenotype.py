"""From a genome to the parameters of a `Net`: each node's, and the two matrices that join them."""

from __future__ import annotations

import numpy as np

from animatgym.controllers.gasnet import genes as g
from animatgym.controllers.gasnet.genes import COS, GAINS, SIN, node_count, option, signed
from animatgym.controllers.gasnet.layout import NEVER, NODE, WHEN_ACTIVE, Net
from animatgym.controllers.gasnet.plane import connector, place
from animatgym.lanes import Kernel, Params, kernel

_SENSITIVITIES = 2 ** (np.arange(100) * 5 / 99)
_FIELDS = NODE.itemsize // 8


@kernel
def _express_input(p: Params, genes: np.ndarray, node: Params, is_motor: bool) -> None:
    radius = genes[g.PIXEL_RADIUS]
    angle = genes[g.PIXEL_ANGLE]
    if p.channels:
        r = radius / 99
        row = min(int(p.height / 2 * (1 - r * SIN[angle]) + 1e-9), p.height - 1)
        column = min(int(p.width / 2 * (1 + r * COS[angle]) + 1e-9), p.width - 1)
        channel = angle % p.channels if p.channels > 1 else 0
        element = (row * p.width + column) * p.channels + channel
        # The margin keeps a pixel that equals its threshold out, however float32 rounds.
        node.threshold = genes[g.THRESHOLD] / 99 + 1e-6
        node.sensitivity = 1
    else:
        element = (100 * radius + angle) * p.elements // 10_000
        node.threshold = max(2 * genes[g.THRESHOLD] / 99 - 1, 0)
        node.sensitivity = _SENSITIVITIES[angle]
    node.sensor = element if (genes[g.SENSOR] >= 50) & (not is_motor) else -1


@kernel
def _express_node(p: Params, genes: np.ndarray, node: Params) -> None:
    node.x = genes[g.X] * (1 / 99)
    node.y = genes[g.Y] * (1 / 99)
    node.bias = signed(genes[g.BIAS])
    node.gain = GAINS[option(genes[g.GAIN], len(GAINS))]
    node.a0 = 0
    node.b0 = 0

    # With one gas, the gene keeps its four options, and the last two both wait for that gas.
    emits = option(genes[g.EMITS], 2 + max(p.gases, 2))
    node.emits = min(emits, WHEN_ACTIVE + p.gases) if p.peak > 0 else NEVER
    node.gas = 1 + option(genes[g.GAS], p.gases)
    node.rate = p.rate if p.rate else 11 / (22 + genes[g.SLOPE])  # 1/s, for s in 2..11
    node.radius = (9.9 + genes[g.GAS_RADIUS] / 2) * (1 / 99)  # 0.1..0.6
    node.cloud_x = node.x
    node.cloud_y = node.y
    node.strength = 1

    node.effect1 = p.effects[0] + p.per_gain[0] * node.gain
    node.effect2 = p.effects[1] + p.per_gain[1] * node.gain
    node.effect3 = p.effects[2] + p.per_gain[2] * node.gain
    node.effect4 = p.effects[3] + p.per_gain[3] * node.gain


@kernel
def _express_pairs(p: Params, genes: np.ndarray, net: Net, n: int, i: int) -> None:
    """The genes of node i for each other node, which take the place of the plane."""
    for j in range(n):
        if p.full:
            net.weights[i, j] = signed(genes[j])
        elif j != i:  # about as sparse as segments make it
            net.weights[i, j] = int(genes[j] >= 91) - int(genes[j] < 9)
        if not p.spatial and j != i:
            level = genes[n + j] / 99 if p.full else max(genes[n + j] - 74, 0) / 25
            net.spread[i, j] = level * net.nodes[j].strength


def from_genes(express_extra: Kernel, profile: Kernel) -> Kernel:
    """The `fill` kernel, from a choice among the `express` of extra genes, and from a profile."""
    connect = connector(profile)

    @kernel
    def fill(p: Params, genome: np.ndarray, net: Net) -> int:
        n = node_count(p.genes, p.pairs, len(genome))
        columns = p.genes + p.pairs * n
        for i in range(n):
            genes = genome[i * columns :]
            node = net.nodes[i]
            _express_node(p, genes, node)
            _express_input(p, genes, node, i < p.motors)
            express_extra(p.express, genes[g.EXTRA : p.genes], node)
            place(p, genes, node, net.plane, i)
        connect(n, net.plane, net.weights, net.spread)
        if p.pairs:
            for i in range(n):
                _express_pairs(p, genome[i * columns + p.genes :], net, n, i)
        return n

    return fill


@kernel
def from_values(p: Params, genome: np.ndarray, net: Net) -> int:
    """The `fill` kernel for a genome whose rows are a node's parameters, weights and spread."""
    n = node_count(p.genes, p.pairs, len(genome))
    values = net.nodes.view(np.float64)  # type: ignore[attr-defined]
    for i in range(n):
        row = genome[i * (p.genes + 2 * n) :]
        for field in range(_FIELDS):
            values[i * _FIELDS + field] = row[field] if field < p.genes else 0
        for j in range(net.weights.shape[1]):
            net.weights[i, j] = row[p.genes + j] if j < n else 0
            net.spread[i, j] = row[p.genes + n + j] if j < n else 0
    return n
