"""The tables that `record` gives. They are dicts of arrays, which is what pandas takes."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

_MOST_LISTED = 200


class UnknownColumn(KeyError, ValueError):
    """A KeyError, as from any dict, and a ValueError, as for any unknown name here."""

    __str__ = ValueError.__str__


def listing(names: Collection[str], most: int = _MOST_LISTED) -> str:
    """The names; or if they are many, with each numbered run as its first and last."""
    if len(names) <= most:
        return ", ".join(names)
    runs: dict[str, list[str]] = {}
    for name in names:
        runs.setdefault(name.rstrip("0123456789"), []).append(name)
    return ", ".join(f"{r[0]} .. {r[-1]}" if len(r) > 2 else ", ".join(r) for r in runs.values())


def unknown_column(name: object, names: Collection[str]) -> UnknownColumn:
    return UnknownColumn(f"unknown column {name!r}: choose from {listing(names)}")


class ColumnTable(dict[str, np.ndarray]):
    """Arrays of one length, by name. `pandas.DataFrame(table)` takes it.

    `table["x"]` is a column, `table[["x", "y"]]` a table of those columns, and `table[mask]` or
    `table[:10]` a table of those rows. As for any dict, `len` counts the columns.
    """

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(next(iter(self.values()), ()))

    @property
    def nbytes(self) -> int:
        """The size of all the columns."""
        return sum(column.nbytes for column in self.values())

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, list) and key and all(isinstance(name, str) for name in key):
            return ColumnTable({name: self[name] for name in key})
        if isinstance(key, slice | list) or np.ndim(key) == 1:
            chosen = np.asarray(key) if hasattr(key, "__array__") else key
            return ColumnTable({name: column[chosen] for name, column in self.items()})
        if key not in self:
            raise unknown_column(key, self)
        return super().__getitem__(key)

    def __repr__(self) -> str:
        return f"<{self.rows:,} rows of {listing(self, 12)}>"


class StepTable(ColumnTable):
    """A row for each step of some trials.

    Args:
        columns: the arrays, by name.
        trials: a row for each trial.
    """

    def __init__(self, columns: Mapping[str, np.ndarray], trials: ColumnTable) -> None:
        super().__init__(columns)
        self.trials = trials

    @property
    def failures(self) -> ColumnTable:
        """The rows of `trials` that did not succeed."""
        return self.trials[~self.trials["success"]]
