"""Which batch of envs some episodes run in. The choice changes their speed, not their results."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from gymnasium.vector import AsyncVectorEnv

from animatgym.controllers.spaces import spaces_of
from animatgym.envs.vector import KernelVectorEnv
from animatgym.episodes.copies import Copies
from animatgym.episodes.players import Players
from animatgym.episodes.source import Given, Source, longest
from animatgym.episodes.vectors import Vectors
from animatgym.episodes.world import World
from animatgym.fused import bare

#: The most numbers in one batch of observations from a native vector env.
MOST_NUMBERS = 2**24
#: The most copies in an AsyncVectorEnv, unless the task sets its own limit.
MOST_PROCESSES = 16


def open_world(
    source: Source,
    players: Players,
    count: int,
    trials: int,
    measures: Sequence[str],
    settings: int = 1,
) -> World:
    """For `count` episodes, of which each owner has `trials`, with so many different settings of
    the reset options."""
    most = min(count, source.copies or count)
    if source.vector_env:
        players.check(source.spaces)
        if isinstance(source.vector_example.unwrapped, AsyncVectorEnv):
            most = min(most, source.copies or MOST_PROCESSES)
        size = min(most, players.most_rows) if players.batches or players.separates else 1
        name, limit = f"the vector env of {source.name}", longest(source.example)
        return Vectors(source.new_vector, size, name, source.spaces, limit, measures)

    batched = not isinstance(source, Given) and players.batches
    alike = settings == 1 or count >= 4 * settings  # a vector env takes one setting at a time
    if alike and bare(source.example) and (batched or (most >= 4 and players.separates)):
        env, limit = bare(source.current()) or (None, 0)
        if env is not None:
            players.check(env)
            size = min(most, players.most_rows, MOST_NUMBERS // len(env.elements) + 1)
            make = functools.partial(KernelVectorEnv, env, max_episode_steps=limit)
            return Vectors(make, size, source.name, spaces_of(env), limit, measures)

    players.check(source.spaces)
    size = _copies(source, players, count, trials) if batched else 1
    repeats = count > size and size % trials == 0
    return Copies(source, source.new(), size, measures, batched=batched, repeats=repeats)


def _copies(source: Source, players: Players, count: int, trials: int) -> int:
    """How many Python envs: more take longer to make, and fewer need more calls of `act`."""
    size = 64
    if players.act_seconds is not None:  # where the two costs are equal, for episodes of 100 steps
        size = math.ceil(math.sqrt(100 * count * players.act_seconds / source.make_seconds))
    size = min(size, count, players.most_rows, source.copies or count)
    if count > size > trials:
        size -= size % trials
    return size if size > 1 and source.coexists else 1
