"""An env, a controller, a variant, a method and a study in one file, from the command line."""

import shlex
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import animatgym as ag
from animatgym import plugins
from animatgym.evolve import Method, task_of
from animatgym.suite import Results

PARTS = """
import functools
import numpy as np
import animatgym as ag
from animatgym.controllers import MLP
from animatgym.controllers.gasnet import GAIN_DOWN, Course, Variant
from animatgym.envs.pattern import Pattern
from animatgym.evolve import Generation, Method, Search, run_trials
from animatgym.lanes import kernel
from animatgym.suite import Condition, Study

class Ones(Pattern):
    def __init__(self, length=3):
        super().__init__(length, 1, steps=length)

task = ag.Task(Ones, trials=1, deterministic=True, env_options={"length": 5})

class Wide(MLP):
    pass

damping = Variant("damping", gases=[GAIN_DOWN])
endless = Variant("endless", course=Course(kernel(lambda t, on, rate: t + on * rate)))

class Boaster(Method):
    '''Random search, which always claims success.'''
    def __init__(self, task, encoding, *, seed=0):
        self.encoding, self.seed, self.count = encoding, seed, 0
    def __next__(self):
        self.count += 1
        genome = self.encoding.sample(np.random.default_rng([self.seed, self.count]))
        return Generation(self.count - 1, self.count, 0.0, 0.0, genome, True, {})
    def state(self):
        return {"count": self.count}
    def restore(self, state):
        self.count = state["count"]

def guess(task, encoding, seed, count=9):
    rng = np.random.default_rng(seed)
    while True:
        field = [encoding.sample(rng) for _ in range(count)]
        yield field[ag.evaluate(task, encoding, field, workers=1).argmax()]

few = functools.partial(guess, count=2)

def study():
    return Study("mine", [Condition("wide", task, Wide, evaluations=100)], runs=1)
"""


@pytest.fixture
def command(tmp_path):
    """In a new process each time, as the installed command runs: with no folder on its path."""
    (tmp_path / "parts.py").write_text(PARTS)

    def command(words):
        script = "from animatgym.cli import main; main()"
        line = [sys.executable, "-P", "-c", script, *shlex.split(words)]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
        return done.stdout + done.stderr

    return command


def test_own_task_controller_and_method(command, tmp_path):
    out = command("evolve parts:task --controller parts:Wide --method parts:Boaster --out a")
    assert "Solved" in out and "success rate 100.0%" in out
    assert "--import MODULE" in command("score a/best.json")
    assert "success rate 100.0%" in command("score a/best.json --import parts --task parts:task")
    assert "--import parts" in (tmp_path / "a/best.json").read_text()


def test_own_variant(command, tmp_path):
    assert "Solved" in command("evolve parts:task --variant parts:damping --out a")
    assert '"variant":"damping"' in (tmp_path / "a/best.json").read_text()
    assert "import the module" in command("score a/best.json")
    assert "success rate 100.0%" in command("score a/best.json --import parts --task parts:task")


def test_own_study_and_env_class(command, tmp_path):
    assert "Results are in out/mine" in command("bench parts:study --out out --workers 1")
    assert len(Results(tmp_path / "out").runs) == 1
    assert "Solved" in command("evolve parts.py:Ones --env-option length=2 --controller mlp")


@pytest.fixture
def parts(run, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("parts.py").write_text(PARTS)
    yield
    sys.modules.pop("parts", None)


def test_a_methods_own_claim_is_not_the_verdict_and_it_resumes(run, parts):
    command = "evolve gantry --method parts:Boaster --unseen 16"
    assert "Budget spent" in run(f"{command} --generations 4 --out whole")[1]
    run(f"{command} --generations 2 --out parts")
    assert run(f"{command} --generations 4 --resume --out parts")[0] == 0
    assert Path("whole/log.csv").read_text() == Path("parts/log.csv").read_text()
    assert (ag.load("whole/best.json").genome == ag.load("parts/best.json").genome).all()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("evolve gantry --controller parts:Boaster", "subclass of Encoding"),
        ("evolve gantry --method parts:Wide", "subclass of Method"),
        ("evolve gantry --method parts:Booster", "choose from Boaster"),
        ("evolve gantry --controller nowhere:Wide", "PYTHONPATH"),
        ("evolve gantry --variant parts:Wide", "must be a Variant"),
        ("evolve pattern-7-5 --variant parts:endless", "time course must stay in 0..1"),
        ("evolve parts:np", "must be a Task"),
        ("bench parts:task --out a", "must be a Study"),
    ],
)
def test_a_part_of_the_wrong_kind_is_named(run, parts, words, cause):
    code, _, error = run(words)
    assert code == 2 and cause in error


def test_a_function_as_a_method_reruns_as_printed_and_resumes(run, parts):
    flags = "--unseen 4 --workers 1 --generations"
    run(f"evolve gantry --method parts:few {flags} 3 --out a")
    printed = ag.load("a/best.json").notes["command"].removeprefix("animatgym")
    assert "--method parts:few" in printed
    del Method.known["guess"]  # as in a new process
    assert run(f"{printed} --unseen 4 --out b")[0] == 0
    run(f"evolve gantry --method parts:few {flags} 1 --out c")
    assert run(f"evolve gantry --method parts:few {flags} 3 --resume --out c")[0] == 0
    del Method.known["guess"]
    assert len({Path(folder, "best.json").read_text() for folder in "abc"}) == 1


def test_stored_env_options_hold_in_the_same_env_by_another_name(run, parts, monkeypatch):
    ones = plugins.module("parts").Ones
    monkeypatch.setitem(gym.registry, "Ones-v0", gym.envs.registration.EnvSpec("Ones-v0", ones))
    policy = ag.load("pattern-7-5-gasnet")
    policy.notes = {"env_options": {"length": 9}}
    for stored, given in [("Ones-v0", "parts:Ones"), ("parts:Ones", "Ones-v0")]:
        policy.task = stored
        assert task_of(policy, given).env_options == {"length": 9}
    assert task_of(policy, "parts:task").env_options == {"length": 5}
    with pytest.raises(ValueError, match=r"task_of\(policy, 'parts:Ones'\)"):
        task_of(policy)
    policy.save("p.json")
    command = "score p.json --trials 2 --task"
    assert "Env options: {'length': 9}, as stored" in run(f"{command} Ones-v0")[2]
    assert "in place of the policy's {'length': 9}" in run(f"{command} pattern-7-5")[2]
    assert "--import" in run(f"{command} Twos-v0")[2]


@pytest.mark.parametrize("line", ["int('x')", "import nowhere", "len(1)"])
def test_an_error_inside_a_module_is_not_blamed_on_the_path(run, parts, line):
    Path("faulty.py").write_text(f"\n{line}\n")
    code, _, error = run("bench faulty:study --out a")
    assert code == 2 and "'faulty' fails at line 2" in error and "PYTHONPATH" not in error
