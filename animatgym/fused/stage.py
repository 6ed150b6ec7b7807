"""The arrays of the compiled loop.

An item is one genome on one seed, and has the number `genome * len(seeds) + trial`. A block is a
set of lanes, each of which runs an item. A job is a range of items, which one block runs.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from animatgym.lanes import Fields, Kernel, Lanes, Records, Rows, kernel

#: The kinds of dtype that a field of the state can have.
KINDS = "fiu"

#: How far a block has got.
PROGRESS = np.dtype(
    [
        ("next", "i8"),  # the item to start next
        ("stop", "i8"),  # the first of the job's items that is not in the same group
        ("end", "i8"),  # of the job
        ("group", "u8"),  # of `Starts`
        ("genome", "i8"),  # the last one that was decoded, and then what `decode` said of it
        ("sensors", "i8"),
        ("height", "i8"),
        ("filled", "i8"),  # these three have a bit for each lane
        ("running", "i8"),
        ("succeeded", "i8"),
        ("steps", "i8"),  # since the last refill
    ]
)


class Blocks(NamedTuple):
    """The working arrays of one thread. The first axis of each is the blocks."""

    reads: np.ndarray
    items: np.ndarray  # from here on, the last axis is the lanes
    seeds: np.ndarray
    totals: np.ndarray  # of the rewards
    taken: np.ndarray  # steps
    fresh: np.ndarray  # the state in which new trials start
    state: np.ndarray
    rays: np.ndarray  # what `aim` gave for each input
    inputs: np.ndarray
    memory: np.ndarray
    outputs: np.ndarray


class LaneBlock(NamedTuple):
    """One of the `Blocks`, as kernels take it."""

    reads: np.ndarray
    items: np.ndarray
    seeds: np.ndarray
    totals: Rows
    taken: Rows
    fresh: Fields
    state: Fields
    rays: Rows
    inputs: Rows
    memory: Rows
    outputs: Rows


class Stage(NamedTuple):
    """What one thread runs trials with."""

    progress: Records  # of each block
    blocks: Blocks
    nets: tuple[np.ndarray, ...]  # a `net` for each block, stacked
    lanes: tuple[np.ndarray, ...]  # their `room_in_lanes`, if there is a genome in each lane
    controller: Records  # of one record, as numba is slow to take a bare one
    scaling: Records
    table: Records


class Jobs(NamedTuple):
    """The items are cut into stretches, and each stretch into jobs."""

    items: int
    trials: int  # of each genome
    stretch: int
    size: int  # of a job
    ends: np.ndarray  # of the groups of `Starts`
    claimed: np.ndarray  # the number of jobs that have been taken, as one element


class Rules(NamedTuple):
    """When a trial ends, and what is kept of it besides its return."""

    limit: int
    measured: np.ndarray  # the row and the kind of each field to keep when it ends
    measures: np.ndarray  # their values, for each item
    notes: Any  # the observer's own arrays, as a tuple


class Work(NamedTuple):
    """Some genomes on some seeds. Any number of threads can share it."""

    env: Records  # these two are those of `Starts`
    first_states: np.ndarray
    elements: np.ndarray
    genes: np.ndarray
    offsets: np.ndarray
    seeds: np.ndarray
    jobs: Jobs
    rules: Rules
    nodes: np.ndarray  # of each genome
    returns: np.ndarray  # these three are of each item
    successes: np.ndarray
    steps: np.ndarray


class Observer(NamedTuple):
    """Kernels that the loop calls around each step, counted from 0. The trials of a block then
    start together, and one block runs at a time."""

    #: before(notes, block, number): the controller has acted, and the env has yet to step.
    before: Kernel
    #: after(notes, number, reward, success, first, count, running): the block is `count` trials
    #: from trial `first`, and `running` has a bit for each that goes on.
    after: Kernel


@kernel
def _not_before(notes: tuple[()], block: LaneBlock, number: int) -> None:
    pass


@kernel
def _not_after(
    notes: tuple[()],
    number: int,
    reward: Lanes,
    success: Lanes,
    first: int,
    count: int,
    running: int,
) -> None:
    pass


NOBODY = Observer(_not_before, _not_after)
