"""The gantry arena in JAX, with the same hashed noise, so that it runs the very same episodes.

Trials lie on the last axis. Write a controller for one genome, and give it to `returns`; then
`over_genomes` maps that over a population.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

#: Set these before JAX starts. The second compiles a whole loop as one kernel, which is several
#: times faster than the default, provided that the loop holds no matrix product.
XLA_FLAGS = (
    "--xla_cpu_prefer_vector_width=512 "
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"
)

U = np.uint32
PITCH = math.tan(math.radians(39) / 2) / 20


class Arena(NamedTuple):
    """An env's options. They are constants to the compiler."""

    steps: int
    top_speed: float
    reach: float
    camera_height: float
    shape_level: float
    wall_level: float
    above_level: float
    level_steps: float
    pixel_noise: float
    wheel_noise: float

    @classmethod
    def of(cls, env: Any) -> "Arena":
        env = env.unwrapped
        return cls(env.steps, *(float(env.params[name]) for name in cls._fields[1:]))


def layouts(env: Any, seeds: Any) -> dict[str, jax.Array]:
    """The start of each trial. All genomes share it, so the peer is not charged for it."""
    states = []
    for seed in seeds:
        env.reset(seed=int(seed))
        states.append(env.unwrapped.state)
    return {name: jnp.asarray(np.array(states)[name]) for name in states[0].dtype.names}


def _mix(x: jax.Array) -> jax.Array:
    x = x * U(0x21F0AAAD)
    return (x ^ (x >> 15)) * U(0x735A2D97)


def _fold(parent: jax.Array, data: jax.Array) -> jax.Array:
    x = parent + data * U(0x9E3779B9)
    return _mix(x ^ (x >> 16))


def _unit(key: jax.Array) -> jax.Array:
    return (key >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24


def _cos_sin(turns: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Polynomials, since XLA calls the C library for `jnp.sin` one number at a time."""

    def quarter(x: jax.Array) -> jax.Array:
        xx = x * x
        p = (39.53664074 * xx - 76.54977418) * xx + 81.60100374
        return x * ((p * xx - 41.34165503) * xx + 6.28318516)

    x = turns - jnp.rint(turns)
    return quarter(0.25 - abs(x)), quarter(jnp.copysign(jnp.minimum(abs(x), 0.5 - abs(x)), x))


def _camera(arena: Arena, layout: dict[str, jax.Array], pixels: jax.Array) -> Callable[..., Any]:
    pixels = pixels[:, None]
    rightward, upward = (pixels % 40 - 19.5) * PITCH, (19.5 - pixels // 40) * PITCH
    clears = jnp.where(upward > 0, (25 - arena.camera_height) / upward, 1e6)
    own = _fold(layout["pixel_key"], pixels.astype(U))
    phase = (jnp.floor(_unit(own) * arena.level_steps) + 0.5) / arena.level_steps
    levels = layout["level_key"] ^ (own & layout["own_levels"])

    def sense(step: Any, x: Any, y: Any, cos: Any, sin: Any) -> jax.Array:
        dx, dy = cos + rightward * sin, sin - rightward * cos
        depth = (100 - y) / dy
        across, z = x + depth * dx, arena.camera_height + depth * upward
        slanted = abs(across - layout["triangle_x"]) * layout["slope"] + z
        upright = 2 * abs(across - layout["rectangle_x"]) < layout["rectangle_width"]
        shape = (slanted < layout["triangle_height"]) | upright & (z < layout["rectangle_height"])
        above = (abs(x - 75 + clears * dx) < 75) & (abs(y - 50 + clears * dy) < 50)
        period = (step * (1 / arena.level_steps) + phase).astype(jnp.int32).astype(U)
        level = _unit(_fold(levels, period)) * jnp.where(above, arena.above_level, arena.wall_level)
        level = jnp.where(shape & (z > 0) & (dy > 0), arena.shape_level, level)
        noise = _unit(_mix(_fold(layout["time_key"], step.astype(U)) ^ own)) * arena.pixel_noise
        return jnp.rint(jnp.minimum(17 * (level + noise), 255)) * (1 / 255)

    return sense


def returns(
    arena: Arena,
    layout: dict[str, jax.Array],
    pixels: jax.Array,
    act: Callable[[Any, jax.Array], tuple[Any, jax.Array]],
    memory: Any,
    *,
    unroll: int = 1,
    early_exit: bool = False,
) -> jax.Array:
    """The return of each trial, for one controller that reads these int32 pixel numbers.

    `act(memory, (pixels, trials) greys in 0..1)` gives (memory, (2, trials) wheel commands).
    """
    sense = _camera(arena, layout, pixels)

    def advance(carry: Any) -> Any:
        step, memory, wheels, heading, cos, sin, x, y, distance, running = carry
        memory, action = act(memory, sense(step, x, y, cos, sin))
        step += 1
        key = _mix(_fold(layout["time_key"], step.astype(U)) ^ layout["level_key"])
        factor = 1 + (_unit(key << jnp.array([[0], [16]], U)) - 0.5) * (2 * arena.wheel_noise)
        wheels = 0.5 * (wheels + action * arena.top_speed * factor)
        heading += (wheels[1] - wheels[0]) * (0.1 / 20 / math.tau)
        heading -= jnp.floor(heading)
        cos, sin = _cos_sin(heading)
        travel = (wheels[0] + wheels[1]) * 0.05
        x, y = x + travel * cos, y + travel * sin
        gap = jnp.sqrt((x - layout["triangle_x"]) ** 2 + (100 - y) ** 2) - arena.reach
        distance = jnp.where(running, jnp.maximum(gap, 0), distance)
        running &= (gap > 0) & (abs(x - 75) < 70) & (abs(y - 50) < 45)
        return step, memory, wheels, heading, cos, sin, x, y, distance, running

    n = len(layout["x"])
    pose = (layout[name] for name in ("heading", "cos", "sin", "x", "y", "distance"))
    carry = (jnp.int32(0), memory, jnp.zeros((2, n)), *pose, jnp.ones(n, bool))
    if early_exit:
        carry = lax.while_loop(lambda c: (c[0] < arena.steps) & c[-1].any(), advance, carry)
    else:
        carry = lax.fori_loop(0, arena.steps, lambda _, c: advance(c), carry, unroll=unroll)
    return 1 - carry[-2] / layout["distance"]


def worst_first(returns: jax.Array) -> jax.Array:
    """Eq. 6."""
    n = returns.shape[-1]
    return jnp.sort(returns) @ jnp.arange(n, 0.0, -1) * (2 / (n * (n + 1)))


def over_genomes(fitness: Callable[[Any], jax.Array], genomes: Any, chunk: int) -> jax.Array:
    """`fitness` of each genome: `chunk` at a time under vmap, or one at a time if that is 0."""
    return lax.map(fitness, genomes, batch_size=chunk or None)
