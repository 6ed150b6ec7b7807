"""Fitness over the generations, from a method's records or from a log."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from animatgym.evolve import Generation, Method
from animatgym.files import StrPath
from animatgym.views.style import BLUE, ORANGE, PALE, blank, styled

COLUMNS = ["generation", "best_fitness", "mean_fitness"]
MAX_BYTES = 256 * 2**20

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.I)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")


def read_log(path: StrPath) -> np.ndarray:
    """The (n, 3) `COLUMNS` of a log.csv, as `evolve` wrote it or as a spreadsheet saved it."""
    if Path(path).stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is not a log: it is over {MAX_BYTES >> 20} MB")
    # The columns that matter are ASCII, so it does no harm if other text is not UTF-8.
    lines = Path(path).read_text("utf-8-sig", "replace").splitlines(keepends=True)
    try:
        cells = _cells(lines)
    except (csv.Error, ValueError) as error:
        raise ValueError(f"cannot read the log {path}: {error}") from None

    fitnesses = [cell for row in cells.values() for cell in row[1:]]
    # 1,234 may be either number. Another cell, such as 0,5, settles that the comma is decimal.
    decimal_comma = any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in fitnesses)
    decimal_comma &= not any("." in cell for cell in fitnesses)
    marks = r"[\s'.]" if decimal_comma else r"[\s',]"  # between the thousands of a generation
    for line, row in cells.items():
        if re.fullmatch(rf"[1-9]\d{{0,2}}({marks}\d{{3}})+", row[0]):
            row[0] = re.sub(marks, "", row[0])
        for name, cell in zip(COLUMNS, row, strict=True):
            if not _NUMBER.fullmatch(cell) or ("," in cell and not decimal_comma):
                raise ValueError(
                    f"{path}, line {line}: {name} is {cell!r:.40}: write a plain number, "
                    "such as 1234.5"
                )
    numbers = [float(cell.replace(",", ".")) for row in cells.values() for cell in row]
    return np.reshape(numbers, (-1, len(COLUMNS)))


def _cells(lines: list[str]) -> dict[int, list[str]]:
    """By line number, the cells in `COLUMNS` of each row below the header that is not empty."""
    for start, line in enumerate(lines[:100]):
        for delimiter in ",;\t":
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = ["_".join(name.lower().split()) for name in header]
            if set(COLUMNS) <= set(header):
                return _below(header, lines, start + 1, delimiter)
    raise ValueError(f"it has no header with {', '.join(COLUMNS)}: save it as CSV in UTF-8")


def _below(header: list[str], lines: list[str], start: int, delimiter: str) -> dict[int, list[str]]:
    for name in COLUMNS:
        if header.count(name) > 1:
            raise ValueError(f"it has two columns named {name}: remove one")
    reader, cells = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True), {}
    columns = [header.index(name) for name in COLUMNS]
    for row in reader:
        line, row = start + reader.line_num, [cell.strip() for cell in row]
        if any(row[len(header) :]):
            raise ValueError(f"line {line} has more cells than the header: mend or remove it")
        row += [""] * len(header)
        if any(wanted := [row[i].replace("\N{MINUS SIGN}", "-") for i in columns]):
            cells[line] = wanted
    return cells


def _table(log: StrPath | Iterable[Generation]) -> np.ndarray:
    if isinstance(log, str | os.PathLike):
        return read_log(Path(log) / "log.csv" if Path(log).is_dir() else log)
    if isinstance(log, Method):
        raise ValueError("a method never ends: give some of it, as itertools.islice(method, 100)")
    try:
        return np.array([[getattr(record, name) for name in COLUMNS] for record in log], float)
    except (AttributeError, TypeError):
        raise ValueError(
            "a log is a list of Generation records, or the path of a log.csv"
        ) from None


@styled()
def fitness_figure(log: StrPath | Iterable[Generation]) -> Figure:
    """The best and the mean fitness in each generation of one run.

    `log` is its `Generation` records, the log.csv that `evolve` wrote, or the folder with that.
    """
    table = _table(log)
    if not len(table):
        raise ValueError("the log has no generations: run at least one")
    generations, best, mean = table[table[:, 0].argsort()].T
    for wrong in generations[(np.diff(generations, prepend=-1) <= 0) | (generations % 1 != 0)]:
        raise ValueError(
            f"the log's generation {wrong:g} is repeated or not a whole number: "
            "give one run, with no marks between thousands"
        )
    figure = blank(5.6, 3.4)
    ax = figure.add_subplot(xlabel="generation", ylabel="fitness")
    few = len(generations) <= 30
    ax.plot(generations, best, "o-" if few else "-", color=BLUE, lw=1, ms=3, label="best")
    ax.plot(generations, mean, "s-" if few else "-", color=ORANGE, lw=1, ms=3, label="mean")
    ax.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.grid(axis="y", color=PALE)
    figure.legend(loc="outside upper right", ncols=2)
    return figure
