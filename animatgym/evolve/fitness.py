"""How the returns of a genome's trials become its fitness."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence

import numpy as np

from animatgym.controllers.base import Trials
from animatgym.lanes import Kernel, compiled, kernel
from animatgym.lanes.compiler import is_kernel

#: (returns of the trials, number of nodes) -> fitness. In a task with measures it also gets `ends`,
#: a float64 record of their last values for each trial.
Fitness = Callable[..., float]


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


def is_mean_return(function: Fitness) -> bool:
    return rises_with_returns(function) and function.__name__ == "mean_return"


def rises_with_returns(function: Fitness) -> bool:
    """Whether it is known to depend on the returns alone, and to rise with each."""
    # By name, since a kernel that has been sent to another process is another object.
    return getattr(function, "__module__", "") == __name__ and function.__name__ in (
        "mean_return",
        "worst_first",
    )


def check_arguments(function: Fitness, measures: Sequence[str]) -> None:
    """Raise a ValueError unless the function takes what a task with these measures gives it."""
    names = ["returns", "nodes", "ends"][: 3 if measures else 2]
    try:
        inspect.signature(getattr(function, "py_func", function), follow_wrapped=False).bind(*names)
    except ValueError:  # a function written in C need not have a signature
        return
    except TypeError:
        raise ValueError(
            f"the fitness of a task {'with' if measures else 'without'} measures must take "
            f"({', '.join(names)})"
        ) from None


def as_ends(values: np.ndarray, measures: Sequence[str]) -> np.ndarray:
    """(..., k) values of the measures as records, in the same memory if they are float64."""
    layout = np.dtype([(name, float) for name in measures], align=True)
    return np.ascontiguousarray(values, float).view(layout)[..., 0]


@functools.cache
def taking_ends(function: Kernel, has_measures: bool) -> Kernel:
    """A fitness as a kernel of three arguments, whether or not its task has measures."""

    @kernel
    def without_ends(returns: np.ndarray, nodes: int, ends: np.ndarray) -> float:
        return function(returns, nodes)

    return function if has_measures else without_ends


@functools.cache
def _for_each_row(function: Kernel) -> Kernel:
    @compiled
    def each(returns: np.ndarray, nodes: np.ndarray, ends: np.ndarray, values: np.ndarray) -> None:
        for i in range(len(values)):
            values[i] = function(returns[i], nodes[i], ends[i])

    return each


def fitnesses(function: Fitness, result: Trials) -> np.ndarray:
    """The fitness of each row of returns."""
    values = np.empty(len(result.returns))
    more = [] if result.ends is None else [result.ends.copy()]
    if is_kernel(function):
        returns = np.ascontiguousarray(result.returns)
        each = _for_each_row(taking_ends(function, bool(more)))
        each(returns, result.nodes, more[0] if more else returns, values)
    else:
        values[:] = list(map(function, result.returns.copy(), result.nodes.tolist(), *more))
    return values
