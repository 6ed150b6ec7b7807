"""A user's kernels in fresh processes: what the disk cache keeps, and what it must not."""

import os
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numba
import pytest

import animatgym

HELPER = """
from animatgym.lanes import kernel

BONUS = 10.0


@kernel
def pay(x):
    return 2 * x + BONUS
"""
SCRIPT = """
import gymnasium as gym
import helper
from animatgym.envs import Dynamics, KernelEnv, state
from animatgym.lanes import kernel, record

START = 1.0


@kernel
def start(p, s, seed):
    s.x = START


@kernel
def advance(p, s, action):
    return helper.pay(s.x) + 100, False, False


@kernel
def sense(p, s, element):
    return s.x


class Env(KernelEnv):
    dynamics = Dynamics(state(x="f4"), start, advance, sense)


box = gym.spaces.Box(0, 9, (1,))
env = Env(record(), box, box, steps=1)
env.reset()
print(env.step([0])[1])
"""


def run(folder, **variables):
    """What the script printed, and whether it compiled."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", **variables}
    result = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split(), "Compiling" in result.stderr


def test_each_edit_changes_the_next_run_and_a_rerun_hits_the_cache(tmp_path):
    script, helper, cache = tmp_path / "script.py", tmp_path / "helper.py", str(tmp_path / "cache")
    script.write_text(SCRIPT)
    helper.write_text(HELPER)
    assert run(tmp_path, NUMBA_CACHE_DIR=cache) == (["112.0"], True)
    for file, old, new, reward, compiles in [
        (script, "START = 1.0", "# only a comment\nSTART = 1.0", "112.0", False),
        (script, "+ 100", "+ 200", "212.0", True),
        (script, "START = 1.0", "START = 2.0", "214.0", True),
        (helper, "2 * x", "3 * x", "216.0", True),
        (helper, "10.0", "20.0", "226.0", True),
    ]:
        file.write_text(file.read_text().replace(old, new))
        assert run(tmp_path, NUMBA_CACHE_DIR=cache) == ([reward], compiles)


def test_a_read_only_install_with_no_writable_cache(tmp_path):
    site = tmp_path / "site"
    package = Path(animatgym.__file__).parent
    shutil.copytree(package, site / "animatgym", ignore=shutil.ignore_patterns("__pycache__"))
    (site / "helper.py").write_text(HELPER)
    (site / "script.py").write_text(SCRIPT + "import animatgym\nprint(animatgym.__file__)")
    # Root ignores permissions, but nobody can make a folder where there is a file.
    for folder in {path.parent for path in site.rglob("*.py")}:
        (folder / "__pycache__").touch()
    before = sorted(site.rglob("*"))
    for path in (*before, site):
        path.chmod(0o555)
    nowhere = str(site / "__pycache__" / "nowhere")
    try:
        printed, _ = run(site, HOME=nowhere, XDG_CACHE_HOME=nowhere, NUMBA_CACHE_DIR="")
    finally:
        for path in (site, *before):
            path.chmod(0o755)
    assert printed == ["112.0", str(site / "animatgym" / "__init__.py")]
    assert sorted(site.rglob("*")) == before


CHANGING_GLOBAL = """
import sys
from animatgym.lanes import compiled, kernel

G = 1.0

@kernel
def inner():
    return G

@compiled
def first():
    return inner()

@compiled
def second():
    return inner() + 0

first()
G = float(sys.argv[1])
print(second() if len(sys.argv) > 2 else None)
"""


def test_a_global_changed_in_one_process_does_not_reach_the_next(tmp_path):
    cache = str(tmp_path / "cache")
    for arguments in (["1"], ["2", "call"], ["1", "call"]):
        (tmp_path / "script.py").write_text(
            f"import sys; sys.argv[1:] = {arguments}" + CHANGING_GLOBAL
        )
        printed, _ = run(tmp_path, NUMBA_CACHE_DIR=cache)
    assert printed == ["1.0"]


def test_an_edit_to_a_ufunc_changes_the_next_run(tmp_path):
    for factor in (2.0, 5.0):
        (tmp_path / "script.py").write_text(
            "import numba\nfrom animatgym.lanes import compiled\n"
            f"times = numba.vectorize(lambda x: x * {factor})\n"
            "print(compiled(lambda x: times(x))(1.0))"
        )
        assert run(tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))[0] == [str(factor)]


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Runs cells in a new namespace, with an empty cache, and gives the last one's `result`."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))

    def run_cells(*cells):
        module = types.ModuleType("notebook")
        monkeypatch.setitem(sys.modules, "notebook", module)
        for cell in (IMPORTS, *cells):
            exec(cell, vars(module))
        return module.result

    return run_cells


IMPORTS = """
import collections, dataclasses, enum, types
import numba, numpy as np
from numba.extending import intrinsic, overload, register_jitable
from animatgym.lanes import compiled, kernel
"""
CALL = "main = compiled(lambda: inner())\nresult = main()"
OVERLOADED = """
def inner(): ...
@overload(inner)
def _():
    value = {}
    return lambda: value
"""
MODULE = "m = types.ModuleType('m')\n"
REACHED = {
    "default": "inner = kernel(lambda x=VALUE: x)",
    "closure": "inner = (lambda x: kernel(lambda: x))(VALUE)",
    "array": "A = np.array([0, VALUE])\ninner = kernel(lambda: A[1])",
    "named tuple": "P = collections.namedtuple('P', 'x')(VALUE)\ninner = kernel(lambda: P.x)",
    "enum": "class E(enum.Enum):\n A = VALUE\n __repr__ = lambda e: 'e'\n"
    "inner = kernel(lambda: E.A.value)",
    "nested module": MODULE + "m.n = types.ModuleType('n')\nm.n.X = VALUE\n"
    "inner = kernel(lambda: m.n.X)",
    "module as an argument": MODULE + "m.X = VALUE\nread = numba.njit(lambda given: given.X)\n"
    "inner = numba.njit(lambda: read(m))",
    "jitable": "X = VALUE\ninner = register_jitable(lambda: X)",
    "jitclass": "@numba.experimental.jitclass([])\nclass C:\n def __init__(self): pass\n"
    " def get(self): return VALUE\ninner = numba.njit(lambda: C().get())",
    "intrinsic": "X = VALUE\n@intrinsic\ndef inner(typing):\n"
    " return numba.int64(), lambda context, *_: context.get_constant(numba.int64, X)",
    "overload": OVERLOADED.format("VALUE"),
    "dict": "D = {'x': [VALUE]}" + OVERLOADED.format("D['x'][0]"),
    "class attribute": "class B: X = VALUE\nclass C(B): pass" + OVERLOADED.format("C.X"),
    "dataclass": "@dataclasses.dataclass(slots=True, repr=False)\nclass C: x: int\nc = C(VALUE)"
    + OVERLOADED.format("c.x"),
    "namespace": "c = types.SimpleNamespace(x=VALUE)" + OVERLOADED.format("c.x"),
    "property": "class C:\n x = property(lambda self: self.y)\nc = C()\nc.y = VALUE"
    + OVERLOADED.format("c.x"),
    "mutual recursion": "@numba.njit\ndef a(n): return VALUE if n == 0 else b(n - 1)\n"
    "@numba.njit\ndef b(n):\n if n == 0: return VALUE\n return a(n - 1)\n"
    "inner = numba.njit(lambda: b(0))",
}


@pytest.mark.parametrize("way", REACHED)
def test_a_constant_is_in_the_key_however_it_is_reached(way, notebook, caplog):
    for value in (1, 2):
        assert notebook(REACHED[way].replace("VALUE", str(value)), CALL) == value
    assert "has changed" not in caplog.text


def test_the_same_cells_hit_the_cache(notebook):
    cells = REACHED["dict"].replace("VALUE", "1"), CALL, "result = len(main.stats.cache_hits)"
    assert [notebook(*cells), notebook(*cells)] == [0, 1]


def test_a_kernel_that_is_defined_again(notebook):
    cells = ["X = 1\ninner = kernel(lambda: X)", CALL, "X = 2\ninner = kernel(lambda: X)", CALL]
    assert [notebook(*cells), notebook(*cells), notebook(*cells[:2])] == [2, 2, 1]


def test_the_types_that_a_function_declares(notebook):
    cell = "@numba.njit(locals=dict(x=numba.{}))\ndef f(y):\n x = y\n return x"
    call = "result = compiled(lambda: f(2.5))()"
    assert [notebook(cell.format(kind), call) for kind in ("f8", "i8")] == [2.5, 2]


def test_the_order_of_the_fields_of_an_argument(tmp_path):
    for order, printed in (("x y", "1"), ("y x", "2")):
        (tmp_path / "script.py").write_text(
            "import collections\nfrom animatgym.lanes import compiled\n"
            f"P = collections.namedtuple('P', '{order}')\nprint(compiled(lambda p: p.x)(P(1, 2)))"
        )
        assert run(tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))[0] == [printed]


def test_code_that_was_compiled_before_a_global_changed_is_not_kept(notebook):
    helper = "inner = numba.njit(lambda: X)"
    assert notebook("X = 1", helper, "inner()", "X = 2", CALL) == 1
    assert notebook("X = 2", helper, CALL) == 2


def test_a_helper_that_is_compiled_at_once_is_cached_too(tmp_path):
    (tmp_path / "script.py").write_text(
        "import numba, numpy as np\nfrom animatgym.lanes import compiled\n"
        "helper = numba.njit('f8(i8)')(lambda n: np.ones(n).sum() / n)\n"
        "print(compiled(lambda: helper(3))())"
    )
    for compiles in (True, False):
        assert run(tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == (["1.0"], compiles)


def test_a_global_that_changes_and_changes_back_leaves_no_code(notebook, caplog):
    helper, whole = "inner = kernel(lambda x: X)", "result = compiled(lambda: inner(0))()"
    first, second = (f"compiled(lambda: inner({x}))()" for x in ("0.5", "0"))
    notebook("X = 1", helper, first, "X = 2", second, "X = 1", whole)
    assert "has changed" in caplog.text
    assert notebook("X = 1", helper, whole) == 1


def test_numbas_settings_are_in_the_key(notebook, monkeypatch):
    cell = "result = compiled(lambda a: a[1])(np.arange(2)[:1])"
    assert notebook(cell) == 1
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    with pytest.raises(IndexError):
        notebook(cell)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:1000] + bytes(512) + content[1512:],
        lambda content: content[:-1],
        lambda content: b"",
    ],
)
def test_a_damaged_file_is_compiled_again(damage, notebook, tmp_path):
    cells = "inner = kernel(lambda: 7)", CALL, "result = result, len(main.stats.cache_hits)"
    notebook(*cells)
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    assert [notebook(*cells), notebook(*cells)] == [(7, 0), (7, 1)]


NAMESAKES = """
import sys, numba
from animatgym.lanes import compiled

def make(k):
    @numba.njit
    def count(n):
        return k if n < 2 else count(n - 1) + count(n - 2)

    return compiled(lambda n: count(n))

print(*(make(k)(4) for k in {}))
"""


def test_helpers_of_one_name_from_two_processes_stay_apart(tmp_path):
    for factors in ([1], [2], [1, 2]):
        (tmp_path / "script.py").write_text(NAMESAKES.format(factors))
        printed, _ = run(tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        assert printed == [str(5 * k) for k in factors]
