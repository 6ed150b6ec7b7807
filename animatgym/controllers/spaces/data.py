"""Spaces as JSON data."""

from __future__ import annotations

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

MAX_ELEMENTS = 10**7


def _bound_to_data(bound: np.ndarray) -> Any:
    """As text, since JSON has no infinity; and only once, if all elements share it."""
    return (bound.flat[0] if (bound == bound.flat[0]).all() else bound).astype(str).tolist()


def to_data(space: gym.Space) -> dict[str, Any]:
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
            parts = [to_data(part) for part in space.values()]
            data = {"type": "Dict", "keys": list(space.keys()), "parts": parts}
        case spaces.Tuple() | spaces.OneOf():
            kind = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
            data = {"type": kind, "parts": [to_data(part) for part in space.spaces]}
        case _:
            raise ValueError(f"a policy for the space {space} cannot be saved")
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and space.dtype != np.int64:
        data["dtype"] = str(space.dtype)
    return data


def from_data(data: dict[str, Any]) -> gym.Space:
    size = max(math.prod(data.get("shape", ())), np.sum(data.get("n", 0)), *data.get("lengths", ()))
    if size > MAX_ELEMENTS:
        raise ValueError(f"a space has over {MAX_ELEMENTS:,} elements")
    parts = [from_data(part) for part in data.get("parts", ())]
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
