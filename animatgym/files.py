"""Stored files: JSON with a kind and a format version, written atomically."""

from __future__ import annotations

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

StrPath = str | os.PathLike[str]

#: The format version that each kind of file is written in. Every earlier one can be read.
#: Before its version 3, a suite was a "plan" and a file for each "run", which are now only read.
VERSIONS = {"policy": 3, "checkpoint": 2, "suite": 3, "plan": 1, "run": 2}
#: The largest file of each kind, to write or to read.
MAX_BYTES = dict.fromkeys(VERSIONS, 2**29) | {"checkpoint": 2**32, "suite": 2**30}


def write_atomically(path: StrPath, content: str | bytes) -> None:
    """After a crash at any moment, `path` holds either its old content or the new."""
    path = Path(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def header(kind: str) -> dict[str, Any]:
    return {"format": f"animatgym {kind}", "version": VERSIONS[kind]}


def write(path: StrPath, kind: str, data: dict[str, Any]) -> None:
    """Store `data` as an animatgym file of this kind, such as "policy"."""
    document = header(kind) | data
    try:
        text = as_text(document)
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot write {path}, which must be JSON data: {error}") from None
    if len(text) >= MAX_BYTES[kind]:
        raise ValueError(f"cannot write {path}: it would be over {MAX_BYTES[kind] >> 20:,} MB")
    write_atomically(path, text + "\n")


def as_text(value: object) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"), default=_from_numpy)


def _from_numpy(value: object) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.tolist()


def as_data(value: object) -> Any:
    """The value as it would come back from a file."""
    return json.loads(as_text(value))


def is_data(value: object) -> bool:
    try:
        as_text(value)
    except (TypeError, ValueError):
        return False
    return True


@contextlib.contextmanager
def locked(folder: Path, user: str) -> Iterator[None]:
    """Make the folder, and keep every other such user out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ValueError(f"another {user} is using {folder}") from None
    try:
        yield
    finally:
        lock.release()


def read(path: StrPath, kind: str) -> dict[str, Any]:
    """What `write` stored, with its `version`. Raises ValueError for any other file."""
    path = _within_limit(path, kind)
    try:
        data = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is cut short or is not JSON ({error})") from None
    return _of_kind(path, kind, data)


def read_lines(path: StrPath, kind: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The numbered records of a file of JSON lines that begins with a `header`. A last line that
    is being written, or that a crash cut short, is left out."""
    path = _within_limit(path, kind)
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                record = json.loads(line) if line.strip() else None
            except (ValueError, RecursionError):
                if number > 1 and not line.endswith(b"\n"):
                    return
                raise ValueError(f"line {number} of {path} is not JSON: delete that line") from None
            if number == 1 or (isinstance(record, dict) and "format" in record):
                _of_kind(path, kind, record)
            elif record is not None:
                yield number, record


def _within_limit(path: StrPath, kind: str) -> Path:
    if Path(path).stat().st_size > (limit := MAX_BYTES[kind]):
        raise ValueError(f"{path} is not an animatgym {kind}: it is over {limit >> 20:,} MB")
    return Path(path)


def _of_kind(path: Path, kind: str, data: object) -> dict[str, Any]:
    if not isinstance(data, dict) or data.pop("format", None) != f"animatgym {kind}":
        raise ValueError(f"{path} is not an animatgym {kind}")
    version = data.get("version")
    if not isinstance(version, int):
        raise ValueError(f"{path} has no format version, which is a whole number, but {version!r}")
    if not 1 <= version <= VERSIONS[kind]:
        raise ValueError(
            f"{path} has format version {version}, and this animatgym reads 1 to "
            f"{VERSIONS[kind]}: upgrade it"
        )
    return data
