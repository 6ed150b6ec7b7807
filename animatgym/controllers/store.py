"""Policies as files: the encoding's name and options, the two spaces, and the genome."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from animatgym import files
from animatgym.controllers.base import Controller, Encoding
from animatgym.controllers.spaces import Spaces
from animatgym.controllers.spaces import data as space_data

_SHIPPED = Path(__file__).parents[1] / "policies"


def to_data(policy: Controller) -> dict[str, Any]:
    """The policy as JSON data."""
    encoding = policy.encoding
    return {
        "controller": encoding.name,
        "options": encoding.options,
        "task": policy.task,
        "notes": policy.notes,
        "observation_space": space_data.to_data(encoding.observation_space),
        "action_space": space_data.to_data(encoding.action_space),
        "normalization": encoding.observations.normalization,
        "genome": encoding.to_data(policy.genome),
    }


def from_data(data: dict[str, Any]) -> Controller:
    """The inverse of `to_data`. It imports nothing that the data names."""
    name, task, notes = data["controller"], data["task"], data["notes"]
    if name not in Encoding.known:
        raise ValueError(f"its controller {name!r} is unknown: import the module that defines it")
    if not (isinstance(task, str | None) and isinstance(notes, dict)):
        raise ValueError("its task must be a name, and its notes a mapping")
    env = Spaces(*(space_data.from_data(data[field]) for field in Spaces._fields))
    encoding = Encoding.known[name](env, **data["options"])
    if data["normalization"] is not None:
        encoding = encoding.normalized(**data["normalization"])
    policy = encoding.build(encoding.from_data(data["genome"]))
    policy.task, policy.notes = task, notes
    return policy


def save(policy: Controller, path: files.StrPath) -> None:
    files.write(path, "policy", to_data(policy))


def shipped() -> list[str]:
    """The names of the evolved policies that come with the package."""
    return sorted(path.stem for path in _SHIPPED.glob("*.json"))


def load(path: files.StrPath) -> Controller:
    """The policy that `Controller.save` wrote, or one of `shipped()` by name."""
    if not Path(path).is_file():
        if Path(path).is_dir() and path not in shipped():
            raise ValueError(f"{path} is a folder: a run's policy is {Path(path, 'best.json')}")
        if path not in shipped():
            raise FileNotFoundError(f"{path} is neither a file nor a policy in `animatgym list`")
        path = _SHIPPED / f"{path}.json"
    data = files.read(path, "policy")
    if data["version"] == 1:
        data["normalization"] = None
    try:
        return from_data(data)
    except KeyError as error:
        raise ValueError(f"{path} is not a whole policy: it lacks {error}") from None
    except (AssertionError, AttributeError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a valid policy: {error}") from None
