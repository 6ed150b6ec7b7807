"""Recording the loop that is not fused, in which episodes then run one at a time."""

from __future__ import annotations

import array
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from animatgym.controllers.base import Trials
from animatgym.controllers.spaces.parts import NUMERIC, at, parts
from animatgym.envs.base import KernelEnv
from animatgym.envs.resets import Resets
from animatgym.episodes.copies import Copies
from animatgym.episodes.loop import Moments, by_owner, play
from animatgym.episodes.players import AnyPolicy, OnePolicy
from animatgym.episodes.source import Source
from animatgym.episodes.world import World, as_success
from animatgym.recording import naming

INFO = "info_"


class _Strip:
    """The wanted elements of an array, for every step so far."""

    def __init__(self, names: Sequence[str], wanted: naming.Wanted, dtype: np.dtype) -> None:
        self._size = len(names)
        self._chosen = np.array([k for k, name in enumerate(names) if wanted(name)], int)
        self.names = [names[k] for k in self._chosen]
        self._dtype = dtype
        self._bytes = bytearray()

    @property
    def row_bytes(self) -> int:
        return len(self.names) * self._dtype.itemsize

    def add(self, value: np.ndarray) -> None:
        if not self.names:
            return
        if value.size != self._size:
            raise ValueError(f"{self.names[0]} is one of {self._size} values, and now {value.size}")
        if not np.can_cast(value.dtype, self._dtype):  # as when a first 0 is followed by 0.5
            earlier = np.frombuffer(self._bytes, self._dtype)
            self._dtype = np.result_type(value, self._dtype)
            self._bytes = bytearray(earlier.astype(self._dtype).tobytes())
        self._bytes += value.ravel()[self._chosen].astype(self._dtype).tobytes()

    def columns(self) -> dict[str, np.ndarray]:
        if not self.names:
            return {}
        table = np.frombuffer(self._bytes, self._dtype).reshape(-1, len(self.names))
        return dict(zip(self.names, table.T, strict=True))


class Notebook:
    """The columns of any policy in any env."""

    def __init__(self, source: Source, policy: AnyPolicy, wanted: naming.Wanted) -> None:
        self._source = source
        self._players = OnePolicy(policy)
        # A population has only the nodes that reach a motor, and may have no names for them.
        self._players.batches = False
        self._policy = self._players.policy(0)
        self._wanted = wanted
        core = source.example.unwrapped
        has_state = isinstance(core, KernelEnv) and not source.vector_env
        self._state = naming.state_words(core.dynamics.state) if has_state else None  # type: ignore[attr-defined]
        self._observed = _numeric("observation", source.spaces.observation_space)
        self._acted = _numeric("action", source.spaces.action_space)
        self._names: list[str] = []
        self._strips: list[_Strip] = []
        self._of_policy: list[str] = []
        self._infos: dict[str, array.array[float] | None] = {}
        self._rows = 0
        self._episodes = 0
        self._row_bytes = naming.INDEX_BYTES
        #: The wanted columns that are the env's state, or its observation.
        self.of_env: list[str] = []

    def run(
        self, seeds: np.ndarray, resets: Resets | None, measures: Sequence[str], limit: int
    ) -> tuple[dict[str, np.ndarray], Trials]:
        """The columns, and the result that `episodes` would give."""
        self._limit = limit
        self._planned = len(seeds)
        span = range(len(seeds))
        played = play(self._source, self._players, seeds, span, measures, resets, self._watch)
        self._wanted.check([*self._names, *self._infos])
        columns: dict[str, np.ndarray] = {}
        for strip in self._strips:
            columns |= strip.columns()
        if self._state:  # whose words are kept as bits
            kinds = dict(
                zip(self._names[len(naming.OUTCOME) :], self._state.values(), strict=False)
            )
            columns |= {name: columns[name].view(kinds[name]) for name in self.of_env}
        infos = {name: values for name, values in self._infos.items() if values is not None}
        for name, values in zip(naming.apart(infos, columns, "env"), infos.values(), strict=True):
            columns[name] = np.frombuffer(self._padded(values))
        return columns, by_owner(played, len(seeds))

    def _watch(self, world: World, moments: Moments) -> None:
        before: list[np.ndarray] = []
        for observation, action in moments:
            if action is not None:
                self._write(world, before, action)
            if world.left:
                before = self._seen(world, observation)
        self._episodes += 1
        estimate = self._rows / self._episodes * self._planned
        sure = self._episodes >= naming.SAMPLE
        if sure and estimate * self._row_bytes > naming.MARGIN * self._limit:
            raise naming.too_large(estimate, self._row_bytes, self._limit)

    def _seen(self, world: World, observation: object) -> list[np.ndarray]:
        """Copies, since an env may use its arrays again."""
        if self._state is None:
            return [np.array(at(observation, path)) for path, _ in self._observed]
        assert isinstance(world, Copies)
        core: Any = world.env.unwrapped
        return [np.frombuffer(core.state.tobytes(), np.uint32)[1:]]

    def _write(self, world: World, before: list[np.ndarray], action: object) -> None:
        info = world.info
        values: Mapping[str, object] = getattr(self._policy, "named_values", dict)()
        outcome = [float(world.reward), as_success(info.get("is_success", False))]
        actions = [at(action, path) for path, _ in self._acted]
        if not self._rows:
            self._of_policy = list(values)
        elif list(values) != self._of_policy:
            raise ValueError("a policy's named_values must have the same names at every step")
        kinds = _by_type(values) if not self._rows else self._kinds
        of_policy = [[values[name] for name in names] for names in kinds]
        row = [np.asarray(x) for x in (*outcome, *before, *actions, *of_policy)]
        if not self._rows:
            self._begin(row, kinds)
        for strip, value in zip(self._strips, row, strict=True):
            strip.add(value)
        if self._state is None or any(key != "is_success" for key in info):
            self._write_info(info)
        self._rows += 1
        # Each trial to come has at least one step.
        least = self._rows + self._planned - self._episodes - 1
        if least * self._row_bytes > self._limit:
            estimate = max(least, self._rows / (self._episodes + 1) * self._planned)
            raise naming.too_large(estimate, self._row_bytes, self._limit)

    def _begin(self, row: list[np.ndarray], kinds: list[list[str]]) -> None:
        """The first step tells the names and types of the columns."""
        self._kinds = kinds
        seen = (
            [names for _, names in self._observed] if self._state is None else [list(self._state)]
        )
        acted = [names for _, names in self._acted]
        of_env, of_policy = naming.final_names(_flat(seen), _flat(acted), _flat(kinds))
        self._names = [*naming.OUTCOME, *of_env, *_flat(acted), *of_policy]
        self._wanted.check(self._names, later=INFO)
        self.of_env = list(filter(self._wanted, of_env))
        first = 0
        for names, value in zip([["reward"], ["success"], *seen, *acted, *kinds], row, strict=True):
            own = self._names[first : first + len(names)]
            self._strips.append(_Strip(own, self._wanted, value.dtype))
            first += len(names)
        self._row_bytes += sum(strip.row_bytes for strip in self._strips)

    def _write_info(self, info: Mapping[Any, object]) -> None:
        for key, value in info.items():
            number = isinstance(value, numbers.Real | np.bool_) or (
                isinstance(value, np.ndarray) and not value.shape and value.dtype.kind in "biuf"
            )
            if not number or key == "is_success":
                continue
            name = f"{INFO}{key}"
            if name not in self._infos:
                self._infos[name] = array.array("d") if self._wanted(name) else None
                self._row_bytes += 8 * self._wanted(name)
            if (values := self._infos[name]) is not None:
                self._padded(values).append(float(value))  # type: ignore[arg-type]

    def _padded(self, values: array.array[float]) -> array.array[float]:
        """With NaN for the steps whose info lacked this key."""
        values.extend([math.nan] * (self._rows - len(values)))
        return values


def _numeric(name: str, space: gym.Space) -> list[tuple[tuple[Any, ...], list[str]]]:
    """The path to each part that is numbers, and the names of its columns."""
    found = []
    taken: set[str] = set()
    for path, part in parts(space):
        if isinstance(part, NUMERIC):
            names = naming.element_names("_".join([name, *map(str, path)]), part.shape or ())
            found.append((path, naming.apart(names, taken, name)))
            taken.update(found[-1][1])
    return found


def _by_type(values: Mapping[str, object]) -> list[list[str]]:
    """The names, in runs whose values have one type."""
    runs: list[list[str]] = []
    last = None
    for name, value in values.items():
        value = np.asarray(value)
        if value.shape or value.dtype.kind not in "biuf":
            raise ValueError(f"the policy's value {name!r} must be one number, not {value!r:.60}")
        if not runs or value.dtype != last:
            runs.append([])
        runs[-1].append(name)
        last = value.dtype
    return runs


def _flat(lists: Sequence[Sequence[str]]) -> list[str]:
    return [name for names in lists for name in names]
