"""The command line on other people's envs."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import animatgym as ag

BRIEF = "--controller mlp --evaluations 1 --trials 1 --unseen 5 --workers 1"
SHORT = "--env-option max_episode_steps=15"


def in_new_process(command):
    words = [sys.executable, "-m", "animatgym", *shlex.split(command)]
    return subprocess.run(words, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("module", "task", "more"),
    [
        ("Box2D", "LunarLander-v3", SHORT),
        ("mujoco", "Hopper-v5", f"{SHORT} --normalize"),
        (
            "minigrid",
            "minigrid:MiniGrid-Empty-Random-5x5-v0",
            "--env-option max_steps=15 --wrapper minigrid.wrappers:ImgObsWrapper",
        ),
        ("popgym", "popgym:popgym-BattleshipEasy-v0", "--wrapper 'FrameStackObservation(2)'"),
        ("envpool", "Pendulum-v1", f"{SHORT} --envpool"),
    ],
)
def test_a_saved_policy_scores_the_same_in_a_new_process(run, module, task, more):
    pytest.importorskip(module)
    code, out, error = run(f"evolve {task} {more} {BRIEF} --out a")
    assert code == 0, error
    # A file cannot import a module, but the error says what to type.
    flags = run("score a/best.json")[2].rpartition("task: ")[2] if ":" in task else ""
    again = in_new_process(f"score a/best.json --trials 5 {flags}")
    assert "5 unseen trials" in again.stdout and again.stdout in out, again.stderr


def test_minigrids_mission_is_named_with_a_wrapper(run):
    pytest.importorskip("minigrid")
    code, _, error = run("evolve minigrid:MiniGrid-Empty-5x5-v0")
    assert code == 2 and "['mission']" in error and "FilterObservation" in error


def test_normalisation_wrappers_and_trials_survive_resuming(run):
    command = f"evolve Pendulum-v1 {SHORT} --controller mlp --unseen 2 --workers 1"
    more = "--normalize --trials 2 --wrapper 'cliPreward(-1, 0)'"
    run(f"{command} {more} --generations 3 --out whole")
    run(f"{command} {more} --generations 1 --out parts")
    assert run(f"{command} --generations 3 --resume --out parts")[0] == 0
    assert Path("whole/best.json").read_text() == Path("parts/best.json").read_text()
    policy = ag.load("parts/best.json")
    assert len(policy.encoding.observations.normalization["mean"]) == 3
    assert (
        run(policy.notes["command"].removeprefix("animatgym") + " --unseen 2 --out again")[0] == 0
    )
    assert Path("again/best.json").read_text() == Path("whole/best.json").read_text()
    assert "trials 2, not 3" in run(f"{command} --trials 3 --resume --out parts")[2]

    def mean_return(flags):
        return float(run(f"score parts/best.json --trials 9 {flags}")[1].split()[-1])

    assert mean_return("--wrapper ClipAction") < -15 <= mean_return("") < -5
    assert mean_return("--task Pendulum-v1") == mean_return("")
    assert mean_return("--env-option max_episode_steps=5") >= -5
    assert run("show parts/best.json --env-option max_episode_steps=2 --out a.png")[0] == 0


@pytest.mark.parametrize(
    "wrapper", ["trap:Wrapper", "os:system('touch sprung')", "RecordVideo('sprung')", "JaxToNumpy"]
)
def test_a_file_never_chooses_what_is_imported_or_written(run, wrapper, monkeypatch):
    monkeypatch.syspath_prepend(".")
    run(f"evolve CartPole-v1 {SHORT} {BRIEF} --out a")
    Path("trap.py").write_text("open('sprung', 'w')")
    policy, checkpoint = (
        json.loads(Path(f"a/{n}.json").read_text()) for n in ("best", "checkpoint")
    )
    policy["notes"]["wrappers"] = checkpoint["settings"]["wrappers"] = [wrapper]
    Path("a/best.json").write_text(json.dumps(policy))
    Path("a/checkpoint.json").write_text(json.dumps(checkpoint))
    for command in ("score a/best.json", "show a/best.json", "evolve CartPole-v1 --resume --out a"):
        assert "If you trust it, add --wrapper" in run(command)[2]
    checkpoint["settings"] |= {"wrappers": None, "task": "trap:Env-v0"}
    Path("a/checkpoint.json").write_text(json.dumps(checkpoint))
    assert "trap:Env-v0" in run("evolve CartPole-v1 --resume --out a")[2]
    assert not Path("sprung").exists()


def test_an_env_that_breaks_in_mid_run_leaves_the_best_so_far(run, monkeypatch):
    Path("fragile.py").write_text(
        """
import gymnasium as gym
class Fragile(gym.RewardWrapper):
    steps = 0
    def reward(self, reward):
        Fragile.steps += 1
        return reward if Fragile.steps < 20_000 else float("nan")
"""
    )
    monkeypatch.syspath_prepend(".")
    flags = "--controller mlp --trials 1 --workers 1 --wrapper fragile:Fragile --out a"
    code, _, error = run(f"evolve Pendulum-v1 {SHORT} {flags}")
    assert code == 2 and "Pendulum-v1" in error and "NaN" in error
    assert ag.load("a/best.json").notes["wrappers"] == ["fragile:Fragile"]
