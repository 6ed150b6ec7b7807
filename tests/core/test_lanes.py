"""The lane type, its maths and its random numbers, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import stats

from animatgym import lanes as ln
from animatgym.lanes import kernel, random, rows


def over_rows(function, count):
    """function(a, b) -> `count` lanes of the same dtype, as a function of arrays."""

    @kernel
    def run(a, b, results):
        for row in range(len(a) // 16):
            for k, value in enumerate(function(rows(a)[row], rows(b)[row])):
                rows(results[k])[row] = value

    def call(a, b):
        results = np.empty((count, len(a)), a.dtype)
        run(a, b, results)
        return results

    return call


@kernel
def float_operations(a, b):
    total = a
    total += 1
    total *= b
    return (
        *(a + b, a - b, a * b, a / b, 0.1 - a, 3 / a, total, -a, abs(a), ln.sqrt(abs(a))),
        *(ln.floor(a), ln.rint(a), ln.copysign(a, b), ln.minimum(a, b), ln.maximum(a, 1)),
        *(ln.fma(a, b, 0.5), ln.clip(a, -1, 2), ln.where((a < b) | ~(a >= -1), a, 7)),
        *(ln.where((a == b) ^ (a <= 0), 1, 0), ln.cast((a != b) & (a > 0), np.float32)),
    )


def test_float_operations_are_exactly_numpys(rng):
    a, b = rng.normal(0, 3, (2, 1600)).astype(np.float32)
    a[:800], b[:400] = np.floor(a[:800]) + 0.5, np.floor(b[:400]) + 0.5  # ties
    expected = [
        *(a + b, a - b, a * b, a / b, 0.1 - a, 3 / a, (a + 1) * b, -a, abs(a), np.sqrt(abs(a))),
        *(np.floor(a), np.rint(a), np.copysign(a, b), np.minimum(a, b), np.maximum(a, 1)),
        *(a.astype(float) * b + 0.5, np.clip(a, -1, 2), np.where((a < b) | (a < -1), a, 7)),
        *((a == b) ^ (a <= 0), (a != b) & (a > 0)),
    ]
    np.testing.assert_array_equal(over_rows(float_operations, 20)(a, b), np.float32(expected))


@kernel
def integer_operations(a, b):
    return (
        *(a + b, ln.cast(a - b, np.uint32), a * b, a // b, a % b),
        *(a & b, a | b, a ^ b, ~a, a << 5, a >> 5),
        *(ln.minimum(a, b), ln.where(a > b, a, 1), ln.cast(ln.cast(a >> 8, np.float32), np.uint32)),
        ln.cast(ln.cast(a, np.uint64) * ln.cast(b, np.uint64) >> 32, np.uint32),
        ln.where(ln.mask(ln.bits(a > b)), ln.lane_numbers(), ln.cast(ln.lane(a, 3), np.uint32)),
    )


def test_integer_lanes_are_unsigned_and_wrap(rng):
    a, b = rng.integers(1, 2**32, (2, 160), np.uint32)
    expected = [
        *(a + b, a - b, a * b, a // b, a % b, a & b, a | b, a ^ b, ~a, a << 5, a >> 5),
        *(np.minimum(a, b), np.where(a > b, a, 1), a >> 8, a.astype(np.uint64) * b >> 32),
        np.where(a > b, np.arange(160) % 16, a[3::16].repeat(16)),
    ]
    np.testing.assert_array_equal(over_rows(integer_operations, 16)(a, b), expected)


@kernel
def functions(x, positive):
    return (ln.tanh(x), ln.tanh(-x), *ln.cos_sin(x), ln.exp2(x), ln.log2(positive))


def test_maths_is_within_its_stated_errors():
    x = np.float32([*np.linspace(-10, 10, 159_000), *np.linspace(-120, 120, 995), 0, 1e-20, 1e30])
    x = np.append(x, np.float32([np.inf, -np.inf]))
    positive = np.geomspace(1e-30, 1e30, len(x), dtype=np.float32)
    tanh, mirrored, cos, sin, exp2, log2 = over_rows(functions, 6)(x, positive)
    x, positive = x.astype(float), positive.astype(float)
    assert abs(tanh - np.tanh(x)).max() < 1e-6 and abs(tanh).max() <= 1
    assert (tanh == -mirrored).all() and (np.sign(tanh) == np.sign(x)).all()
    assert abs((cos + 1j * sin)[:-3] - np.exp(2j * np.pi * x[:-3])).max() < 1.5e-6
    assert abs(exp2 / np.exp2(x.clip(-120, 120)) - 1).max() < 3e-7
    assert (abs(log2 - np.log2(positive)) < 3e-7 + abs(np.spacing(log2))).all()


LAYOUT = np.dtype([("index", "u4"), ("cells", "f4", 5), ("found", "f4")])


@kernel
def take_and_mark(memory):
    s = ln.fields(memory, LAYOUT)
    s.index = ln.lane_numbers() % 5
    s.found = ln.gather(s.cells, s.index)
    ln.scatter(s.cells, s.index, ln.cast(-1, np.float32))


def test_fields_gather_and_scatter(rng):
    memory = ln.aligned(7)
    assert memory.ctypes.data % 64 == 0
    cells = memory[1:6] = rng.random((5, 16), np.float32)
    take_and_mark(memory)
    chosen = np.arange(16) % 5, np.arange(16)
    assert (memory[6] == cells[chosen]).all()
    cells[chosen] = -1
    assert (memory[1:6] == cells).all()


@kernel
def draw(state, results):
    for i in range(results.shape[1]):
        results[0, i], results[1, i] = random.random(state), random.random_normal(state)
        results[2, i], results[3, i] = random.random_below(state, 7), random.random_gap(state, 0.2)


def test_the_streams_distributions(rng):
    results = np.empty((4, 50_000))
    draw(random.stream(rng), results)
    assert stats.kstest(results[0], "uniform").pvalue > 1e-3
    assert stats.kstest(results[1], "norm").pvalue > 1e-3
    assert stats.chisquare(np.bincount(results[2].astype(int), minlength=7)).pvalue > 1e-3
    assert (results[3, :, None] == range(9)).mean(axis=0) == pytest.approx(
        0.2 * 0.8 ** np.arange(9), abs=0.006
    )
    assert abs(np.corrcoef([*results[:, 1:], *results[:, :-1]]) - np.eye(8)).max() < 0.02
