"""A recording must hold what a loop by hand sees."""

import dataclasses
import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from plain.toys import Toy

import animatgym as ag
from animatgym.recording import tape

TASK = ag.get_task("gantry")
POLICY = ag.load("gantry-gasnet")


def rows_by_hand(env, policy, seeds, settings):
    for trial, (seed, setting) in enumerate(zip(seeds, settings, strict=True)):
        observation, _ = env.reset(seed=seed, options=setting)
        policy.reset()
        ended = False
        while not ended:
            state = env.unwrapped.state
            action = policy.act(observation)
            observation, reward, *ends, info = env.step(action)
            ended = any(ends)
            yield {
                **{"trial": trial, "seed": seed, "reward": reward, "success": info["is_success"]},
                **{name: state[name] for name in state.dtype.names},
                **{f"action_{k}": value for k, value in enumerate(action)},
                **policy.named_values(),
            }


class Slippery(type(TASK.example.unwrapped)):
    def reset_params(self, options):
        params = self.params.copy()
        params["wheel_noise"] = options["slip"]
        return params


@pytest.mark.parametrize("how", ["fused", "in pieces", "wrapped", "sorted"])
def test_every_cell_equals_a_loop_by_hand(how, monkeypatch):
    seeds = [*range(18), 2**64 - 1, 3]
    settings = [{"slip": i % 3 / 4} if how == "sorted" else {"x": 30 + i} for i in range(20)]
    env = Slippery() if how == "sorted" else TASK.make()
    if how == "in pieces":
        monkeypatch.setattr(tape, "TAPE_BYTES", 1)
    table = ag.record(
        gym.Wrapper(env) if how == "wrapped" else env, POLICY, seeds, options=settings
    )
    expected = list(rows_by_hand(env, POLICY, seeds, settings))
    assert set(table) == set(expected[0])
    for name, column in table.items():
        assert column.tolist() == [np.asarray(row[name]).item() for row in expected], name

    trials = table.trials
    returns = ag.rollout(env, POLICY, seeds, options=settings).tolist()
    assert np.bincount(table["trial"], table["reward"]).tolist() == returns
    assert trials["return"].tolist() == returns
    assert trials["steps"].tolist() == np.bincount(table["trial"]).tolist()
    assert trials["seed"].tolist() == seeds
    assert trials["end_y"][-1] != trials["start_y"][-1] == table[table["step"] == 0]["y"][-1]
    (name,) = settings[0]
    assert trials[f"option_{name}"].tolist() == [setting[name] for setting in settings]


def test_nodes_that_reach_no_motor_are_recorded_too():
    policy = POLICY.encoding.build(POLICY.encoding.sample(np.random.default_rng(1)))
    fused = ag.record(TASK, policy, [0])
    np.testing.assert_equal(dict(fused), dict(ag.record(gym.Wrapper(TASK.make()), policy, [0])))
    assert not fused.trials["success"].any()
    assert fused.failures["seed"].tolist() == [0]


def test_it_is_a_table_for_pandas_and_by_itself():
    table = ag.record("gantry", POLICY, range(3), columns=["x", "action_*"])
    frame = pd.DataFrame(table)
    assert list(frame) == ["trial", "seed", "step", "x", "action_0", "action_1"]
    assert len(frame) == table.rows == table.trials["steps"].sum()
    assert list(pd.DataFrame(table.trials))[-2:] == ["start_x", "end_x"]
    assert table[frame.seed == 1]["x"].tolist() == frame.x[frame.seed == 1].tolist()
    assert table["x"].tolist() == ag.record("gantry", POLICY, range(3))["x"].tolist()
    assert pickle.loads(pickle.dumps(table)).trials.rows == 3
    with pytest.raises(KeyError, match="unknown column 'y': choose from trial, seed, step, x"):
        table["y"]


@pytest.mark.parametrize("wrappers", [[], [gym.Wrapper]])
def test_bad_input_is_refused(wrappers):
    task = dataclasses.replace(TASK, wrappers=wrappers)
    with pytest.raises(ValueError, match=r"unknown column 'z': choose from .* x, y, heading"):
        ag.record(task, POLICY, columns=["z"])
    with pytest.raises(ValueError, match="unknown column 'info_z'"):
        ag.record(task, POLICY, [0], columns=["info_z"])
    with pytest.raises(ValueError, match="must be a list of names"):
        ag.record(task, POLICY, columns="x")
    with pytest.raises(ValueError, match="the number of seeds"):
        ag.record(task, POLICY, range(10**12))
    with pytest.raises(ValueError, match=r"would take about \d+,\d\d\d\.\d MB"):
        ag.record(task, POLICY, range(10**6))
    size = ag.record(task, POLICY, [0, 1]).nbytes
    assert ag.record(task, POLICY, [0, 1], max_bytes=size).nbytes == size
    with pytest.raises(ValueError, match="raise `max_bytes`"):
        ag.record(task, POLICY, [0, 1], max_bytes=size - 1)


class Telling(Toy):
    """It uses one array for every observation, and has a key in its last info alone."""

    def __init__(self):
        super().__init__(spaces.Dict(a=spaces.Box(-1, 1, (2,)), b=spaces.Discrete(5)))
        self.action_space = spaces.Discrete(2)
        self.kept = np.zeros(2, np.float32)

    def observe(self):
        observation = super().observe()
        self.kept[:] = observation["a"]
        return observation | {"a": self.kept}

    def step(self, action):
        *results, info = super().step(action)
        last = {} if self.left else {"last": 7}
        return *results, info | {"left": self.left, "note": "text"} | last


@pytest.mark.parametrize("mode", [None, "NextStep", "SameStep"])
def test_any_env_gives_its_observation_and_the_numbers_in_its_info(mode):
    def policy(observation):
        return int(observation["a"][0] > 0)

    def vector(n):
        return gym.vector.SyncVectorEnv([Telling] * n, autoreset_mode=mode)

    table = ag.record(ag.Task(Telling, vector_env=mode and vector), policy, range(4))
    assert list(table)[3:] == [
        *("reward", "success", "observation_a_0", "observation_a_1", "observation_b"),
        *("action", "info_left", "info_last"),
    ]
    assert (table["action"] == (table["observation_a_0"] > 0)).all()
    assert (table["success"] == (table["reward"] > 0)).all()
    assert (table["info_left"] == table.trials["steps"][table["trial"]] - table["step"] - 1).all()
    np.testing.assert_equal(table["info_last"], np.where(table["info_left"], np.nan, 7))
    returns = ag.rollout(Telling(), policy, range(4))
    assert np.bincount(table["trial"], table["reward"]).tolist() == returns.tolist()


def test_success_follows_the_tasks_threshold_and_names_never_clash():
    class Counting:
        def reset(self):
            self.count = 0

        def act(self, observation):
            self.count += 0.5 if self.count else 1
            return 0

        def named_values(self):
            return {"reward": self.count, "observation_0": 3}

    table = ag.record(ag.Task("CartPole-v1", threshold=10), Counting())
    assert (table.trials["success"] == (table.trials["return"] >= 10)).all()
    assert 0 < table.failures.rows < 8
    assert (table["policy_reward"] == 1 + table["step"] / 2).all()
    assert (table["reward"] == 1).all()
    assert (table["observation_0"] == 3).all()
    assert (abs(table["env_observation_0"]) < 1).all()
