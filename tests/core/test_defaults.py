"""The defaults for other people's envs, and the choice of a method."""

import dataclasses
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import animatgym as ag
from animatgym.controllers import MLP
from animatgym.evolve import named
from animatgym.evolve.choice import default_name

SHORT = "evolve Pendulum-v1 --env-option max_episode_steps=50 --controller mlp --unseen 2"


def test_the_default_method_suits_the_encoding_and_skips_no_mutation_of_the_users():
    class Creeping(MLP):
        def mutate(self, genome, rng):
            return genome * 0.99

    def name(task, controller):
        return default_name(task, ag.get_task(task).encoding(controller))

    assert {name("delayed-response", kind) for kind in ("citrus", "ctrnn", "mlp")} == {"cma"}
    others = "gasnet", "variable-citrus", Creeping
    assert {name("delayed-response", kind) for kind in others} == {"racing"}
    assert name("pattern-7-5", "ctrnn") == "racing" and name("feed", "bib") == "neat"


def test_a_box_of_floats_is_standardised_for_another_env_alone():
    def normalization(task, controller="mlp"):
        return ag.get_task(task).encoding(controller).observations.normalization

    measured = ag.normalize("CartPole-v1", MLP(gym.make("CartPole-v1")))
    assert normalization("CartPole-v1") == measured.observations.normalization is not None
    off = dataclasses.replace(ag.get_task("CartPole-v1"), normalize=False)
    for task in (off, ag.Task("CartPole-v1"), "FrozenLake-v1", "gantry-retina"):
        assert normalization(task) is None
    assert normalization("CartPole-v1", "bib") is None


def test_a_default_may_follow_from_the_env():
    options = {"mlp": {"hidden": lambda env: [2 * env.observation_space.shape[0]]}}
    task = ag.Task("CartPole-v1", options=options)
    assert task.encoding("mlp").options["hidden"] == [8]
    assert task.encoding("mlp", hidden=3).options["hidden"] == [3]


@pytest.mark.parametrize("controller", ["gasnet", "ctrnn"])
def test_the_default_nodes_have_room_for_many_motors(controller):
    class Wide(gym.Env):
        observation_space = gym.spaces.Discrete(2)
        action_space = gym.spaces.Box(-1, 1, (40,))

    encoding = ag.Task(Wide, **named._USUAL).encoding(controller)
    assert encoding.build(encoding.sample(np.random.default_rng(0))).nodes > 40


def test_normalisation_can_be_turned_off_and_stays_so(run):
    run(f"{SHORT} --generations 1 --no-normalize --workers 1 --out a")
    policy = ag.load("a/best.json")
    assert not policy.encoding.observations.normalization
    assert "--no-normalize" in policy.notes["command"]
    assert run(f"{SHORT} --generations 1 --start a/best.json --workers 1 --out b")[0] == 0
    assert not ag.load("b/best.json").encoding.observations.normalization
    assert "normalize False, not True" in run(f"{SHORT} --normalize --resume --out a")[2]


def test_a_run_from_before_these_defaults_goes_on_as_it_would_have(run, monkeypatch):
    command = f"{SHORT} --workers 1 --option weight_range=3"
    with monkeypatch.context() as earlier:
        earlier.setattr(named, "_USUAL", {"trials": 4, "streak": 10})
        run(f"{command} --method racing --method-option population=12 --generations 3 --out whole")
        run(f"{command} --method racing --method-option population=12 --generations 1 --out parts")
    assert json.loads(Path("parts/checkpoint.json").read_text())["settings"]["normalize"] is None
    assert run(f"{command} --generations 3 --resume --out parts")[0] == 0
    assert Path("whole/best.json").read_text() == Path("parts/best.json").read_text()
