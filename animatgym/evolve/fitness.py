"""How the returns of a genome's trials become its fitness."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from animatgym.controllers.base import Trials
from animatgym.lanes import Kernel, compiled, kernel
from animatgym.lanes.compiler import is_kernel

#: (returns of the trials, number of nodes) -> fitness
Fitness = Callable[[np.ndarray, int], float]


@kernel
def mean_return(returns: np.ndarray, nodes: int) -> float:
    total = 0.0
    for value in returns:
        total += value
    return total / len(returns)


@kernel
def worst_first(returns: np.ndarray, nodes: int) -> float:
    """Eq. 6: of N trials, the worst has weight N and the best has weight 1."""
    # A trial's weight is the number of pairs, itself with itself included, that it is worst in.
    n, total = len(returns), 0.0
    for i in range(n):
        pairs = 0.0
        for j in range(i + 1):
            pairs += min(returns[i], returns[j])
        total += pairs
    return 2 * total / (n * (n + 1))


@kernel
def harvest_less_neurons(returns: np.ndarray, nodes: int) -> float:
    return mean_return(returns, nodes) - nodes / 100


def rises_with_returns(function: Fitness) -> bool:
    """Whether it is known to depend on the returns alone, and to rise with each."""
    # By name, since a kernel that has been sent to another process is another object.
    return getattr(function, "__module__", "") == __name__ and function.__name__ in (
        "mean_return",
        "worst_first",
    )


@functools.cache
def _for_each_row(function: Kernel) -> Kernel:
    @compiled
    def each(returns: np.ndarray, nodes: np.ndarray, values: np.ndarray) -> None:
        for i in range(len(values)):
            values[i] = function(returns[i], nodes[i])

    return each


def fitnesses(function: Fitness, result: Trials) -> np.ndarray:
    """The fitness of each row of returns."""
    values = np.empty(len(result.returns))
    if is_kernel(function):
        _for_each_row(function)(np.ascontiguousarray(result.returns), result.nodes, values)
    else:
        values[:] = list(map(function, result.returns.copy(), result.nodes.tolist()))
    return values
