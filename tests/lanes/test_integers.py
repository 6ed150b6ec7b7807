"""Integer lanes give Python's signed answers, and hashes on uint32 keep wrapping."""

import math

import numpy as np
import pytest

from animatgym import lanes as ln
from animatgym.lanes import cast, clip, kernel, rows, where
from animatgym.lanes.interpreter import in_python

MOVE = np.array([-1, 0, 1, -7, 5, 2, -3, 9] * 2)
SMALL = np.arange(16, dtype=np.uint32)
KEYS = np.random.default_rng(0).integers(2**32, size=16, dtype=np.uint32)
FLOATS = np.float32([-2.5, -1, 0, 0.5, 1, 3, np.inf, np.nan] * 2)
IN_NUMPY = {"min": np.minimum, "max": np.maximum, "clip": np.clip, "where": np.where}
IN_NUMPY |= {"cast": lambda x, dtype: x.astype(dtype)}
forms = pytest.mark.parametrize("form", [lambda f: f, in_python], ids=["compiled", "plain"])


def compare(form, expressions, given, as_numpy, dtype):
    """Each expression is of the lanes `i` and `x`, and of the plain k = -2 and n = 3."""
    names = {"np": np, "math": math, "ln": ln, "rows": rows, "MOVE": MOVE}
    names |= {"cast": cast, "clip": clip, "where": where}
    lines = ["def run(small, given, k, n, found):", "i = rows(small)[0]", "x = rows(given)[0]"]
    lines += [f"rows(found)[{row}] = {text}" for row, text in enumerate(expressions)]
    exec("\n    ".join(lines), names)
    found = np.zeros((len(expressions), 16), dtype)
    form(kernel(names["run"]))(SMALL, given, -2, 3, found)
    names |= IN_NUMPY | {"i": SMALL.astype(int), "x": as_numpy, "k": -2, "n": 3}
    names |= {"math": np, "ln": np}
    for text, values in zip(expressions, found, strict=True):
        with np.errstate(all="ignore"):
            expected = np.asarray(eval(text, names), float)
        tolerance = 1e-5 if dtype is np.float32 else 0
        np.testing.assert_allclose(values, expected, tolerance, tolerance, err_msg=text)


@forms
def test_integers_have_their_signs(form):
    expressions = [
        *("MOVE[i] < 0", "max(MOVE[i], 0)", "clip(i + MOVE[i], 0, 9)", "MOVE[i] // 2"),
        *("max(i - 2, 0)", "i > -1", "i > k", "(i - 1) % 3", "(i - 3) // 2", "abs(i - 3)"),
        *("where(i > 3, i, -1) < 0", "where(i > 3, i, k)", "cast(x, np.int32) < 0", "-i >> 1"),
        *("i + k", "max(i + k, 0)", "(i * k) // n", "(i + k) % n", "abs(i + k)", "(i + k) >> 1"),
        *("min(i, -1)", "i % -3", "i // k", "i // MOVE[i]", "i % MOVE[i]", "7 // i", "x % i"),
        *("x > -1", "x > MOVE[i]", "x % MOVE[i]", "i < 2**32", "x >> abs(i - 3)", "x >> 40"),
        *("np.sign(i - 3)", "np.sign(MOVE[i])", "np.square(i - 3)", "MOVE[i] * i", "(i > 3) > -1"),
        *("where(i > 3, i > 7, -1)", "max(i > 3, 2)", "np.clip(i + k, -1, n)", "clip(i, k, n)"),
    ]
    compare(form, expressions, KEYS, KEYS.astype(int), np.int64)


@forms
def test_hashes_stay_unsigned(form):
    expressions = ["(x + n) >> 16", "x * n", "(x * 0x9E3779B9 ^ n) % 7", "(x << n) > 5", "x // n"]
    compare(form, [*expressions, "x << 33", "max(x + n, n)"], KEYS, KEYS, np.int64)


@forms
def test_floats_have_numpys_special_cases(form):
    expressions = [
        *("np.log2(x)", "math.log2(x)", "ln.log2(x)", "x % math.inf", "x // math.inf"),
        *("np.maximum(x, 0)", "np.minimum(x, 0)", "np.maximum(0, x)", "np.clip(x, 0, 1)"),
        *("np.sign(x)", "np.square(x)", "math.tan(x)", "MOVE[i] / 2", "(i + k) * 0.5"),
    ]
    compare(form, expressions, FLOATS, FLOATS, np.float32)


LAYOUT = np.dtype([("signed", "i4"), ("key", "u4"), ("same", "u4"), ("walked", "i4")])


@kernel
def keep(memory, spare, k):
    s = ln.fields(memory, LAYOUT)
    i = ln.lane_numbers()
    kept = ln.slots(spare, (i + k, i))
    kept[1] = i + k, i
    s.signed = min(kept[1][0], 0)
    s.key = ln.fold(i, i - 3)
    s.same = ln.fold(i, cast(i - 3, np.uint32))
    walked = i
    for _ in range(2):
        walked = max(walked - 2, s.signed)
    s.walked = walked


@forms
def test_signs_last_through_fields_slots_and_loops(form):
    memory = ln.aligned(4).view(np.int32)
    form(keep)(memory, ln.aligned(8), -2)
    i = np.arange(16)
    assert (memory[0] == np.minimum(i - 2, 0)).all()
    assert (memory[1] == memory[2]).all()
    assert (memory[3] == np.maximum(i - 4, memory[0])).all()
