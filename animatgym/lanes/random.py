"""Randomness as a hash, so that a draw depends on what it is for and not on when it is made.

On lanes: `key(seed, n)` turns an episode's 64-bit seed into 32-bit keys, `fold` derives more
keys from one, and `unit` makes a key a number. For mutation there is a plain stream as well.
"""

from __future__ import annotations

import math

import numpy as np

from animatgym.lanes.compiler import kernel
from animatgym.lanes.kinds import Lanes
from animatgym.lanes.vector import cast, unsigned

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel
def scramble(x: Lanes) -> Lanes:
    """SplitMix64's bijection on a uint64, plain or lanes."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel
def key(seed: Lanes, n: int) -> Lanes:
    """A uint32 key, to keep in the state and draw noise from.

    Args:
        seed: the uint64 lanes that `start` gets.
        n: which of the episode's keys. `uniform` uses the same numbers.
    """
    return cast(scramble(scramble(seed) + np.uint64(n + 1) * _GOLDEN) >> 32, np.uint32)


@kernel
def fold(parent: Lanes, data: Lanes) -> Lanes:
    """A new key, whose high bits are the best.

    Args:
        parent: a key.
        data: a whole number, such as the step, as lanes or plain.
    """
    x = unsigned(parent + unsigned(data) * 0x9E3779B9)
    x = (x ^ (x >> 16)) * 0x21F0AAAD
    return (x ^ (x >> 15)) * 0x735A2D97


@kernel
def cross(a: Lanes, b: Lanes) -> Lanes:
    """A key from the keys `a` and `b`: half the work of `fold`, since both are mixed already."""
    x = unsigned(a ^ b) * 0x21F0AAAD
    return (x ^ (x >> 15)) * 0x735A2D97


@kernel
def unit(a: Lanes) -> Lanes:
    """The key `a` as float32, uniform in [0, 1)."""
    return cast(unsigned(a) >> 8, np.float32) * 2.0**-24


@kernel
def uniform(seed: Lanes, n: int, low: float, high: float) -> Lanes:
    """A uniform random number for an episode.

    Args:
        seed: the uint64 lanes that `start` gets.
        n: which of the episode's draws. The same n gives the same draw.
        low: the least value.
        high: the greatest value.
    """
    # As a literal, each n would compile a `key` of its own.
    return low + (high - low) * unit(key(seed, np.int64(n)))


@kernel
def balanced_bits(seed: Lanes) -> Lanes:
    """Two random bits of a `seed`, as 0..3. Each aligned block of four seeds has every value once,
    and no stride through the seeds is biased."""
    return (cast(seed, np.uint32) ^ key(seed >> 2, 1000)) & 3


def stream(rng: np.random.Generator) -> np.ndarray:
    """A new stream for the draws below, seeded from `rng`."""
    return rng.bit_generator.random_raw(1)


@kernel
def random_bits(state: np.ndarray) -> np.uint64:
    state[0] += _GOLDEN
    return scramble(state[0])


@kernel
def random(state: np.ndarray) -> float:
    """Uniform in [0, 1)."""
    return np.int64(random_bits(state) >> np.uint64(11)) * 2.0**-53


@kernel
def random_below(state: np.ndarray, n: int) -> int:
    """Uniform in 0..n - 1."""
    return int(random(state) * n)


@kernel
def random_normal(state: np.ndarray) -> float:
    """Standard normal, by Box and Muller's method."""
    return math.sqrt(-2 * math.log(1 - random(state))) * math.cos(2 * math.pi * random(state))


@kernel
def random_gap(state: np.ndarray, chance: float) -> int:
    """How many events in a row do not happen, if each has this chance: one draw, not one each."""
    chance = min(max(chance, 1e-12), 1.0)
    each = math.log1p(-chance) if chance < 1 else -math.inf
    return int(min(math.log(1 - random(state)) / each, 1e12))
