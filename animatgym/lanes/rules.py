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
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)

#: What an operand is: the dtype of lanes, or `bool`, `int` or `float` for a plain number.
Kind: TypeAlias = np.dtype | type
#: It gives the dtype that all operands are converted to, or None if the operation refuses them.
Rule: TypeAlias = Callable[[Sequence[Kind]], np.dtype | None]


def is_float(kind: Kind) -> bool:
    return kind.kind == "f" if isinstance(kind, np.dtype) else kind is float


def widest(kinds: Sequence[Kind]) -> np.dtype:
    """Masks give way to integers, and integers to floats. Up to 32 bits, unsigned gives way to
    signed; seeds stay uint64. Plain numbers never widen lanes."""
    lanes = [kind for kind in kinds if isinstance(kind, np.dtype)]
    if not lanes or any(map(is_float, kinds)):
        lanes = [kind for kind in lanes if is_float(kind)] or [FLOAT32]
    dtype = max(lanes, key=lambda dtype: (dtype != BOOL, dtype.itemsize, dtype.kind == "u"))
    return _signed(dtype) if any(kind.kind == "i" for kind in lanes) else dtype


def _signed(dtype: np.dtype) -> np.dtype:
    return INT32 if dtype.kind == "u" and dtype.itemsize <= INT32.itemsize else dtype


def numbers(kinds: Sequence[Kind]) -> np.dtype:
    """Masks count as floats, so that `2 * mask - 1` can be negative."""
    dtype = widest(kinds)
    return FLOAT32 if dtype == BOOL else dtype


def differences(kinds: Sequence[Kind]) -> np.dtype:
    """As `numbers`, but able to be negative."""
    return _signed(numbers(kinds))


def factors(kinds: Sequence[Kind]) -> np.dtype:
    """As `numbers`, but a product of masks is a mask."""
    return numbers(kinds) if any(kind is int for kind in kinds) else widest(kinds)


def floats(kinds: Sequence[Kind]) -> np.dtype:
    return widest([*kinds, float])


def bit_patterns(kinds: Sequence[Kind]) -> np.dtype | None:
    return None if any(map(is_float, kinds)) else widest(kinds)


def shifts(kinds: Sequence[Kind]) -> np.dtype | None:
    """A signed count leaves unsigned lanes unsigned."""
    dtype = bit_patterns(kinds)
    if dtype is not None and dtype == INT32 and kinds[0] == UINT32:
        return UINT32
    return UINT32 if dtype is not None and dtype == BOOL else dtype


def can_store(kind: Kind, target: np.dtype) -> bool:
    """Whether a row or a field takes this without a `cast`. Only float lanes may need one."""
    return is_float(target) or isinstance(kind, type) or not is_float(kind)


def looked_up(table: np.dtype) -> np.dtype:
    """The lanes that an array of this dtype gives, when lanes index it."""
    if table.kind == "f":
        return FLOAT32
    if table.kind == "i":
        return INT32
    return BOOL if table == BOOL else UINT32


def goes_in_lanes(dtype: np.dtype) -> bool:
    """Whether an array of a `net` has a genome in each lane, where the encoding allows that:
    float32, or records of 32-bit numbers of which some are float32."""
    kinds = [dtype[name].base for name in dtype.names] if dtype.names else [dtype]
    return np.dtype(np.float32) in kinds and all(kind.itemsize == 4 for kind in kinds)
