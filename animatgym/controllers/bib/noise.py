"""`xi`, `rand`, `randn` and `poisson` as a hash, in place of NumPy's global generator.

A draw depends on the brain's stream, the step of its episode, the place of the neuron or synapse,
and the place of the call in the equations. So it depends on no other brain in the network, nor on
which neurons have been left out. Importing this module imports brian2.
"""

from __future__ import annotations

import collections
import functools
import inspect
import re
import zlib
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from animatgym.controllers.bib.brian import brian2
from animatgym.lanes import random

b2: Any = brian2()
scramble = inspect.unwrap(random.scramble)  # as plain Python, for arrays of uint64


class Noise:
    """The randomness of some brains that share a `clock`."""

    def __init__(self, seed: int, count: int, clock: Any) -> None:
        self._first = scramble(~np.full(count, seed, np.uint64))
        self._step = clock.variables["timestep"].get_value()
        self.streams = self._first.copy()
        #: The step at which each brain's episode began.
        self.began = np.zeros(count, np.uint64)

    def reset(self, chosen: np.ndarray, step: int) -> None:
        self.streams[chosen] = self._first[chosen]
        self.began[chosen] = step

    def stir(self, rows: np.ndarray) -> None:
        """Make each brain's later draws depend on its row of numbers."""
        bits = (np.asarray(rows, np.float64) + 0.0).view(np.uint64)
        columns = scramble(~np.arange(bits.shape[1], dtype=np.uint64))
        self.streams[:] = scramble(self.streams + scramble(bits ^ columns).sum(axis=1))

    def uniform(self, call: int, owners: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """A number between 0 and 1 for each key, whose brain is in `owners`."""
        steps = self._step.astype(np.uint64) - self.began
        now = scramble(scramble(self.streams + steps) + np.uint64(call))
        return ((scramble(now[owners] + keys) >> np.uint64(12)) + 0.5) * 2.0**-52


class Members(NamedTuple):
    """A group's part in the noise. A `NeuronGroup` keeps it as `_members`."""

    noise: Noise
    owners: np.ndarray
    keys: np.ndarray

    @classmethod
    def of(cls, group: Any) -> Members:
        group = vars(group).get("synapses", group)  # of a pathway
        if "_synaptic_pre" not in group.variables:
            return group._members
        pre = group.variables["_synaptic_pre"].get_value()
        post = group.variables["_synaptic_post"].get_value()
        source = group.source._members
        target = group.target._members
        keys = scramble(~source.keys[pre]) + target.keys[post]
        return cls(target.noise, target.owners[post], keys)

    def rand(self, call: int, which: Any) -> Any:
        some = np.atleast_1d(which).astype(int)
        values = self.noise.uniform(call, self.owners[some], self.keys[some])
        return values[0] if np.isscalar(which) else values

    def randn(self, call: int, which: Any) -> Any:
        return special.ndtri(self.rand(call, which))

    def poisson(self, call: int, mean: Any, which: Any) -> Any:
        from scipy import stats  # here, since it is slow to load

        return stats.poisson.ppf(self.rand(call, which), mean).astype(int)


class NoisyCode(b2.NumpyCodeObject):
    """brian2's NumPy code, in which each call for a random number says which call it is."""

    def compile_block(self, block: str) -> Any:
        name = self.name.partition("_codeobject")[0]
        seen: collections.Counter[str] = collections.Counter()

        def numbered(target: str, call: re.Match[str]) -> str:
            # By what it is assigned to: the order of the lines for xi_1 and xi_2 varies.
            seen[target] += 1
            self.namespace["_members"] = Members.of(self.owner)
            return f"_members.{call[0]}{zlib.crc32(f'{name} {target} {seen[target]}'.encode())}, "

        lines = [
            _CALL.sub(functools.partial(numbered, line.partition("=")[0].strip()), line)
            for line in getattr(self.code, block, "").split("\n")
        ]
        setattr(self.code, block, "\n".join(lines))
        return super().compile_block(block)


_CALL = re.compile(r"(?<![\w.])(rand|randn|poisson)\(")
