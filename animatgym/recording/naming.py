"""What the columns are called, which of them are wanted, and how large they may become."""

from __future__ import annotations

import fnmatch
import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from animatgym.recording.table import unknown_column

#: Every table starts with these, which say where a row is from.
INDEX: dict[str, np.dtype] = {
    "trial": np.dtype(np.int32),
    "seed": np.dtype(np.uint64),
    "step": np.dtype(np.int32),
}
INDEX_BYTES = sum(dtype.itemsize for dtype in INDEX.values())
OUTCOME = "reward", "success"


def element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """A column for a number, or one for each element of a flattened array."""
    return [f"{name}_{k}" for k in range(math.prod(shape))] if shape else [name]


def apart(names: Iterable[str], taken: Collection[str], prefix: str) -> list[str]:
    """The names, with a prefix on each that is taken."""
    names = list(names)
    used = {*taken, *names}
    result = []
    for name in names:
        if name in taken:
            while name in used:
                name = f"{prefix}_{name}"
            used.add(name)
        result.append(name)
    return result


def state_words(layout: np.dtype) -> dict[str, np.dtype]:
    """The name and type of each word of a kernel env's state, after the first, which is `step`."""
    fields = [name for name in layout.names or () if name != "step"]
    names = [element_names(name, layout[name].shape) for name in fields]
    words: dict[str, np.dtype] = {}
    for field, elements in zip(fields, names, strict=True):
        words |= dict.fromkeys(apart(elements, words, "state"), layout[field].base)
    return words


def final_names(
    world: Sequence[str], actions: Sequence[str], values: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Those of the env's columns and the policy's, so that no two columns share one."""
    fixed = {*INDEX, *OUTCOME, *actions}
    of_policy = apart(values, fixed, "policy")
    return apart(world, {*fixed, *of_policy}, "env"), of_policy


class Wanted:
    """The `columns` that a user has asked for: names, or patterns such as "output_*"."""

    def __init__(self, columns: Iterable[str] | None) -> None:
        self.patterns = None if columns is None else list(columns)
        if isinstance(columns, str) or not all(isinstance(x, str) for x in self.patterns or ()):
            raise ValueError(f'columns must be a list of names, such as ["x"], not {columns!r:.80}')

    def __call__(self, name: str) -> bool:
        return self.patterns is None or any(_matches(name, x) for x in self.patterns)

    def check(self, names: Sequence[str], later: str | None = None) -> None:
        """Each pattern must match a name, unless it starts with `later`."""
        names = [*INDEX, *names]
        for pattern in self.patterns or ():
            if not (later and pattern.startswith(later)) and not any(
                _matches(name, pattern) for name in names
            ):
                raise unknown_column(pattern, names)


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatch.fnmatchcase(name, pattern)


def too_large(rows: float, row_bytes: int, limit: int) -> ValueError:
    return ValueError(
        f"this recording would take about {rows * row_bytes / 1e6:,.1f} MB ({rows:,.0f} rows of "
        f"{row_bytes:,} bytes), and the limit is {limit / 1e6:,.1f} MB: give fewer seeds, name "
        "the `columns` that you need, or raise `max_bytes`"
    )


#: A sample of so many trials may refuse a recording that it puts at so many times the limit.
SAMPLE = 64
MARGIN = 3
