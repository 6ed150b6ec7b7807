"""A suite's folder: its rows, the runs that count under their caps, and what may not be mixed."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from animatgym import files
from animatgym.suite import journal
from animatgym.suite.claim import Statement, from_data, to_data
from animatgym.suite.journal import Journal, StoredRun
from animatgym.suite.settings import difference

#: What the rows of one table must share, besides the cap.
_COMMON = ("task", "unseen", "again", "again_evaluations")
OTHERWISE = "use another folder or another name, or replace those runs with --redo"


@dataclasses.dataclass
class Row:
    """A condition, with what its runs gave."""

    setting: str
    name: str
    planned: int = 0
    cap: int | None = None  # in evaluations; None for a row that evolves nothing
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    #: Every finished run, by its seed and the cap that it had.
    stored: dict[tuple[int, int], StoredRun] = dataclasses.field(default_factory=dict)
    failures: dict[int, StoredRun] = dataclasses.field(default_factory=dict)

    @property
    def runs(self) -> dict[int, StoredRun]:
        """By seed, those that are what a run under the present cap would be."""
        ordered = sorted(self.stored.items())
        return {seed: run for (seed, _), run in ordered if _stands(run, self.cap)}

    @property
    def awaited(self) -> set[int]:
        """The seeds that have been run under another cap, and must be run again."""
        return {seed for seed, _ in self.stored} - self.runs.keys() - self.failures.keys()

    def set_cap(self, cap: int | None) -> None:
        if cap != self.cap:
            self.failures.clear()
        self.cap = cap
        if cap and "evaluations" in self.settings:
            self.settings = self.settings | {"evaluations": cap}

    def keep(self, run: StoredRun) -> None:
        if "error" in run:
            self.failures[run["seed"]] = run
        else:
            self.stored[run["seed"], run["settings"].get("evaluations", 0)] = run
            self.failures.pop(run["seed"], None)


def _stands(run: StoredRun, cap: int | None) -> bool:
    """A method is never told its cap, which only says after which generation it is stopped."""
    had = run["settings"].get("evaluations")
    result = run["result"]
    if had == cap:
        return True
    if not (had and cap and "solved" in result) or result["evaluations"] > min(had, cap):
        return False
    return bool(result["solved"] or result.get("ended") or cap < had)


class Folder:
    """Reading one refuses a mixture of settings."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.resolve().name
        self.description = ""
        #: None in a folder of format version 1 or 2, which stored none.
        self.claims: list[Statement] | None = None
        self.rows: dict[tuple[str, str], Row] = {}
        self._journal = Journal(path)
        plans, runs = journal.read(path)
        for plan in plans:
            self._follow(plan)
        admitted = set()  # runs share their settings, which need comparing only once
        for run in runs:
            row = self.row(run["setting"], run["name"])
            if "result" in run and (id(row), id(run["settings"])) not in admitted:
                admitted.add((id(row), id(run["settings"])))
                self.admit(row.setting, row.name, run["settings"])
            row.keep(run)
        for row in self.rows.values():
            row.failures = {s: row.failures[s] for s in row.failures.keys() - row.runs.keys()}
        self.check_caps()

    def _follow(self, plan: dict[str, Any]) -> None:
        self.name = plan["suite"]
        self.description = plan["description"]
        for setting, name, planned, cap in plan["rows"]:
            row = self.row(setting, name)
            row.planned = max(row.planned, planned)
            row.set_cap(cap)
        if "claims" in plan:
            try:
                stated = [from_data(claim) for claim in plan["claims"]]
            except (KeyError, TypeError, ValueError) as error:
                raise ValueError(f"a claim in {self.path} is not valid ({error})") from None
            self.claims = list(dict.fromkeys([*(self.claims or ()), *stated]))

    def row(self, setting: str, name: str) -> Row:
        if (setting, name) not in self.rows:
            self.rows[setting, name] = Row(setting, name)
        return self.rows[setting, name]

    def admit(self, setting: str, name: str, settings: dict[str, Any]) -> Row:
        """The row for runs with these settings, unless they would be mixed with others."""
        row = self.row(setting, name)
        if "evaluations" in settings:
            row.cap = row.cap or settings["evaluations"]
            settings = settings | {"evaluations": row.cap}
        if row.settings and (changed := difference(row.settings, settings)):
            raise ValueError(
                f"runs of {name!r} on {setting!r} in {self.path} would have different settings "
                f"({changed}): {OTHERWISE}"
            )
        for other in () if row.settings else self.rows.values():
            if other.setting == setting and (changed := _unlike(other.settings, settings)):
                raise self._incomparable(
                    other, row, changed, "use another folder or another setting"
                )
        if not row.settings or "version" not in settings:  # the fuller of the two
            row.settings = settings
        return row

    def check_caps(self) -> None:
        first: dict[str, Row] = {}
        for row in self.rows.values():
            if row.settings and row.cap:
                other = first.setdefault(row.setting, row)
                if other.cap != row.cap:
                    changed = f"evaluations is {other.cap} in one and {row.cap} in the other"
                    remedy = "to change a table's cap, give a study that has all of its rows"
                    raise self._incomparable(other, row, changed, remedy)

    def _incomparable(self, a: Row, b: Row, changed: str, remedy: str) -> ValueError:
        return ValueError(
            f"{a.name!r} and {b.name!r} cannot be compared on {a.setting!r} in {self.path} "
            f"({changed}): {remedy}"
        )

    def unsettled(self) -> set[str]:
        """The tables whose cap is being changed. Until that is done they hold too many successes,
        since those are the runs that were kept."""
        return {row.setting for row in self.rows.values() if row.awaited}

    def save(self) -> None:
        """Write all that it holds, in an order that does not depend on the workers."""
        rows = self.rows.values()
        plan: dict[str, Any] = {
            "suite": self.name,
            "description": self.description,
            "rows": [[row.setting, row.name, row.planned, row.cap] for row in rows],
        }
        if self.claims is not None:
            plan["claims"] = list(map(to_data, self.claims))
        kept: list[dict[Any, StoredRun]] = [
            held for row in rows for held in (row.stored, row.failures)
        ]
        self.path.mkdir(parents=True, exist_ok=True)
        self._journal.rewrite(plan, (held[key] for held in kept for key in sorted(held)))

    def add(self, row: Row, seed: int, outcome: dict[str, Any]) -> None:
        """Store one more run, after `save`."""
        run = {"setting": row.setting, "name": row.name, "seed": seed}
        run |= {"version": files.VERSIONS["suite"], "settings": row.settings, **outcome}
        self._journal.add(run)
        row.keep(run)


def _unlike(theirs: dict[str, Any], ours: dict[str, Any]) -> str | None:
    """What keeps two rows out of one table."""
    shared = [key for key in _COMMON if key in ours and key in theirs]
    code = [settings.get("sources", {}) for settings in (theirs, ours)]
    for part in ("env", "make", "fitness"):
        if part in code[0] and part in code[1] and code[0][part] != code[1][part]:
            return f"the code of the {part.replace('make', 'env')} has changed"
    return difference(*({k: s[k] for k in (*shared, "version") if k in s} for s in (theirs, ours)))
