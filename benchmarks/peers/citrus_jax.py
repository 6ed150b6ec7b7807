"""`evaluate` for fully connected CiTRuS on the retina, in JAX: decoding, 16 trials and Eq. 6.

There are two ways to make the sums. The usual one is a matrix product under vmap. The fastest
found has none, so that XLA compiles the trials of a genome as one kernel (`gantry_jax.XLA_FLAGS`):
it loops over the rows of the triangle of pairs, with each row unrolled.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.peers import gantry_jax as gantry

#: Shapes are static, so this many rows of the triangle share a length.
ROWS_ALIKE = 5


def _by_rows(triangle: jax.Array, z: jax.Array) -> jax.Array:
    sums = jnp.zeros((triangle.shape[2], z.shape[1]))
    for top in range(0, len(z), ROWS_ALIKE):

        def add_row(j: jax.Array, sums: jax.Array, top: int = top) -> jax.Array:
            row = triangle[j]
            return sums + z[j] * sum(row[k, :, None] * z[k] for k in range(max(top, 1), len(z)))

        sums = lax.fori_loop(top, min(top + ROWS_ALIKE, len(z)), add_row, sums)
    return sums


def evaluator(env: Any, seeds: Any, encoding: Any, *, matmul: bool) -> Callable[..., np.ndarray]:
    """A function from a float32 array (genomes, size) to the fitnesses."""
    arena, layout = gantry.Arena.of(env), gantry.layouts(env, seeds)
    pixels = jnp.asarray(env.unwrapped.elements[encoding.elements], jnp.int32)
    p, n, sources, trials = encoding.params, encoding.nodes, 1 + encoding.sources, len(seeds)
    first, second = (k[1:] for k in np.triu_indices(sources))  # source 0 is the constant 1
    spans = np.where(first == 0, p["weight_range"], p["product_range"])[:, None]

    def fitness(genes: jax.Array) -> jax.Array:
        nodes = genes[: 6 * n].reshape(n, 6) * (p["high"] - p["low"]) + p["high"] + p["low"]
        a, b, c, ag, bg, cg = nodes.T[:, :, None] / 2
        bg, weights = jnp.maximum(bg, 0), genes[6 * n :].reshape(-1, 2 * n) * spans
        triangle = jnp.zeros((sources, sources, 2 * n)).at[first, second].set(weights)
        matrix = weights.T

        def act(y: jax.Array, greys: jax.Array) -> Any:
            z = jnp.concatenate([jnp.ones((1, trials)), a * jax.nn.sigmoid(y + c) + b, greys])
            sums = matrix @ (z[first] * z[second]) if matmul else _by_rows(triangle, z)
            g = ag * jax.nn.sigmoid(sums[n:] + cg) + bg
            y += (1 - jnp.exp(-g * p["dt"])) * (sums[:n] - y)
            return y, 2 * jax.nn.sigmoid(y[:2] + c[:2]) - 1

        start = jnp.zeros((n, trials))
        returns = gantry.returns(arena, layout, pixels, act, start, early_exit=not matmul)
        return gantry.worst_first(returns)

    run = jax.jit(lambda genomes: gantry.over_genomes(fitness, genomes, 8 * matmul))
    return lambda genomes: np.asarray(run(genomes))
