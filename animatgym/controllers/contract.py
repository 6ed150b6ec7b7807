"""What an encoding provides so that its networks run as kernels."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from animatgym.controllers.spaces import Actions, Observations
from animatgym.lanes import Kernel, Lanes, Operand, Params, cast, kernel, where

SAME_INPUTS = (
    "with genome_in_each_lane, `decode` must give every genome the same inputs and memory rows"
)


class NetKernels(NamedTuple):
    """The kernels of an encoding. `p` is its record of parameters, and `genes` a flat genome."""

    #: decode(p, genes, net, reads, whole) -> (nodes, inputs, memory rows). It fills `net`, a tuple
    #: of arrays that may hold an earlier network, and lists in `reads` the elements of the flat
    #: observation to be its inputs. Unless `whole`, it may drop what cannot change an action.
    decode: Kernel
    #: update(p, net, inputs, memory, outputs): one step. The last three are Rows: the scaled
    #: inputs, a memory that is zero when an episode starts, and outputs in -1..1 to fill.
    update: Kernel
    #: mutate(p, stream, parent, child, strength) -> the child's length. `parent` is flat, and
    #: `child` has room for `encoding.room(len(parent))` genes.
    mutate: Kernel


class Workspace(NamedTuple):
    """Room for any network up to some size."""

    net: tuple[np.ndarray, ...]
    inputs: int
    memory: int  # rows


@kernel
def held(hold: Operand, output: Lanes) -> Lanes:
    """A node's output, unless `lesioned` or `clamped` holds it.

    Args:
        hold: the node's element of `KernelEncoding.holds`.
        output: what the node would give.
    """
    value = cast(hold, np.float32)
    return where(value == value, value, output)


class HasKernels(Protocol):
    """What a batch of networks needs of a `KernelEncoding`."""

    observations: Observations
    actions: Actions

    @property
    def brain(self) -> NetKernels: ...
    @property
    def params(self) -> Params: ...
    @property
    def genome_in_each_lane(self) -> bool: ...
    def workspace(self, length: int) -> Workspace: ...
