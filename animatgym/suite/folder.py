"""A suite's folder: `plan.json`, and a file for each run, finished or failed."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import re
from pathlib import Path
from typing import Any

from animatgym import files
from animatgym.suite.settings import difference, from_version_1

PLAN = "plan.json"
_FIELDS = {"suite": str, "setting": str, "name": str, "seed": int, "settings": dict}
#: What the rows of one table must share.
_COMMON = ("task", "unseen", "evaluations", "again", "again_evaluations")

StoredRun = dict[str, Any]


@dataclasses.dataclass
class Row:
    """A condition, with what its runs gave."""

    setting: str
    name: str
    planned: int = 0
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    runs: dict[int, StoredRun] = dataclasses.field(default_factory=dict)
    failures: dict[int, StoredRun] = dataclasses.field(default_factory=dict)


class Folder:
    """Reading one refuses a mixture of settings."""

    def __init__(self, path: Path) -> None:
        self.path, self.name, self.description = path, path.resolve().name, ""
        self.rows: dict[tuple[str, str], Row] = {}
        if (path / PLAN).exists():
            plan = files.read(path / PLAN, "plan")
            try:
                self.name, self.description = str(plan["suite"]), str(plan["description"])
                for setting, name, planned in plan["rows"]:
                    self.row(setting, name).planned = int(planned)
            except (KeyError, TypeError, ValueError):
                raise ValueError(f"{path / PLAN} is not a whole plan: delete it") from None
        runs = [_read(file, "result", dict) for file in sorted(path.glob("*.run.json"))]
        for run in sorted(runs, key=lambda run: run["seed"]):
            self.admit(run["setting"], run["name"], run["settings"]).runs[run["seed"]] = run
        for file in sorted(path.glob("*.failed.json")):
            run = _read(file, "error", str)
            row = self.row(run["setting"], run["name"])
            if run["seed"] not in row.runs:
                row.failures[run["seed"]] = run

    def row(self, setting: str, name: str) -> Row:
        return self.rows.setdefault((setting, name), Row(setting, name))

    def admit(self, setting: str, name: str, settings: dict[str, Any]) -> Row:
        """The row for runs with these settings, unless they would be mixed with others."""
        row = self.row(setting, name)
        if row.settings and (changed := difference(row.settings, settings)):
            raise ValueError(
                f"runs of {name!r} on {setting!r} in {self.path} would have different settings "
                f"({changed}): use another folder or another name"
            )
        for other in () if row.settings else self.rows.values():
            if other.setting == setting and (changed := _unlike(other.settings, settings)):
                raise ValueError(
                    f"{other.name!r} and {name!r} cannot be compared on {setting!r} in {self.path} "
                    f"({changed}): use another folder or another setting"
                )
        if not row.settings or "version" not in settings:  # the fuller of the two
            row.settings = settings
        return row

    def write_plan(self) -> None:
        rows = [[row.setting, row.name, row.planned] for row in self.rows.values()]
        self.path.mkdir(parents=True, exist_ok=True)
        plan = {"suite": self.name, "description": self.description, "rows": rows}
        files.write(self.path / PLAN, "plan", plan)

    def write_run(self, row: Row, seed: int, outcome: dict[str, Any]) -> None:
        # The digest keeps apart labels that differ only in case or in punctuation.
        digest = hashlib.sha256(json.dumps([row.setting, row.name]).encode()).hexdigest()[:8]
        words = "-".join(re.findall(r"[A-Za-z0-9]+", f"{row.setting} {row.name}"))[:80] or "run"
        stem = f"{words}-{digest}-{seed}"
        done, failed = self.path / f"{stem}.run.json", self.path / f"{stem}.failed.json"
        labels = {"suite": self.name, "setting": row.setting, "name": row.name, "seed": seed}
        run = {**labels, "settings": row.settings, **outcome}
        files.write(failed if "error" in outcome else done, "run", run)
        if "error" not in outcome:
            failed.unlink(missing_ok=True)


def _unlike(theirs: dict[str, Any], ours: dict[str, Any]) -> str | None:
    """What keeps two rows out of one table."""
    shared = [key for key in _COMMON if key in ours and key in theirs]
    code = [settings.get("sources", {}) for settings in (theirs, ours)]
    for part in ("env", "make", "fitness"):
        if part in code[0] and part in code[1] and code[0][part] != code[1][part]:
            return f"the code of the {part.replace('make', 'env')} has changed"
    return difference(*({k: s[k] for k in (*shared, "version") if k in s} for s in (theirs, ours)))


def _read(path: Path, field: str, kind: type) -> StoredRun:
    try:
        run = files.read(path, "run")
        for name, expected in {**_FIELDS, field: kind}.items():
            if not isinstance(run.get(name), expected):
                raise ValueError(f"{path} is not a whole run, since it lacks {name!r}")
    except ValueError as error:
        raise ValueError(f"{error}; move it away, and the suite will make that run again") from None
    if run["version"] == 1:
        run["settings"] = from_version_1(run["settings"])
    return run
