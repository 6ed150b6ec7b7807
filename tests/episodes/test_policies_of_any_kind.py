"""Functions and Stable-Baselines3 models in `rollout`, `score` and `show`."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from plain.toys import plain_return

import animatgym as ag
from animatgym import views


def balance(observation):
    return int(observation[2] + observation[3] > 0)


def test_a_plain_function(tmp_path):
    policy = SimpleNamespace(act=balance, reset=lambda: None)
    seeds = ag.get_task("CartPole-v1").unseen_seeds(6)
    expected = [plain_return(gym.make("CartPole-v1"), policy, seed) for seed in seeds]
    assert ag.rollout(gym.make("CartPole-v1"), balance, seeds).tolist() == expected
    assert ag.score("CartPole-v1", balance, 6).mean_return == np.mean(expected)
    figure = views.episode_figure(balance, "CartPole-v1", steps=9)
    assert figure.get_suptitle() == "balance on CartPole-v1, seed 0: return 9 so far"


def test_what_is_no_policy_or_no_env_is_refused():
    for policy in ("best.json", None, ag.Controller):
        with pytest.raises(ValueError, match=r"none of these|is a class"):
            ag.score("CartPole-v1", policy)
    for env in ("CartPole-v1", gym.make_vec("CartPole-v1", 2)):
        with pytest.raises(ValueError, match="one env"):
            ag.rollout(env, balance, [0])


@pytest.mark.parametrize("id", ["FrozenLake-v1", "Pendulum-v1", "animatgym/Gantry-v0"])
def test_an_sb3_model(id, tmp_path):
    sb3 = pytest.importorskip("stable_baselines3")
    task = ag.Task(id, env_options={"max_episode_steps": 12})
    model = sb3.PPO("CnnPolicy" if "Gantry" in id else "MlpPolicy", task.make(), seed=0, n_steps=64)

    def act(observation):
        return model.predict(observation, deterministic=True)[0][()]

    policy, seeds = SimpleNamespace(act=act, reset=lambda: None), task.unseen_seeds(5)
    expected = [plain_return(task.make(), policy, seed) for seed in seeds]
    assert ag.rollout(task.make(), model, seeds).tolist() == expected
    assert ag.score(task, model, 5).mean_return == pytest.approx(np.mean(expected), abs=1e-4)
    assert views.show(model, task, tmp_path / "model.png", steps=3).stat().st_size > 10_000
    with pytest.raises(ValueError, match="action space"):
        ag.score("CartPole-v1", model)


def test_a_model_that_was_trained_behind_vec_normalize_gets_its_observations_so():
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = gym.make("Pendulum-v1", max_episode_steps=12)
    envs = VecNormalize(DummyVecEnv([lambda: gym.make("Pendulum-v1")]))
    envs.obs_rms.mean[:] = 3
    model = sb3.PPO("MlpPolicy", envs, seed=0)

    def by_hand(observation):
        return model.predict(envs.normalize_obs(observation), deterministic=True)[0]

    found = ag.rollout(env, model, [0])
    assert found == ag.rollout(env, by_hand, [0]) != ag.rollout(env, model.policy, [0])


def test_a_recurrent_predict_keeps_its_state_within_an_episode():
    class Counter:
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            assert deterministic and episode_start.tolist() == [state is None]
            state = (state or 0) + 1
            return np.float32([1 if state <= 10 else -1]), state

    env = gym.make("animatgym/Pattern-v0", steps=14)
    assert ag.rollout(env, Counter(), range(2)) == pytest.approx([1, 1])


def test_a_callable_with_a_memory_is_reset():
    class Counter:
        def reset(self):
            self.count = 0

        def __call__(self, observation):
            self.count += 1
            return [1 if self.count <= 10 else -1]

    env = gym.make("animatgym/Pattern-v0", steps=14)
    assert ag.rollout(env, Counter(), range(2)) == pytest.approx([1, 1])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_error_after_a_bad_action_names_the_action():
    with pytest.raises(ag.EnvError, match=r"after the action array\(\[nan\]\)"):
        ag.score("Pendulum-v1", lambda observation: np.array([np.nan]), 1)
