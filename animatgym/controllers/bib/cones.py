"""Whether two solid cones meet (the Gilbert-Johnson-Keerthi algorithm), and the links so made.

A cone is a row of 8 numbers: its apex, its unit axis, its height, and the radius of its base.
"""

from __future__ import annotations

import math

import numpy as np

from animatgym.lanes.compiler import compiled, kernel
from animatgym.lanes.random import scramble

Vector = tuple[float, float, float]

#: Cones nearer than this meet. On a grid exact contact is common, and rounding must not decide it.
CONTACT = 1e-6
MAX_ITERATIONS = 64


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def plus(a: Vector, k: float, b: Vector) -> Vector:
    """a + k b"""
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2]


@kernel
def furthest(cones: np.ndarray, i: int, towards: Vector) -> Vector:
    """The point of cone i that lies furthest in a direction: its apex, or one on its rim."""
    apex, axis = (cones[i, 0], cones[i, 1], cones[i, 2]), (cones[i, 3], cones[i, 4], cones[i, 5])
    height, radius = cones[i, 6], cones[i, 7]
    along = dot(towards, axis)
    across = plus(towards, -along, axis)
    length = math.sqrt(dot(across, across))
    if height * along + radius * length <= 0:
        return apex
    base = plus(apex, height, axis)
    return plus(base, radius / length, across) if length > 1e-9 * abs(along) else base


@kernel
def nearest_on_edge(w: Vector, a: Vector) -> Vector:
    edge = plus(a, -1.0, w)
    square = dot(edge, edge)
    return plus(w, min(max(-dot(w, edge) / square, 0.0), 1.0), edge) if square > 0 else w


@kernel
def nearest_on_triangle(w: Vector, a: Vector, b: Vector) -> Vector:
    """The point nearest the origin. As w is the newest corner, the edge ab need not be tried."""
    normal = cross(plus(a, -1.0, w), plus(b, -1.0, w))
    square = dot(normal, normal)
    sides = dot(normal, cross(w, a)), dot(normal, cross(a, b)), dot(normal, cross(b, w))
    if square > 1e-24 and min(sides) >= 0:
        return plus((0.0, 0.0, 0.0), dot(normal, w) / square, normal)
    p, q = nearest_on_edge(w, a), nearest_on_edge(w, b)
    return p if dot(p, p) <= dot(q, q) else q


@kernel
def holds_origin(w: Vector, a: Vector, b: Vector, c: Vector) -> bool:
    """Whether the origin is inside this tetrahedron by more than rounding."""
    ab = cross(a, b)
    volumes = -dot(c, ab), dot(w, ab), dot(w, cross(b, c)), dot(w, cross(c, a))
    return min(volumes) > 1e-14 or max(volumes) < -1e-14


@kernel
def meet(first: np.ndarray, i: int, second: np.ndarray, j: int) -> bool:
    """Whether the cones first[i] and second[j] share a point.

    They do if the origin is among the differences of their points. That set is convex; abc is a
    triangle inside it, which moves towards the origin, and v is its nearest point.
    """
    v = (first[i, 0] - second[j, 0], first[i, 1] - second[j, 1], first[i, 2] - second[j, 2])
    a = b = c = v
    for _ in range(MAX_ITERATIONS):
        distance = math.sqrt(dot(v, v))
        if distance <= CONTACT:
            return True
        w = plus(furthest(first, i, (-v[0], -v[1], -v[2])), -1.0, furthest(second, j, v))
        if dot(v, w) > CONTACT / 2 * distance:
            return False  # a plane across v separates them
        if holds_origin(w, a, b, c):
            return True
        v, p, q = nearest_on_triangle(w, a, b), a, b
        for r, s in ((a, c), (b, c)):
            u = nearest_on_triangle(w, r, s)
            if dot(u, u) < dot(v, v):
                v, p, q = u, r, s
        a, b, c = w, p, q
    return True  # grazing contact


@compiled
def find_links(
    axons: np.ndarray,
    dendrites: np.ndarray,
    densities: np.ndarray,
    places: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    links: np.ndarray,
) -> int:
    """Write each link from one of `sources` to one of `targets` in `links`, and count them.

    `densities` is (n, 2), axon then dendrite; `places` numbers each position, for the draw.
    """
    # Most pairs are far apart, which the spheres round their cones show in a few operations.
    around = np.empty((len(targets), 4))
    for k, j in enumerate(targets):
        around[k, 0], around[k, 1], around[k, 2], around[k, 3] = sphere(dendrites, j)
    count = 0
    for i in sources:
        x, y, z, radius = sphere(axons, i)
        key = scramble(~places[i])
        for k in range(len(targets)):
            gap = (x - around[k, 0], y - around[k, 1], z - around[k, 2])
            if dot(gap, gap) > (radius + around[k, 3] + CONTACT) ** 2:
                continue
            j = targets[k]
            draw = (scramble(key + places[j]) >> np.uint64(11)) * 2.0**-53
            if i != j and draw < densities[i, 0] * densities[j, 1] and meet(axons, i, dendrites, j):
                links[count, 0], links[count, 1] = i, j
                count += 1
    return count


@kernel
def sphere(cones: np.ndarray, i: int) -> tuple[float, float, float, float]:
    """The centre and radius of the smallest sphere that holds cone i."""
    height, radius = cones[i, 6], cones[i, 7]
    depth = min(height, (height**2 + radius**2) / (2 * height))
    apex, axis = (cones[i, 0], cones[i, 1], cones[i, 2]), (cones[i, 3], cones[i, 4], cones[i, 5])
    x, y, z = plus(apex, depth, axis)
    return x, y, z, max(depth, radius)
