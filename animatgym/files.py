"""Stored files: JSON with a kind and a format version, written atomically."""

from __future__ import annotations

import json
import os
import uuid
from pathlib import Path
from typing import Any

StrPath = str | os.PathLike[str]

#: The format version that each kind of file is written in. Every earlier one can be read.
VERSIONS = {"policy": 2, "checkpoint": 2, "plan": 1, "run": 1}
MAX_BYTES = 512 * 2**20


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


def write(path: StrPath, kind: str, data: dict[str, Any]) -> None:
    """Store `data` as an animatgym file of this kind, such as "policy"."""
    document = {"format": f"animatgym {kind}", "version": VERSIONS[kind], **data}
    write_atomically(path, json.dumps(document, allow_nan=False, separators=(",", ":")) + "\n")


def read(path: StrPath, kind: str) -> dict[str, Any]:
    """What `write` stored, with its `version`. Raises ValueError for any other file."""
    path = Path(path)
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is not an animatgym {kind}: it is over {MAX_BYTES >> 20} MB")
    try:
        data = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is cut short or is not JSON ({error})") from None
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
