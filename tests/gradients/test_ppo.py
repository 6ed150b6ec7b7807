"""A network as the actor of RecurrentPPO."""

import gymnasium as gym
import numpy as np
import pytest

import animatgym as ag
from animatgym.controllers import CTRNN, MLP, CiTRuS, GasNet

RecurrentPPO = pytest.importorskip("sb3_contrib").RecurrentPPO

import torch  # noqa: E402
from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from stable_baselines3.common.vec_env import VecNormalize  # noqa: E402

from animatgym.torch.ppo import NetworkPolicy  # noqa: E402


def in_a_dict(env):
    space = gym.spaces.Dict(all=env.observation_space, side=gym.spaces.Discrete(2))
    return gym.wrappers.TransformObservation(
        env, lambda x: {"all": x, "side": int(x[2] > 0)}, space
    )


CASES = {
    "citrus": (lambda: gym.make("CartPole-v1"), lambda env: CiTRuS(env, weight_range=2)),
    "gasnet": (lambda: gym.make("Pendulum-v1"), lambda env: GasNet(env, motors="direct")),
    "ctrnn": (lambda: in_a_dict(gym.make("CartPole-v1")), lambda env: CTRNN(env, weight_range=2)),
    "mlp": (lambda: gym.make("Pendulum-v1"), MLP),
}


def model_of(env, encoding, **options):
    torch.set_num_threads(1)
    start = encoding.build(encoding.sample(np.random.default_rng(0)))
    settings = {"start": start, "lstm_hidden_size": 8, **options}
    budget = {"n_steps": 48, "batch_size": 24, "n_epochs": 1}
    return RecurrentPPO(NetworkPolicy, env, **budget, seed=0, policy_kwargs=settings)


@pytest.mark.parametrize("case", CASES)
def test_the_trained_actor_exports_saves_and_loads(case, tmp_path):
    make_env, make_encoding = CASES[case]
    env = make_env()
    model = model_of(env, make_encoding(env))
    before = model.policy.export().genome
    model.learn(96).save(tmp_path / "model")
    model = RecurrentPPO.load(tmp_path / "model")
    model.policy.export().save(tmp_path / "actor.json")
    policy = ag.load(tmp_path / "actor.json")
    assert (policy.genome != before).any()
    model.policy.save(tmp_path / "alone")
    assert (NetworkPolicy.load(tmp_path / "alone").export().genome == policy.genome).all()

    observation, _ = env.reset(seed=0)
    state = None
    for _ in range(6):
        action, state = model.predict(observation, state, deterministic=True)
        np.testing.assert_allclose(action, policy.act(observation), atol=1e-5)
        observation = env.step(action)[0]


def test_training_sees_the_probabilities_and_values_that_acting_saw():
    env = gym.make("CartPole-v1")
    model = model_of(env, CiTRuS(env, weight_range=2))
    model.lr_schedule = lambda _: 0.0
    buffer = model.learn(96).rollout_buffer
    assert buffer.episode_starts.sum() > 1
    for data in buffer.get(24):
        values, log_prob, _ = model.policy.evaluate_actions(
            data.observations, data.actions.long().flatten(), data.lstm_states, data.episode_starts
        )
        real = data.mask > 0
        torch.testing.assert_close(log_prob[real], data.old_log_prob[real])
        torch.testing.assert_close(values.flatten()[real], data.old_values[real])


def test_a_normalisation_that_the_export_would_lack_is_refused(tmp_path):
    encoding = CTRNN(gym.make("Pendulum-v1"))
    normalized = VecNormalize(make_vec_env("Pendulum-v1"))
    for env in (normalized, VecNormalize(normalized, norm_obs=False)):
        with pytest.raises(ValueError, match="norm_obs=False"):
            model_of(env, encoding)
    model = model_of(VecNormalize(make_vec_env("Pendulum-v1"), norm_obs=False), encoding)
    model.learn(48).save(tmp_path / "model")
    with pytest.raises(ValueError, match="norm_obs=False"):
        RecurrentPPO.load(tmp_path / "model", normalized)
    before = model.policy.export().genome
    model.set_env(normalized)
    with pytest.raises(ValueError, match="norm_obs=False"):
        model.learn(48)
    assert (model.policy.export().genome == before).all()


def test_bad_settings():
    env = gym.make("CartPole-v1")
    with pytest.raises(ValueError, match="policy to start from"):
        RecurrentPPO(NetworkPolicy, env)
    with pytest.raises(ValueError, match="start was built for"):
        model_of(env, CTRNN(gym.make("Pendulum-v1")))
    with pytest.raises(ValueError, match="does not take shared_lstm"):
        model_of(env, CTRNN(env), shared_lstm=True)
    with pytest.raises(ValueError, match="critic's layers"):
        model_of(env, CTRNN(env), net_arch={"pi": [8], "vf": [8]})
