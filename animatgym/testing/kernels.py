"""The contracts of kernels, checked by running them as plain Python.

There a stray write raises an error in place of damaging memory, and no width needs compiling.
"""

from __future__ import annotations

import contextlib
import random
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from animatgym.controllers.base import Genome
from animatgym.controllers.kernels import KernelEncoding
from animatgym.envs import KernelEnv
from animatgym.fixed import read_only
from animatgym.lanes import WIDTH, WIDTHS, Kernel, aligned, at_width, fields, rows
from animatgym.lanes.faults import Place
from animatgym.lanes.interpreter import in_python
from animatgym.lanes.memory import like
from animatgym.lanes.plain import PlainLanes, converted
from animatgym.lanes.rules import BOOL, FLOAT32
from animatgym.testing.promises import require

_TRIALS = max(WIDTHS)
_ENV_STEPS = 12
_NETWORK_STEPS = 3


class _Result(NamedTuple):
    """What one call of a kernel gave, with a last axis for the lanes."""

    kernel: str
    values: np.ndarray
    running: np.ndarray


#: It runs these trials, one in each lane.
_Run = Callable[[Sequence[int]], list[_Result]]


class _NotPlainPython(Exception):
    pass


@contextlib.contextmanager
def _as_far_as_possible() -> Iterator[None]:
    """A kernel may call what only numba can run, such as an intrinsic."""
    try:
        yield
    except _NotPlainPython as error:
        warnings.warn(f"the kernels' contracts were not checked: {error}", stacklevel=5)


def _global_generators() -> tuple[object, ...]:
    _, words, *rest = np.random.get_state()
    return np.asarray(words).tobytes(), rest, random.getstate()


def _call(name: str, kernel: Kernel, width: int, spared: str, *arguments: object) -> Any:
    """`spared` names the arguments that are read-only."""
    generators = _global_generators()
    try:
        result = in_python(at_width(kernel, width))(*arguments)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        places = [Place(frame.filename, frame.lineno or 0) for frame in frames]
        place = [place for place in places if not place.in_lanes][-1]
        at = f"{place.file}:{place.line}: {place.source}"
        require("read-only" not in str(error), f"`{name}` does not write into {spared}, at {at}")
        inside = not isinstance(error, IndexError)
        require(inside, f"`{name}` stays inside its rows and arrays, but {error}, at {at}")
        raise _NotPlainPython(f"`{name}` fails as plain Python: {error}") from error
    require(
        _global_generators() == generators,
        f"`{name}` draws nothing from `np.random` or `random`, which no seed fixes; write "
        "`uniform(seed, n, low, high)` in `start`, or `unit(fold(s.key, s.step))` later",
    )
    return result


def _check_lanes(run: _Run) -> list[_Result]:
    """A trial gives the same whatever its lane, its neighbours and the width."""
    usual = run(range(WIDTH))
    alone = "a lane of `{}` depends on no other lane, nor on its own number"
    _require_same(usual, run, range(WIDTH)[::-1], alone)
    _require_same(usual, run, [1] * WIDTH, alone)
    for width in sorted(set(WIDTHS) - {WIDTH}):
        promise = f"`{{}}` gives the same at a width of {width}"
        _require_same(usual, run, range(width)[::-1], promise)
    return usual


def _require_same(usual: list[_Result], run: _Run, trials: Sequence[int], promise: str) -> None:
    for expected, found in zip(usual, run(trials), strict=True):
        for lane, trial in enumerate(trials):
            if trial < WIDTH and expected.running[trial]:
                same = expected.values[..., trial].tobytes() == found.values[..., lane].tobytes()
                require(same, promise.format(expected.kernel))


def _as_array(lanes: object, width: int) -> np.ndarray:
    """Lanes, a plain number or a tuple of either, as an array to compare."""
    parts = lanes if isinstance(lanes, tuple) else (lanes,)
    plain = [x.values if isinstance(x, PlainLanes) else np.full(width, x) for x in parts]
    return np.array(plain, float)


def check_dynamics(env: KernelEnv) -> None:
    """Check the kernels of an `env` against what `Dynamics` says of them."""
    dynamics = env.dynamics
    p = read_only([env.params])[0]
    rng = np.random.default_rng(0)
    seeds = rng.integers(2**64, size=_TRIALS, dtype=np.uint64)
    size = int(np.prod(env.observation_space.shape or ()))
    elements = rng.choice(env.elements[:size], _TRIALS)
    low, high = env.box.clip(-1e3, 1e3)[..., None]
    actions = rng.uniform(low, high, (min(_ENV_STEPS, env.steps), len(low), _TRIALS))
    actions = (np.rint(actions) if env.discrete else actions).astype(np.float32)

    def run(trials: Sequence[int]) -> list[_Result]:
        width = len(trials)
        state = aligned(dynamics.words, width=width)
        as_fields = at_width(fields, width)
        s = as_fields(state, dynamics.state)
        seen = as_fields(read_only(state, copy=False), dynamics.state)
        element = PlainLanes(elements[trials])
        running = np.ones(width, bool)

        _call("start", dynamics.start, width, "`p`", p, s, PlainLanes(seeds[trials]))
        results = [_Result("start", state.copy(), running)]
        ray = _call("aim", dynamics.aim, width, "`p` or the state", p, seen, element)
        results.append(_Result("aim", _as_array(ray, width), running))
        for action in actions:
            now = _call("aim", dynamics.aim, width, "`p` or the state", p, seen, element)
            both = [_as_array(x, width)[:, running].tobytes() for x in (now, ray)]
            require(len(set(both)) == 1, "what `aim` gives stays the same all episode")
            value = _call("sense", dynamics.sense, width, "`p` or the state", p, seen, ray)
            if not isinstance(value, PlainLanes | int | float):
                raise _NotPlainPython("`sense` does not return lanes")
            results.append(_Result("sense", converted(value, FLOAT32, width), running))

            s.step += 1
            chosen = at_width(rows, width)(np.ascontiguousarray(action[:, trials]))
            outcome = _call("advance", dynamics.advance, width, "`p`", p, s, chosen)
            if not (isinstance(outcome, tuple) and len(outcome) == 3):
                raise _NotPlainPython("`advance` does not return three values")
            _, terminated, _ = outcome
            results.append(_Result("advance", state.copy(), running))
            results.append(_Result("advance", _as_array(outcome, width), running))
            running = running & ~converted(terminated, BOOL, width)
        return results

    with _as_far_as_possible():
        _check_lanes(run)


def check_brain(encoding: KernelEncoding, genome: Genome, other: Genome) -> None:
    """Check the kernels of an encoding against what `NetKernels` says of them.

    Args:
        encoding: whose `decode` and `update` are run.
        genome: the network to run.
        other: another one, which is decoded into the same arrays first.
    """
    brain = encoding.brain
    p = read_only([encoding.params])[0]
    genes = read_only(encoding.pack([genome])[0])
    other_genes = read_only(encoding.pack([other])[0])

    def decoded(*in_turn: np.ndarray) -> _Run:
        room = encoding.workspace(max(len(genes), len(other_genes)))
        reads = np.zeros(room.inputs, np.int64)
        for some in in_turn:
            arguments = p, some, room.net, reads, True
            sizes = _call("decode", brain.decode, WIDTH, "`p` or the genes", *arguments)
        if not (isinstance(sizes, tuple) and len(sizes) == 3):
            raise _NotPlainPython("`decode` does not return three values")
        _, sensors, height = sizes
        fits = sensors <= room.inputs and height <= room.memory
        require(fits, "`decode` asks for no more inputs and memory than `workspace` has")
        exist = (reads[:sensors] >= 0) & (reads[:sensors] < encoding.observations.size)
        require(exist.all(), "`decode` lists only elements that the observation has")
        net = like(room.net, [read_only(array, copy=False) for array in room.net])
        shape = _NETWORK_STEPS, sensors, _TRIALS
        film = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)

        def run(trials: Sequence[int]) -> list[_Result]:
            width = len(trials)
            memory = aligned(height, width=width)
            results = []
            for frame in film:
                outputs = np.full((encoding.actions.size, width), np.nan, np.float32)
                arrays = np.ascontiguousarray(frame[:, trials]), memory, outputs
                lanes = map(at_width(rows, width), arrays)
                _call("update", brain.update, width, "`p` or `net`", p, net, *lanes)
                require(not np.isnan(outputs).any(), "`update` fills every output with a number")
                results.append(_Result("update", outputs, np.ones(width, bool)))
            return results

        return run

    with _as_far_as_possible():
        usual = _check_lanes(decoded(genes))
        promise = "`decode` leaves nothing of an earlier network for `{}` to use"
        _require_same(usual, decoded(other_genes, genes), range(WIDTH), promise)
