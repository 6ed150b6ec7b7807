"""Which dtype an operation on lanes works in. Compiled code and plain Python both ask here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

#: The number of lanes, unless a caller picks another of `WIDTHS`.
WIDTH = 16
WIDTHS = (1, 16, 32)

BOOL = np.dtype(np.bool_)
FLOAT32 = np.dtype(np.float32)
UINT32 = np.dtype(np.uint32)

#: What an operand is: the dtype of lanes, or `bool`, `int` or `float` for a plain number.
Kind: TypeAlias = np.dtype | type
#: It gives the dtype that all operands are converted to, or None if the operation refuses them.
Rule: TypeAlias = Callable[[Sequence[Kind]], np.dtype | None]


def is_float(kind: Kind) -> bool:
    return kind.kind == "f" if isinstance(kind, np.dtype) else kind is float


def widest(kinds: Sequence[Kind]) -> np.dtype:
    """Masks give way to integers, and integers to floats. Plain numbers never widen lanes."""
    lanes = [kind for kind in kinds if isinstance(kind, np.dtype)]
    if not lanes or any(map(is_float, kinds)):
        lanes = [kind for kind in lanes if is_float(kind)] or [FLOAT32]
    return max(lanes, key=lambda dtype: (dtype != BOOL, dtype.itemsize))


def numbers(kinds: Sequence[Kind]) -> np.dtype:
    """Masks count as floats, so that `2 * mask - 1` can be negative."""
    dtype = widest(kinds)
    return FLOAT32 if dtype == BOOL else dtype


def factors(kinds: Sequence[Kind]) -> np.dtype:
    """As `numbers`, but a product of masks is a mask."""
    return numbers(kinds) if any(kind is int for kind in kinds) else widest(kinds)


def floats(kinds: Sequence[Kind]) -> np.dtype:
    return widest([*kinds, float])


def bit_patterns(kinds: Sequence[Kind]) -> np.dtype | None:
    return None if any(map(is_float, kinds)) else widest(kinds)


def shifts(kinds: Sequence[Kind]) -> np.dtype | None:
    dtype = bit_patterns(kinds)
    return UINT32 if dtype is not None and dtype == BOOL else dtype


def can_store(kind: Kind, target: np.dtype) -> bool:
    """Whether a row or a field takes this without a `cast`. Only float lanes may need one."""
    return is_float(target) or isinstance(kind, type) or not is_float(kind)


def looked_up(table: np.dtype) -> np.dtype:
    """The lanes that an array of this dtype gives, when lanes index it."""
    if table.kind == "f":
        return FLOAT32
    return BOOL if table == BOOL else UINT32
