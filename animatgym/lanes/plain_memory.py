"""Rows, fields, arrays and records in plain Python, and the plain form of the primitives in
memory.py and stacks.py. Unlike compiled code, these check their bounds."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from animatgym.lanes import faults, rules
from animatgym.lanes.faults import KernelError
from animatgym.lanes.plain import PlainLanes, caller, converted, kinds_of, number, width_of

Tuple = TypeVar("Tuple", bound=tuple)


def like(example: Tuple, items: Iterable[object]) -> Tuple:
    """These items as the same kind of tuple as `example`, which may be a named one."""
    return getattr(example, "_make", tuple)(items)  # type: ignore[return-value]


class PlainRows:
    """Rows as a debugger sees them. `values` is a NumPy array of shape (rows, lanes)."""

    description = faults.ROWS

    def __init__(self, whole: np.ndarray, first: int = 0) -> None:
        self._whole = whole
        self._first = first

    @property
    def values(self) -> np.ndarray:
        return self._whole[self._first :]

    def __repr__(self) -> str:
        return f"rows of {self._whole.dtype} lanes\n{self.values}"

    def __add__(self, rows: int) -> PlainRows:
        return PlainRows(self._whole, self._first + int(rows))

    def row(self, index: int | PlainLanes) -> np.ndarray:
        if isinstance(index, PlainLanes):
            raise KernelError(caller(), faults.ROW_BY_LANES)
        at = self._first + int(index)
        if not 0 <= at < len(self._whole):
            raise IndexError(f"row {at} is outside the {len(self._whole)} rows that there are")
        return self._whole[at]

    def __getitem__(self, index: int) -> PlainLanes:
        return PlainLanes(self.row(index).copy())

    def __setitem__(self, index: int, x: object) -> None:
        row = self.row(index)
        row[:] = _stored(x, row.dtype, len(row))


def _stored(x: object, dtype: np.dtype, width: int) -> np.ndarray:
    (kind,) = kinds_of("=", [x])
    if not rules.can_store(kind, dtype):
        raise KernelError(caller(), faults.cannot_store(kind, dtype))
    return converted(x, dtype, width)


class _Slots:
    """Rows whose items are tuples of lanes."""

    def __init__(self, words: np.ndarray, example: tuple[PlainLanes, ...]) -> None:
        self._example = example
        self._parts = [
            PlainRows(words[k :: len(example)].view(part.values.dtype))
            for k, part in enumerate(example)
        ]

    def __getitem__(self, index: int) -> tuple[PlainLanes, ...]:
        return like(self._example, [part[index] for part in self._parts])

    def __setitem__(self, index: int, item: tuple[PlainLanes, ...]) -> None:
        for part, x in zip(self._parts, item, strict=True):
            part[index] = x


def _check_field(layout: np.dtype, name: str) -> None:
    if name not in (layout.names or ()):
        if name.startswith("_"):  # a debugger is looking round
            raise AttributeError(name)
        raise KernelError(caller(), faults.no_field(name, layout.names or ()))


class PlainFields:
    _words: np.ndarray
    _layout: Any

    def __init__(self, words: np.ndarray, layout: np.dtype) -> None:
        vars(self).update(_words=words, _layout=layout)

    def __repr__(self) -> str:
        lines = [f"{name}: {getattr(self, name)}" for name in self._layout.names]
        return "\n".join(lines)

    def _rows(self, name: str) -> PlainRows:
        _check_field(self._layout, name)
        dtype, offset = self._layout.fields[name]
        first = offset // 4
        return PlainRows(self._words[first : first + dtype.itemsize // 4].view(dtype.base))

    def __getattr__(self, name: str) -> PlainRows | PlainLanes:
        rows = self._rows(name)
        return rows if self._layout[name].shape else rows[0]

    def __setattr__(self, name: str, x: object) -> None:
        self._rows(name)[0] = x


class _Record:
    """A NumPy record whose fields are attributes."""

    _record: np.void

    def __init__(self, record: np.void) -> None:
        vars(self)["_record"] = record

    def __repr__(self) -> str:
        return repr({name: self[name] for name in self._record.dtype.names or ()})

    def __getitem__(self, name: str) -> object:
        _check_field(self._record.dtype, name)
        return seen_by_kernel(self._record[name])

    def __setitem__(self, name: str, value: Any) -> None:
        _check_field(self._record.dtype, name)
        self._record[name] = np.asarray(value).astype(self._record.dtype[name].base)

    __getattr__ = __getitem__
    __setattr__ = __setitem__


class _Array(np.ndarray):
    """An array whose elements behave as in compiled code, and which lanes can index."""

    def __getitem__(self, index: Any) -> Any:
        indices = _indices(index)
        if width := width_of(indices):
            return _look_up(np.asarray(self), indices, width)
        return seen_by_kernel(super().__getitem__(indices))

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(value, PlainLanes) or width_of(_indices(index)):
            raise KernelError(caller(), faults.one_number(caller()))
        if isinstance(value, _Record):
            value = value._record
        super().__setitem__(_indices(index), np.asarray(value).astype(self.dtype))

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in (self.dtype.names or ()):
            raise AttributeError(name)
        return super().__getitem__(name)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))


def _indices(index: object) -> tuple[Any, ...]:
    indices = index if isinstance(index, tuple) else (index,)
    return tuple(int(i) if isinstance(i, bool | np.bool_) else i for i in indices)


def _look_up(table: np.ndarray, indices: tuple[object, ...], width: int) -> PlainLanes:
    if len(indices) != table.ndim:
        raise KernelError(caller(), faults.one_number(caller()))
    places = []
    for index, size in zip(indices, table.shape, strict=True):
        if isinstance(index, PlainLanes) and index.values.dtype.kind == "f":
            index = PlainLanes(np.fmin(np.fmax(index.values, 0), size))
        places.append(converted(index, np.dtype(np.int32), width).clip(0, size - 1))
    return PlainLanes(table[tuple(places)].astype(rules.looked_up(table.dtype)))


def seen_by_kernel(value: object) -> object:
    """A value from Python, made to behave as it does in compiled code."""
    if isinstance(value, np.void):
        return _Record(value)
    if isinstance(value, np.generic):
        return number(value)
    if isinstance(value, np.ndarray):
        return value.view(_Array)
    if isinstance(value, tuple):
        return like(value, map(seen_by_kernel, value))
    return value


def _as_rows(memory: np.ndarray | PlainRows | PlainFields, width: int) -> np.ndarray:
    if isinstance(memory, PlainFields):
        return memory._words
    if isinstance(memory, PlainRows):
        return memory.values
    flat = np.asarray(memory).reshape(-1)
    return flat[: len(flat) - len(flat) % width].reshape(-1, width)


def rows(width: int, array: np.ndarray | PlainFields) -> PlainRows:
    return PlainRows(_as_rows(array, width))


def fields(width: int, memory: np.ndarray | PlainRows, layout: np.dtype) -> PlainFields:
    return PlainFields(_as_rows(memory, width).view(np.uint32), layout)


def slots(width: int, memory: np.ndarray, example: Any) -> PlainRows | _Slots:
    words = _as_rows(memory, width)
    if isinstance(example, tuple):
        return _Slots(words, example)
    return PlainRows(words.view(example.values.dtype))


def gather(width: int, r: PlainRows, index: object) -> PlainLanes:
    places = _stored(index, rules.UINT32, width).tolist()
    return PlainLanes(np.array([r.row(place)[j] for j, place in enumerate(places)]))


def scatter(width: int, r: PlainRows, index: object, x: object) -> None:
    values = _stored(x, r.values.dtype, width)
    for j, place in enumerate(_stored(index, rules.UINT32, width).tolist()):
        r.row(place)[j] = values[j]


def transpose(width: int, source: PlainRows, target: PlainRows) -> None:
    target.values[:width] = source.values[:width].T.copy()


def each_at(width: int, arrays: Tuple, i: int) -> Tuple:
    return like(arrays, [array[i] for array in arrays])


def into_lane(width: int, arrays: Tuple, room: Tuple, j: int) -> None:
    for array, words in zip(arrays, room, strict=False):
        np.asarray(words)[:, j] = np.frombuffer(array.tobytes(), np.uint32, len(words))


class _RowsOfFields:
    """Records with one in each lane."""

    def __init__(self, words: np.ndarray, layout: np.dtype) -> None:
        self._records = words.reshape(-1, layout.itemsize // 4, words.shape[1])
        self._layout = layout

    def __getitem__(self, index: int) -> PlainFields:
        return PlainFields(self._records[int(index)], self._layout)


def in_lanes(width: int, arrays: Tuple, room: Tuple) -> Tuple:
    def seen(array: np.ndarray, words: np.ndarray) -> object:
        if not rules.goes_in_lanes(array.dtype):
            return array
        if array.dtype.names:
            return _RowsOfFields(words, array.dtype)
        return PlainRows(words.view(array.dtype))

    return like(arrays, map(seen, arrays, map(np.asarray, room)))


def as_it_is(width: int, arrays: Tuple, room: Tuple) -> Tuple:
    return arrays


_claiming = threading.Lock()


def claim(width: int, counter: np.ndarray) -> int:
    with _claiming:
        counter[0] += 1
        return int(counter[0]) - 1
