"""Policies as files: the encoding's name and options, the two spaces, and the genome."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from animatgym import files
from animatgym.controllers.base import Controller, Encoding

MAX_ELEMENTS = 10**7
_SHIPPED = Path(__file__).parents[1] / "policies"


class Spaces(NamedTuple):
    """All that an Encoding needs of an environment."""

    observation_space: gym.Space
    action_space: gym.Space


def to_data(policy: Controller) -> dict[str, Any]:
    """The policy as JSON data."""
    encoding = policy.encoding
    return {
        "controller": encoding.name,
        "options": encoding.options,
        "task": policy.task,
        "notes": policy.notes,
        "observation_space": _space_to_data(encoding.observation_space),
        "action_space": _space_to_data(encoding.action_space),
        "genome": encoding.to_data(policy.genome),
    }


def from_data(data: dict[str, Any]) -> Controller:
    """The inverse of `to_data`. It imports nothing that the data names."""
    name, task, notes = data["controller"], data["task"], data["notes"]
    if name not in Encoding.known:
        raise ValueError(f"its controller {name!r} is unknown: import the module that defines it")
    if not (isinstance(task, str | None) and isinstance(notes, dict)):
        raise ValueError("its task must be a name, and its notes a mapping")
    env = Spaces(*(_space_from_data(data[field]) for field in Spaces._fields))
    encoding = Encoding.known[name](env, **data["options"])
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
    try:
        return from_data(data)
    except KeyError as error:
        raise ValueError(f"{path} is not a whole policy: it lacks {error}") from None
    except (AssertionError, AttributeError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a valid policy: {error}") from None


def _bound_to_data(bound: np.ndarray) -> Any:
    """As text, since JSON has no infinity; and only once, if all elements share it."""
    return (bound.flat[0] if (bound == bound.flat[0]).all() else bound).astype(str).tolist()


def _space_to_data(space: gym.Space) -> dict[str, Any]:
    data: dict[str, Any]
    match space:
        case spaces.Box():
            dtype = np.dtype(space.dtype)
            as_numbers = np.uint8 if dtype.kind == "b" else dtype
            low, high = (_bound_to_data(b.astype(as_numbers)) for b in (space.low, space.high))
            data = {
                "type": "Box",
                "low": low,
                "high": high,
                "shape": space.shape,
                "dtype": dtype.name,
            }
        case spaces.Discrete():
            data = {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            data = {
                "type": "MultiDiscrete",
                "n": space.nvec.tolist(),
                "start": space.start.tolist(),
            }
        case spaces.MultiBinary():
            data = {"type": "MultiBinary", "n": np.asarray(space.n).tolist(), "shape": space.shape}
        case spaces.Text():
            lengths = [space.min_length, space.max_length]
            data = {"type": "Text", "lengths": lengths, "characters": "".join(space.character_list)}
        case spaces.Dict():
            parts = [_space_to_data(part) for part in space.values()]
            data = {"type": "Dict", "keys": list(space.keys()), "parts": parts}
        case spaces.Tuple() | spaces.OneOf():
            kind = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
            data = {"type": kind, "parts": [_space_to_data(part) for part in space.spaces]}
        case _:
            raise ValueError(f"a policy for the space {space} cannot be saved")
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and space.dtype != np.int64:
        data["dtype"] = str(space.dtype)
    return data


def _space_from_data(data: dict[str, Any]) -> gym.Space:
    size = max(math.prod(data.get("shape", ())), np.sum(data.get("n", 0)), *data.get("lengths", ()))
    if size > MAX_ELEMENTS:
        raise ValueError(f"a space has over {MAX_ELEMENTS:,} elements")
    parts = [_space_from_data(part) for part in data.get("parts", ())]
    integers: Any = {"dtype": np.dtype(data["dtype"])} if "dtype" in data else {}
    match data["type"]:
        case "Box":
            dtype, shape = np.dtype(data["dtype"]), tuple(data["shape"])
            as_numbers = np.uint8 if dtype.kind == "b" else dtype
            low, high = (
                np.full(shape, np.array(data[b]).astype(as_numbers)) for b in ("low", "high")
            )
            return spaces.Box(low, high, shape, dtype.type)
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], **integers)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["n"], start=data["start"], **integers)
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Text":
            shortest, longest = data["lengths"]
            return spaces.Text(longest, min_length=shortest, charset=data["characters"])
        case "Dict":
            return spaces.Dict(list(zip(data["keys"], parts, strict=True)))
        case "Tuple":
            return spaces.Tuple(parts)
        case "OneOf":
            return spaces.OneOf(parts)
    raise ValueError(f"the space {data['type']!r} is unknown")
