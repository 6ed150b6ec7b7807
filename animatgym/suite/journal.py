"""A suite on disk: one file of JSON lines, to which each finished run is added.

The first line gives the format. Each other line is a `plan`, a `run`, or a `value` that runs share
and name by its `key`. A key is a digest of the value, so two files can be joined end to end.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from animatgym import files

FILE = "runs.jsonl"
#: The fields that are the same in many runs.
_SHARED = "settings", "versions", "policy"
_FIELDS = {"setting": str, "name": str, "seed": int}

StoredRun = dict[str, Any]


class Contents(NamedTuple):
    plans: list[dict[str, Any]]
    runs: list[StoredRun]  # finished and failed


class Journal:
    """The writer. Whoever has one must hold the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE
        self._keys: set[str] = set()

    def rewrite(self, plan: dict[str, Any], runs: Iterable[StoredRun]) -> None:
        """Atomically. It must come before `add`, since it drops a line that a crash cut short."""
        self._keys = set()
        lines = [files.as_text(files.header("suite")), files.as_text({"plan": plan})]
        lines += [line for run in runs for line in self._lines(run)]
        files.write_atomically(self._path, self._checked(lines, 0))

    def add(self, run: StoredRun) -> None:
        text = self._checked(self._lines(run), self._path.stat().st_size)
        with self._path.open("ab") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())

    def _lines(self, run: StoredRun) -> Iterator[str]:
        keys = {}
        for name in _SHARED:
            if name in run:
                key = hashlib.sha256(files.as_text(run[name]).encode()).hexdigest()[:12]
                keys[name] = key
                if key not in self._keys:
                    self._keys.add(key)
                    yield files.as_text({"key": key, "value": run[name]})
        yield files.as_text({"run": run | keys})

    def _checked(self, lines: Iterable[str], size: int) -> str:
        text = "".join(f"{line}\n" for line in lines)
        if size + len(text) > (limit := files.MAX_BYTES["suite"]):
            raise ValueError(f"{self._path} would be over {limit >> 20:,} MB: split the study")
        return text


def holds_results(folder: Path) -> bool:
    return (folder / FILE).is_file() or any(_old_runs(folder))


def read(folder: Path) -> Contents:
    """Once there is a journal it has taken in the files of an earlier format, which are ignored."""
    return _read_lines(folder / FILE) if (folder / FILE).exists() else _read_old(folder)


def _read_lines(path: Path) -> Contents:
    contents = Contents([], [])
    shared: dict[str, Any] = {}
    for number, record in files.read_lines(path, "suite"):
        try:
            if "plan" in record:
                contents.plans.append(_whole_plan(record["plan"]))
            elif "key" in record:
                shared[record["key"]] = record["value"]
            else:
                run = record["run"]
                run |= {name: shared[run[name]] for name in _SHARED if name in run}
                contents.runs.append(_whole_run(run))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"line {number} of {path} is not whole ({error}): delete that line, and the suite "
                "will make up for it"
            ) from None
    return contents


def _old_runs(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.run.json"), *folder.glob("*.failed.json")])


def _read_old(folder: Path) -> Contents:
    """Format versions 1 and 2 have `plan.json`, and a file for each run."""
    contents = Contents([], [])
    if (path := folder / "plan.json").exists():
        plan = files.read(path, "plan")
        try:
            rows = [[*row, None] for row in plan["rows"]]  # each run has its cap
            contents.plans.append(_whole_plan(plan | {"rows": rows}))
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"{path} is not a whole plan: delete it") from None
    for path in _old_runs(folder):
        try:
            run = _whole_run(files.read(path, "run"))
        except ValueError as error:
            cause = error if str(path) in str(error) else f"{path} is not a whole run: {error}"
            raise ValueError(
                f"{cause}; move it away, and the suite will make that run again"
            ) from None
        run.pop("suite", None)
        if run["version"] == 1 and "result" in run:
            run["settings"] = _from_version_1(run["settings"])
        contents.runs.append(run)
    return contents


def _from_version_1(settings: dict[str, Any]) -> dict[str, Any]:
    """Its grid GA always had the paper's rule, and its checksums counted comments too."""
    method = "paper-grid" if settings.get("method") == "grid" else settings.get("method")
    kept = {{"sources": "texts"}.get(name, name): value for name, value in settings.items()}
    if "has_success" in (task := dict(kept.get("task", {}))):  # which overlooked `is_success`
        task["shows_success"] = task.pop("has_success")
        kept["task"] = task
    return kept | {"method": method, "version": 1}


def _whole_plan(plan: dict[str, Any]) -> dict[str, Any]:
    rows = [
        (str(setting), str(name), int(planned), cap and int(cap))
        for setting, name, planned, cap in plan["rows"]
    ]
    labels = {"suite": str(plan["suite"]), "description": str(plan["description"])}
    return plan | labels | {"rows": rows}


def _whole_run(run: StoredRun) -> StoredRun:
    outcome = {"error": str} if "error" in run else {"settings": dict, "result": dict}
    for name, expected in (_FIELDS | outcome | {"version": int}).items():
        if not isinstance(run.get(name), expected):
            raise ValueError(f"it lacks {name!r}")
    return run
