"""The gantry arena as kernels. Lengths are in cm, times in seconds and headings in turns."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from animatgym.envs.dynamics import Dynamics, state
from animatgym.lanes import (
    Fields,
    Lanes,
    Params,
    Rows,
    balanced_bits,
    cast,
    cos_sin,
    cross,
    floor,
    fma,
    fold,
    kernel,
    key,
    maximum,
    minimum,
    rint,
    sqrt,
    uniform,
    unit,
    where,
)

LENGTH = 150.0
BREADTH = 100.0
WALL_HEIGHT = 25.0
SHAPE_SIZE = 21.0
RADIUS = 5.0
AXLE = 20.0
TOP_SPEED = 10.0
DT = 0.1
SIDE = 40
FIELD_OF_VIEW = math.radians(39)
PITCH = math.tan(FIELD_OF_VIEW / 2) / (SIDE / 2)  # one pixel, at a depth of 1

#: What `reset(options=...)` can fix. As a parameter, NaN stands for a random draw.
LAYOUT = (
    "x",
    "y",
    "heading",
    "triangle_x",
    "triangle_width",
    "triangle_height",
    "rectangle_x",
    "rectangle_width",
    "rectangle_height",
)

STATE = state(
    **dict.fromkeys(LAYOUT, "f4"),
    **dict.fromkeys(("cos", "sin", "left", "right", "distance", "progress", "slope"), "f4"),
    **dict.fromkeys(("left_factor", "right_factor", "level_rate"), "f4"),
    # All of the first mask's bits are set if each pixel has its own sequence of levels.
    **dict.fromkeys(("own_levels", "pixel_key", "level_key", "time_key", "now", "next"), "u4"),
)


@kernel
def _unless_fixed(fixed: float, drawn: Lanes) -> Lanes:
    return drawn if math.isnan(fixed) else cast(fixed, np.float32)


@kernel
def _distance(p: Params, s: Fields) -> Lanes:
    across = s.x - s.triangle_x
    ahead = BREADTH - s.y
    return maximum(sqrt(fma(across, across, ahead * ahead)) - p.reach, 0.0)


@kernel
def start(p: Params, s: Fields, seed: Lanes) -> None:
    style = balanced_bits(seed)
    on_left = (style & 1) == 0
    # A shape that is fixed leaves the other side to the other shape.
    if not math.isnan(p.triangle_x):
        on_left = cast(p.triangle_x < LENGTH / 2, np.bool_)
    elif not math.isnan(p.rectangle_x):
        on_left = cast(p.rectangle_x > LENGTH / 2, np.bool_)
    offset = where(on_left, -0.5, 0.5) * p.separation
    small = 0.9 * SHAPE_SIZE
    large = 1.1 * SHAPE_SIZE
    s.x = _unless_fixed(p.x, uniform(seed, 0, 30.0, 120.0))
    s.y = _unless_fixed(p.y, uniform(seed, 1, 15.0, 50.0))
    s.heading = _unless_fixed(p.heading, uniform(seed, 2, 0.0, 1.0))
    s.triangle_x = _unless_fixed(p.triangle_x, LENGTH / 2 + offset + uniform(seed, 3, -5.0, 5.0))
    s.triangle_width = _unless_fixed(p.triangle_width, uniform(seed, 4, small, large))
    s.triangle_height = _unless_fixed(p.triangle_height, uniform(seed, 5, small, large))
    s.rectangle_x = _unless_fixed(p.rectangle_x, LENGTH / 2 - offset + uniform(seed, 6, -5.0, 5.0))
    s.rectangle_width = _unless_fixed(p.rectangle_width, uniform(seed, 7, small, large))
    s.rectangle_height = _unless_fixed(p.rectangle_height, uniform(seed, 8, small, large))
    s.slope = 2 * s.triangle_height / s.triangle_width
    s.cos, s.sin = cos_sin(s.heading)
    s.distance = _distance(p, s)
    s.progress = where(s.distance > 0, 1 / s.distance, 0.0)  # the reward for each cm
    s.level_rate = 1 / p.level_steps
    s.own_levels = 0 - (style >> 1)
    s.pixel_key = key(seed, 9)
    s.level_key = key(seed, 10)
    s.time_key = key(seed, 11)
    s.now = fold(s.time_key, s.step)
    _draw_ahead(p, s)


@kernel
def _draw_ahead(p: Params, s: Fields) -> None:
    """The next step's randomness, so that the wheels need not wait for it."""
    s.next = fold(s.time_key, s.step + 1)
    noise = cross(s.next, s.level_key)
    s.left_factor = fma(unit(noise) - 0.5, 2 * p.wheel_noise, 1.0)
    s.right_factor = fma(unit(noise << 16) - 0.5, 2 * p.wheel_noise, 1.0)


@kernel
def _wheel(p: Params, speed: Lanes, command: Lanes, factor: Lanes) -> Lanes:
    speed = 0.5 * fma(command * p.top_speed, factor, speed)
    return where(abs(speed) > 1e-9, speed, 0.0)  # halving for ever would reach slow denormals


@kernel
def advance(p: Params, s: Fields, action: Rows) -> tuple[Lanes, Lanes, Lanes]:
    left = s.left = _wheel(p, s.left, action[0], s.left_factor)
    right = s.right = _wheel(p, s.right, action[1], s.right_factor)
    s.now = s.next
    _draw_ahead(p, s)
    heading = fma(right - left, DT / AXLE / (2 * math.pi), s.heading)
    s.heading = heading - floor(heading)
    cos, sin = cos_sin(heading)
    s.cos = cos
    s.sin = sin
    travel = (left + right) * (DT / 2)
    x = s.x = fma(travel, cos, s.x)
    y = s.y = fma(travel, sin, s.y)
    before = s.distance
    after = s.distance = _distance(p, s)
    crashed = (abs(x - LENGTH / 2) >= LENGTH / 2 - RADIUS) | (
        abs(y - BREADTH / 2) >= BREADTH / 2 - RADIUS
    )
    arrived = after == 0
    return (before - after) * s.progress, arrived | crashed, arrived


class Ray(NamedTuple):
    """What stays the same about a pixel for a whole episode."""

    rightward: Lanes  # its direction, at a depth of 1
    upward: Lanes
    clears: Lanes  # the depth at which it rises above the walls
    phase: Lanes  # of its changes of level
    noise_key: Lanes
    level_key: Lanes


@kernel
def aim(p: Params, s: Fields, pixel: Lanes) -> Ray:
    """The pixel's ray, and its own share of the randomness."""
    number = cast(pixel, np.float32)
    row = floor((number + 0.5) * (1 / SIDE))
    rightward = (fma(row, -SIDE, number) - (SIDE - 1) / 2) * PITCH
    upward = ((SIDE - 1) / 2 - row) * PITCH
    clears = where(upward > 0, (WALL_HEIGHT - p.camera_height) / upward, 1e6)  # or never
    own = fold(s.pixel_key, pixel)
    phase = (floor(unit(own) * p.level_steps) + 0.5) * s.level_rate
    return Ray(rightward, upward, clears, phase, own, s.level_key ^ (own & s.own_levels))


@kernel
def sense(p: Params, s: Fields, ray: Ray) -> Lanes:
    dx = fma(ray.rightward, s.sin, s.cos)
    dy = fma(-ray.rightward, s.cos, s.sin)
    depth = (BREADTH - s.y) / dy
    x = fma(depth, dx, s.x)
    z = fma(depth, ray.upward, p.camera_height)  # on the shapes' wall
    triangle = fma(abs(x - s.triangle_x), s.slope, z) < s.triangle_height
    rectangle = (2 * abs(x - s.rectangle_x) < s.rectangle_width) & (z < s.rectangle_height)
    shape = (triangle | rectangle) & (minimum(z, dy) > 0)
    above = (abs(fma(ray.clears, dx, s.x - LENGTH / 2)) < LENGTH / 2) & (
        abs(fma(ray.clears, dy, s.y - BREADTH / 2)) < BREADTH / 2
    )
    period = cast(fma(cast(s.step, np.float32), s.level_rate, ray.phase), np.uint32)
    level = unit(fold(ray.level_key, period)) * where(above, p.above_level, p.wall_level)
    grey = fma(unit(cross(s.now, ray.noise_key)), p.pixel_noise, where(shape, p.shape_level, level))
    byte = rint(minimum(17 * grey, 255.0))
    return byte if p.whole_image else byte / 255


DYNAMICS = Dynamics(STATE, start, advance, sense, aim)
