"""Recording the fused rollout. The trials are run once to learn their lengths, and again with an
observer, which writes 32-bit words onto a tape that has a row for each column of the table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from animatgym.controllers.base import Trials
from animatgym.controllers.kernels import KernelController
from animatgym.envs.resets import Resets
from animatgym.fused import LaneBlock, Observer, Pair
from animatgym.lanes import (
    WIDTH,
    Lanes,
    Rows,
    aligned,
    bitcast,
    cast,
    kernel,
    lane_numbers,
    rows,
    transpose,
    where,
)
from animatgym.recording import naming

#: The tape is used again for each few trials, and at this size it stays in the cache.
TAPE_BYTES = 2**22
#: It may be this large, or as large as the table, for a whole block of long trials to fit.
MOST_TAPE_BYTES = 2**26
REWARD, SUCCESS, FIRST_COPIED = range(3)


class Tape(NamedTuple):
    """The words are the reward, the success, and then the rows that the first three name."""

    state: np.ndarray
    outputs: np.ndarray
    memory: np.ndarray
    recent: np.ndarray  # (words, 16 steps, lanes)
    words: np.ndarray  # (words, the steps of the trials and 16 to spare)
    firsts: np.ndarray  # where each trial starts on the tape
    lengths: np.ndarray


@kernel
def _keep(tape: Tape, source: Rows, chosen: np.ndarray, word: int, number: int) -> int:
    for row in chosen:
        rows(tape.recent)[word * WIDTH + number % WIDTH] = bitcast(source[row], np.uint32)
        word += 1
    return word


@kernel
def _before(tape: Tape, block: LaneBlock, number: int) -> None:
    word = _keep(tape, rows(block.state), tape.state, FIRST_COPIED, number)
    word = _keep(tape, block.outputs, tape.outputs, word, number)
    _keep(tape, block.memory, tape.memory, word, number)


@kernel
def _after(
    tape: Tape, number: int, reward: Lanes, success: Lanes, first: int, count: int, running: int
) -> None:
    slot = number % WIDTH
    rows(tape.recent.view(np.float32))[REWARD * WIDTH + slot] = reward
    rows(tape.recent)[SUCCESS * WIDTH + slot] = cast(success, np.uint32)
    if running and slot < WIDTH - 1:
        return
    # Sixteen steps of sixteen trials are a square, whose columns go onto the tape.
    done = number - slot
    for word in range(len(tape.words)):
        line = tape.words[word]
        square = rows(tape.recent) + word * WIDTH
        transpose(square, square)
        for j in range(count):
            left = tape.lengths[first + j] - done
            if left > 0:
                place = rows(line[np.uint64(tape.firsts[first + j] + done) :])
                if left >= WIDTH:
                    place[0] = square[j]
                else:
                    place[0] = where(lane_numbers() < left, square[j], place[0])


_OBSERVER = Observer(_before, _after)


class Taping:
    """The columns of one policy in one kernel env."""

    def __init__(self, pair: Pair, policy: KernelController, wanted: naming.Wanted) -> None:
        self._pair = pair
        self._policy = policy
        space = pair.env.action_space
        state = naming.state_words(pair.env.dynamics.state)
        actions = naming.element_names("action", space.shape or ())
        memory = policy.memory.shape[-1]
        values = policy.values_in(np.zeros((1, memory), np.float32))
        of_env, of_policy = naming.final_names(list(state), actions, list(values))
        wanted.check([*naming.OUTCOME, *of_env, *actions, *of_policy])

        #: The wanted columns' types, in order.
        self.dtypes: dict[str, np.dtype] = {"reward": np.dtype(float), "success": np.dtype(bool)}
        self.dtypes |= zip(of_env, state.values(), strict=True)
        self.dtypes |= dict.fromkeys(actions, np.dtype(space.dtype))
        self.dtypes |= zip(of_policy, (np.asarray(x).dtype for x in values.values()), strict=True)
        self.dtypes = {name: dtype for name, dtype in self.dtypes.items() if wanted(name)}
        self.row_bytes = naming.INDEX_BYTES + sum(x.itemsize for x in self.dtypes.values())
        #: The wanted columns that are the env's state.
        self.of_env = [name for name in of_env if name in self.dtypes]

        self._values = dict(zip(of_policy, values, strict=True))
        state_rows = [row for row, name in enumerate(of_env, 1) if name in self.dtypes]
        action_rows = [row for row, name in enumerate(actions) if name in self.dtypes]
        memory_rows = range(memory if self.dtypes.keys() & self._values.keys() else 0)
        self._rows = [np.array(x, np.int64) for x in (state_rows, action_rows, memory_rows)]
        self._words = FIRST_COPIED + sum(map(len, self._rows))
        # What each word before the memory is.
        self._kinds: dict[str, np.dtype] = {
            "reward": np.dtype(np.float32),
            "success": np.dtype(np.uint32),
        }
        self._kinds |= {name: self.dtypes[name] for name in self.of_env}
        self._kinds |= {actions[row]: np.dtype(np.float32) for row in action_rows}

    def _trials(self, seeds: np.ndarray, resets: Resets | None, names: Sequence[str]) -> Trials:
        pair = self._pair
        genomes = [self._policy.genome]
        starts = pair.starts(seeds, resets)
        lanes = pair.lanes(genomes, starts, len(seeds), None)
        return pair.run(genomes, seeds, names, lanes, starts)

    def run(
        self, seeds: np.ndarray, resets: Resets | None, measures: Sequence[str], limit: int
    ) -> tuple[dict[str, np.ndarray], Trials]:
        """The columns, and the result that `episodes` would give."""
        if len(seeds) * self._pair.limit * self.row_bytes > limit and len(seeds) > naming.SAMPLE:
            some = slice(None, None, len(seeds) // naming.SAMPLE)
            sample = self._trials(seeds[some].copy(), resets and resets.part(some), ())
            estimate = sample.steps.mean() * len(seeds)
            if estimate * self.row_bytes > naming.MARGIN * limit:
                raise naming.too_large(estimate, self.row_bytes, limit)
        result = self._trials(seeds, resets, measures)
        lengths = result.steps[0]
        total = int(lengths.sum())
        if total * self.row_bytes > limit:
            raise naming.too_large(total, self.row_bytes, limit)

        columns = _allocated(self.dtypes, total)
        longest = int(lengths.max())
        trial_bytes = longest * self._words * 4
        at_once = max(TAPE_BYTES * len(seeds) // (total * self._words * 4 * WIDTH), 1) * WIDTH
        at_once = min(at_once, max(MOST_TAPE_BYTES, total * self.row_bytes) // trial_bytes) or 1
        room = int(np.add.reduceat(lengths, range(0, len(seeds), at_once)).max())
        words = np.empty((self._words, room + WIDTH), np.uint32)
        recent = aligned(self._words, WIDTH).view(np.uint32)
        row = 0
        for first in range(0, len(seeds), at_once):
            some = slice(first, first + at_once)
            count = self._fill(
                recent, words, seeds[some], resets and resets.part(some), lengths[some]
            )
            for name, values in self._read(words[:, :count]):
                if name in columns:
                    columns[name][row : row + count] = values
            row += count
        return columns, result

    def _fill(
        self,
        recent: np.ndarray,
        words: np.ndarray,
        seeds: np.ndarray,
        resets: Resets | None,
        lengths: np.ndarray,
    ) -> int:
        """Put some trials on the tape, end to end. Returns the number of their steps."""
        starts = self._pair.starts(seeds, resets)
        order = slice(None) if starts.order is None else starts.order
        firsts = np.cumsum(lengths) - lengths
        state, outputs, memory = self._rows
        tape = Tape(state, outputs, memory, recent, words, firsts[order], lengths[order])
        genomes = [self._policy.genome]
        again = self._pair.run(genomes, seeds, starts=starts, observer=_OBSERVER, notes=tape)
        if (again.steps[0] != lengths).any():
            raise ValueError(
                "these trials went otherwise when they were run again: the env's reset_params must "
                "depend on its options alone, and `decode` must drop no node that reaches a motor"
            )
        return int(lengths.sum())

    def _read(self, words: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        for row, (name, dtype) in zip(words, self._kinds.items(), strict=False):
            yield name, row.view(dtype)
        if self.dtypes.keys() & self._values.keys():
            values = self._policy.values_in(words[len(self._kinds) :].view(np.float32).T)
            for name, own_name in self._values.items():
                yield name, values[own_name]


def _allocated(dtypes: dict[str, np.dtype], length: int) -> dict[str, np.ndarray]:
    """Columns of a type share one array: a large one gets huge pages, and so fills far faster."""
    kinds = list(dtypes.values())
    blocks = {kind: iter(np.empty((kinds.count(kind), length), kind)) for kind in set(kinds)}
    return {name: next(blocks[kind]) for name, kind in dtypes.items()}
