"""A variant's kernels on NumPy arrays, for pictures, checks and networks that are set by hand."""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import ArrayLike

from animatgym.controllers.gasnet.equations import Changes
from animatgym.controllers.gasnet.layout import NODE
from animatgym.controllers.gasnet.parts import Cloud, Course, Genes, Modulation
from animatgym.lanes import WIDTH, Kernel, Records, compiled, rows


def levels(cloud: Cloud, distances: ArrayLike) -> np.ndarray:
    """The concentration at T = 1, at distances from the centre that are in radii."""
    distances = np.asarray(distances, float)
    values = np.zeros(distances.size + -distances.size % WIDTH, np.float32)
    values[: distances.size] = cloud.scale * distances.ravel()
    _profiles(cloud.profile)(values)
    shares = values[: distances.size].reshape(distances.shape).astype(float)
    return np.where(distances < cloud.reach, cloud.peak * shares, 0.0)


def courses(course: Course, last: ArrayLike, emitting: ArrayLike, rates: ArrayLike) -> np.ndarray:
    """The next T in each case. The three arguments are broadcast to one flat array."""
    last, emitting, rates = np.broadcast_arrays(last, emitting, rates)
    values = _in_every_lane(np.column_stack([last, emitting]))
    _steps(course.step)(values, rates.astype(np.float32))
    return values[:, 0, 0].astype(float)


def outputs(modulation: Modulation, units: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """The next O of each unit. Its row of `cases` is the total, the Changes and the last O."""
    values = _in_every_lane(cases)
    _outputs(modulation.output)(units, values)
    return values[:, 0, 0].astype(float)


def expressed(genes: Genes, values: ArrayLike, nodes: np.ndarray) -> np.ndarray:
    """Records of NODE, after each has been changed by its row of extra genes."""
    nodes = np.array(nodes, NODE)
    if genes.count:
        _expressions(genes.express)(np.array(values, np.int64, order="C"), nodes)
    return nodes


def _in_every_lane(values: np.ndarray) -> np.ndarray:
    return np.repeat(values[..., None], WIDTH, axis=-1).astype(np.float32, order="C")


@functools.cache
def _profiles(profile: Kernel) -> Kernel:
    def apply(values: np.ndarray) -> None:
        for row in range(len(values) // WIDTH):
            rows(values)[row] = profile(rows(values)[row])

    return compiled(apply, allocates=False)


@functools.cache
def _steps(step: Kernel) -> Kernel:
    def apply(values: np.ndarray, rates: np.ndarray) -> None:
        for k in range(len(values)):
            case = rows(values[k])
            case[0] = step(case[0], case[1], rates[k])

    return compiled(apply, allocates=False)


@functools.cache
def _outputs(output: Kernel) -> Kernel:
    def apply(units: Records, values: np.ndarray) -> None:
        for k in range(len(values)):
            case = rows(values[k])
            gas = Changes(case[1], case[2], case[3], case[4])
            case[0] = output(units[k], case[0], gas, case[5])

    return compiled(apply, allocates=False)


@functools.cache
def _expressions(express: Kernel) -> Kernel:
    def apply(genes: np.ndarray, nodes: Records) -> None:
        for i in range(len(nodes)):
            express(genes[i], nodes[i])

    return compiled(apply, allocates=False)
