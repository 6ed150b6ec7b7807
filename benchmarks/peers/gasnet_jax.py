"""`evaluate` for the basic GasNet on the gantry, in JAX: decoding, 16 trials and Eq. 6.

The fastest layout found runs one genome at a time, with trials on the last axis, in a loop that
XLA compiles as one kernel (`gantry_jax.XLA_FLAGS`) and that stops when every trial has ended.
Like ours, it drops what cannot reach a motor. Shapes are static, so what is left runs in the
smallest of a few sizes that holds it. For large networks, matrix products under vmap can win.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.peers import gantry_jax as gantry

MOTORS = 2  # direct, as the gantry task has them
GAINS = np.float32([-4, -2, -1, -0.5, -0.25, -0.125, 0, 0.125, 0.25, 0.5, 1, 2, 4])
ANGLES = np.arange(200) * math.tau / 100


class Net(NamedTuple):
    weights: jax.Array  # (nodes, nodes)
    effects: jax.Array  # (nodes, emitters): of each T on each gain
    triggers: jax.Array  # (emitters, emitters): of each T on the gas that an emitter waits for
    gain: jax.Array  # by node
    bias: jax.Array
    pixel: jax.Array  # by node after the motors
    threshold: jax.Array
    node: jax.Array  # by emitter
    when_active: jax.Array
    rate: jax.Array


def _closure(start: jax.Array, edges: jax.Array) -> jax.Array:
    """`start`, and every i that a chain of edges[i, j] joins to it."""

    def grow(sets: Any) -> Any:
        return sets[1], sets[1] | (edges & sets[1]).any(axis=1)

    return lax.while_loop(lambda sets: (sets[0] != sets[1]).any(), grow, (~start, start))[1]


def _order(keys: jax.Array) -> jax.Array:
    """A stable argsort by counting, which is faster here than XLA's sort."""
    index = jnp.arange(len(keys))
    keys = keys * len(keys) + index
    return jnp.zeros_like(index).at[(keys[:, None] > keys).sum(axis=1)].set(index)


def decode(genome: jax.Array, count: jax.Array) -> tuple[Net, jax.Array]:
    """The first `count` rows as a network, and how many (nodes, sensors, emitters) matter."""
    g, index = genome.T, jnp.arange(len(genome))
    other = (index[:, None] != index) & (index < count)
    dx, dy = ((g[k][:, None] - g[k]).astype(jnp.float32) for k in (0, 1))
    squared = dx * dx + dy * dy

    def segment(radius: jax.Array, extent: jax.Array, first: jax.Array) -> jax.Array:
        cos, sin = jnp.asarray(np.cos(ANGLES - 1e-9)), jnp.asarray(np.sin(ANGLES - 1e-9))
        x = jnp.where(squared == 0, 1, dx)
        a, b = (cos[edge] * dy - sin[edge] * x > 0 for edge in (first, first + extent))
        return ((squared < radius**2 / 4) & jnp.where(extent > 50, a | ~b, a & ~b)).astype(float)

    weights = jnp.where(other, segment(*g[2:5]) - segment(*g[5:8]), 0)
    weights += jnp.diag((g[12] * 3 // 100 + 1) % 3 - 1)
    emits, gas, gain = g[13] // 25, g[14] // 50, jnp.asarray(GAINS)[g[17] * 13 // 100]
    distance = jnp.sqrt(squared) / (9.9 + g[16] / 2)
    spread = jnp.where(other & (distance < 1), jnp.exp(-2 * distance), 0)
    triggers = spread * (gas == emits[:, None] - 2)
    can_emit = _closure(emits == 1, triggers > 0)
    effects = spread * can_emit * (jnp.where(gas == 0, 4, -4) - gain[:, None])
    listens = (gain != 0) | (effects != 0).any(axis=1)

    # One graph over outputs and gases: element [a, b] says that a needs b.
    needs = jnp.block(
        [
            [(weights != 0) & listens[:, None], effects != 0],
            [jnp.diag(emits == 1), (triggers > 0) & can_emit],
        ]
    )
    live, emitting = _closure(jnp.arange(2 * len(index)) < MOTORS, needs.T).reshape(2, -1)
    sensing = live & listens & (g[8] >= 50) & (index >= MOTORS)
    nodes = _order(jnp.where(index < MOTORS, 0, 3 - live - sensing))
    emitters, inner = _order(1 - emitting), nodes[MOTORS:]
    row, column = (
        jnp.minimum((20 + g[9] * jnp.asarray(20 / 99 * axis)[g[10]] + 1e-5).astype(int), 39)
        for axis in (-np.sin(ANGLES), np.cos(ANGLES))
    )
    net = Net(
        weights[nodes][:, nodes],
        effects[nodes][:, emitters],
        (triggers * can_emit)[emitters][:, emitters],
        gain[nodes],
        (g[18] * (2 / 99) - 1)[nodes],
        (40 * row + column)[inner],
        jnp.where(sensing, g[11] / 99 + 1e-6, 2)[inner],
        jnp.zeros_like(index).at[nodes].set(index)[emitters],
        (emits == 1)[emitters],
        (11 / (22 + g[15]))[emitters],
    )
    return net, jnp.stack([live.sum(), sensing.sum(), emitting.sum()])


def _fitness(arena: gantry.Arena, layout: Any, batched: bool, size: Any, net: Net) -> jax.Array:
    (n, s, e), trials = size, len(layout["x"])

    def times(matrix: jax.Array, x: jax.Array) -> jax.Array:
        return matrix @ x if batched else (matrix.T[:, :, None] * x[:, None]).sum(axis=0)

    def act(memory: Any, greys: jax.Array) -> Any:
        outputs, courses = memory
        sensed = jnp.where(greys > net.threshold[:s, None], greys, 0)
        sensed = jnp.pad(sensed, ((MOTORS, n - MOTORS - s), (0, 0)))
        drive = times(net.weights[:n, :n], outputs) + sensed
        gain = jnp.clip(net.gain[:n, None] + times(net.effects[:n, :e], courses), -4, 4)
        outputs = jnp.tanh(gain * drive + net.bias[:n, None])
        active = outputs.at[net.node[:e]].get(mode="clip") > 0.5
        gassed = times(net.triggers[:e, :e], courses) > 0.1 + 1e-6
        slope = jnp.where(jnp.where(net.when_active[:e, None], active, gassed), 1, -1)
        courses = jnp.clip(courses + slope * net.rate[:e, None], 0, 1)
        return (outputs, courses), outputs[:MOTORS]

    memory = jnp.zeros((n, trials)), jnp.zeros((e, trials))
    returns = gantry.returns(arena, layout, net.pixel[:s], act, memory, early_exit=not batched)
    return gantry.worst_first(returns)


def evaluator(
    env: Any, seeds: Any, genomes: Sequence[np.ndarray], *, batched: bool = False
) -> Callable[[], np.ndarray]:
    """A job that gives the genomes' fitnesses. Its sizes are fitted to them beforehand, free."""
    arena, layout = gantry.Arena.of(env), gantry.layouts(env, seeds)
    counts = np.array([len(genome) for genome in genomes])
    most = max(counts.max(), MOTORS + 1)
    padded = np.array([np.pad(g, ((0, most - len(g)), (0, 0))) for g in genomes], np.int32)
    needed = np.maximum(jax.jit(jax.vmap(decode))(padded, counts)[1], [MOTORS + 1, 1, 1])
    shares = [1] if batched else [0.15, 0.4, 0.6, 0.8, 0.95, 1]
    sizes = np.unique(np.quantile(needed, shares, axis=0, method="higher"), axis=0)
    runs = [functools.partial(_fitness, arena, layout, batched, size) for size in sizes.tolist()]

    def one(decoded: tuple[Net, jax.Array]) -> jax.Array:
        net, size = decoded
        return lax.switch((size <= sizes).all(axis=1).argmax(), runs, net)

    @jax.jit
    def population(padded: jax.Array, counts: jax.Array) -> jax.Array:
        return gantry.over_genomes(lambda x: one(decode(*x)), (padded, counts), 32 * batched)

    return lambda: np.asarray(population(padded, counts))
