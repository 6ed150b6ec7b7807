import gymnasium as gym
import numpy as np
import pytest

import animatgym as ag
from animatgym.controllers import CTRNN
from animatgym.envs import ENVS
from animatgym.testing import require_equal

pytest.importorskip("stable_baselines3")

from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from animatgym.sb3 import VecEnvAdapter, make_vec_env

RETINA, MAZE = "animatgym/GantryRetina-v0", "animatgym/DelayedResponse-v0"


def adapted(id, count, **options):
    return VecEnvAdapter(gym.make_vec(id, count, autoreset_mode="SameStep", **options))


@pytest.mark.filterwarnings("ignore:.*unconventional shape")  # FeedGrid's is 5 x 5
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("id", ENVS)
def test_sb3s_checker_passes(id):
    check_env(gym.make(id, render_mode="rgb_array"), skip_render_check=False)


@pytest.mark.parametrize(
    ("id", "options"),
    [*((id, None) for id in ENVS), (RETINA, {"x": 9.0}), (RETINA, [{"x": 9.0}, {}, {"y": 7.0}])],
)
def test_the_adapter_equals_dummy_vec_env(id, options):
    settings = {"max_episode_steps": 28, "render_mode": "rgb_array"}
    results = []
    for envs in (adapted(id, 3, **settings), DummyVecEnv([lambda: gym.make(id, **settings)] * 3)):
        envs.seed(4)
        envs.set_options(options)
        actions = np.random.default_rng(0).uniform(0, 1, (60, 3, *envs.action_space.shape))
        steps = [envs.reset(), *map(envs.step, actions.astype(np.float32)), envs.reset()]
        results.append([steps, envs.reset_infos, envs.render(), envs.get_attr("state", [2, 0])])
    require_equal(*results, "the same results")


def test_what_the_adapter_cannot_do_is_refused():
    with pytest.raises(ValueError, match="SameStep"):
        VecEnvAdapter(gym.make_vec(MAZE, 2))
    envs = make_vec_env(MAZE, 2)
    for change in (lambda: envs.set_attr("steps", 3), lambda: envs.env_method("reset")):
        with pytest.raises(ValueError, match="SB3's own make_vec_env"):
            change()


def test_ppo_trains_a_cnn_on_stacked_images():
    envs = make_vec_env("animatgym/Gantry-v0", 2, seed=0, max_episode_steps=4)
    envs = VecNormalize(VecFrameStack(envs, 2), norm_obs=False)
    model = PPO("CnnPolicy", envs, n_steps=8, batch_size=16, n_epochs=1).learn(16)
    assert [episode["l"] for episode in model.ep_info_buffer] == [4] * 4


def test_evaluate_policy_runs_our_controllers_with_their_memory():
    env = gym.make(RETINA, max_episode_steps=20)
    encoding = CTRNN(env)
    policy = encoding.build(encoding.sample(np.random.default_rng(0)))
    envs = make_vec_env(RETINA, 3, seed=0, max_episode_steps=20)
    returns, _ = evaluate_policy(policy, envs, 6, return_episode_rewards=True)
    seeds = [0, 1, 2, *map(ag.envs.base.next_seed, range(3))]
    assert returns == pytest.approx(ag.rollout(env, policy, seeds), abs=1e-6)
