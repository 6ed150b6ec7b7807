"""A user's kernels in fresh processes: what the disk cache keeps, and what it must not."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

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
