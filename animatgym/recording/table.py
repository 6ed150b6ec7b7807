"""The tables that `record` gives. They are dicts of arrays, which is what pandas takes."""

from __future__ import annotations

import html
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

_MOST_LISTED = 200
#: A notebook shows up to so many rows and columns; of more, so many at each end.
_SHOWN_ROWS, _SHOWN_COLUMNS = (20, 5), (14, 6)
_GAP = "\N{HORIZONTAL ELLIPSIS}"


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

    def _repr_html_(self) -> str:
        names = list(self)
        shown = [None if i is None else names[i] for i in _both_ends(len(names), *_SHOWN_COLUMNS)]
        lines = [[f"<th>{_cell(name)}</th>" if name else f"<th>{_GAP}</th>" for name in shown]]
        for i in _both_ends(self.rows, *_SHOWN_ROWS):
            cells = [_GAP if name is None or i is None else _cell(self[name][i]) for name in shown]
            lines.append([f"<td>{cell}</td>" for cell in cells])
        head, *body = (f"<tr>{''.join(line)}</tr>" for line in lines)
        size = f"{self.rows:,} {'row' if self.rows == 1 else 'rows'}, {len(names):,} columns"
        size += f": {html.escape(listing(names, 12)[:1000])}" if None in shown else ""
        # MathJax would take a name with dollar signs for a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">'
            f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table><p>{size}</p></div>"
        )


def _both_ends(count: int, most: int, each: int) -> list[int | None]:
    """The places that are shown, with None for the gap."""
    return [*range(count)] if count <= most else [*range(each), None, *range(count - each, count)]


def _cell(value: object) -> str:
    text = f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)
    return html.escape(text if len(text) <= 40 else text[:39] + _GAP)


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
