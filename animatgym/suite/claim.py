"""What a study expects of its results. These are data, so that a report needs only the folder."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from animatgym import checks

TIME = "time to success"
#: What runs are compared on, with its field of a result.
MEASURES = {TIME: "", "unseen success": "unseen_success", "unseen return": "unseen_return"}
#: How many rows each kind of claim is about; 0 is two or more.
KINDS = {
    "beats": 2,
    "same": 2,
    "differ": 0,
    "succeeds": 1,
    "never": 2,
    "median": 1,
    "seeks feed": 1,
    "direct": 1,
}
PAIRED = "beats", "same"
#: The kinds that can be about any measure.
COMPARISONS = *PAIRED, "differ"


def _names(rows: object, count: int, what: str) -> tuple[str, ...]:
    """`count` different names of rows; for 0, two or more."""
    listed = [rows] if isinstance(rows, str) else rows
    names = tuple(listed) if isinstance(listed, Sequence) else ()
    enough = len(names) == count if count else len(names) > 1
    if not (enough and all(isinstance(n, str) for n in names) and len(set(names)) == len(names)):
        wanted = count or "two or more"
        raise ValueError(f"{what} takes the names of {wanted} different rows, not {rows!r:.80}")
    return names


def _check_text(statement: object, *fields: str) -> None:
    for field in fields:
        if not isinstance(value := getattr(statement, field), str):
            raise ValueError(f"{field} must be text, not {value!r:.50}")


@dataclasses.dataclass(frozen=True)
class Claim:
    """A statement about some rows of a table, with which the report agrees or disagrees.

    Args:
        kind: "beats": the first row is better than the second. "same": two rows do not differ.
            "differ": two or more do. "succeeds": some run of a row does. "never": no run of the
            first does, unlike those of the second. "median": a row's median time to success is
            `value`. "seeks feed" and "direct" are for the method "feed".
        rows: the names of the conditions.
        setting: their table. It can be left out if only one table has these rows.
        measure: "time to success", "unseen success" or "unseen return", for the first three kinds.
        value: the median that is claimed.
        unit: of that value: "evaluations", or "generations" of the grid GA.
        comparisons: how many tests the p of "beats" or "same" is corrected for. By default, all
            the study's claims of those two kinds.
        text: the claim in your own words.
        source: who made it.
    """

    kind: str
    rows: Sequence[str]
    _: dataclasses.KW_ONLY
    setting: str = ""
    measure: str = TIME
    value: float | None = None
    unit: str = "evaluations"
    comparisons: int | None = None
    text: str = ""
    source: str = ""

    def __post_init__(self) -> None:
        own = vars(self)
        own["kind"] = checks.one_of("kind of claim", self.kind, KINDS)
        own["rows"] = _names(self.rows, KINDS[self.kind], f"the claim {self.kind!r}")
        own["measure"] = checks.one_of("measure", self.measure, MEASURES)
        own["unit"] = checks.one_of("unit", self.unit, ("evaluations", "generations"))
        _check_text(self, "setting", "text", "source")
        if self.kind == "median":
            own["value"] = checks.real("value", self.value, 1, 1e12)
        if self.comparisons is not None:
            own["comparisons"] = checks.whole("comparisons", self.comparisons, 1, 10**9)
        uses = {"measure": COMPARISONS, "comparisons": PAIRED}
        for name, kinds in (uses | dict.fromkeys(("value", "unit"), ("median",))).items():
            if self.kind not in kinds and own[name] != getattr(Claim, name):
                raise ValueError(f"{name} has no effect on the claim {self.kind!r}: leave it out")


@dataclasses.dataclass(frozen=True)
class Matrix:
    """A published table of which pairs of rows differ in their time to success. The report draws
    ours, and marks the cells that are not as published.

    Args:
        title: what the source calls it.
        rows: the names of the conditions.
        sooner: the pairs that differ, each with the faster first.
        setting: as for a `Claim`.
    """

    title: str
    rows: Sequence[str]
    sooner: Sequence[Sequence[str]]
    _: dataclasses.KW_ONLY
    setting: str = ""

    def __post_init__(self) -> None:
        own = vars(self)
        own["rows"] = _names(self.rows, 0, "a Matrix")
        own["sooner"] = tuple(_names(pair, 2, "a pair") for pair in self.sooner)
        for name in (name for pair in self.sooner for name in pair):
            checks.exactly("row", name, self.rows)
        _check_text(self, "title", "setting")


@dataclasses.dataclass(frozen=True)
class Contrast:
    """One row against another, on every measure and in every table that has both. Its tests are
    corrected for all of those together.

    Args:
        rows: the names of the two conditions.
    """

    rows: Sequence[str]

    def __post_init__(self) -> None:
        vars(self)["rows"] = _names(self.rows, 2, "a Contrast")


Statement = Claim | Matrix | Contrast
_TYPES = {kind.__name__: kind for kind in (Claim, Matrix, Contrast)}


def to_data(statement: Statement) -> dict[str, Any]:
    return {"type": type(statement).__name__, **dataclasses.asdict(statement)}


def from_data(data: dict[str, Any]) -> Statement:
    fields = dict(data)
    return _TYPES[fields.pop("type")](**fields)


def again_setting(setting: str, label: str) -> str:
    """The table of the runs that were evolved again."""
    return f"{setting}, evolved again at {label}"
