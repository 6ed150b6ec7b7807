import gymnasium as gym
import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator
from scipy.optimize import least_squares

import animatgym  # noqa: F401

CENTRES = np.arange(10) + 0.5


def make(**options):
    return gym.make("animatgym/FeedGrid-v0", **options).unwrapped


@pytest.mark.parametrize(("resolution", "reach", "share"), [(5, 1, 0.5), (8, 2.5, 0.2), (1, 0, 1)])
def test_an_episode_equals_a_plain_reading(resolution, reach, share):
    rng = np.random.default_rng(resolution)
    field, position = rng.random((10, 10)), np.float32([5, 5])
    env = make(field=field, resolution=resolution, reach=reach, share=share, steps=90)
    offsets = np.stack(
        np.meshgrid(*[np.linspace(-reach, reach, resolution)] * 2, indexing="ij"), -1
    )
    observation, _ = env.reset(seed=0)
    visited = []
    for step in range(90):
        concentration = RegularGridInterpolator((CENTRES, CENTRES), field)
        expected = concentration(np.clip(position + offsets, 0.5, 9.5))
        np.testing.assert_allclose(observation, expected, atol=1e-5)

        action = np.float32(rng.uniform(-1, 1, 2) + (0.7 if step < 30 else -0.7))
        position = np.clip(position + np.clip(action, -1, 1), 0, 10)
        cell = tuple(np.minimum(position.astype(int), 9))
        observation, reward, terminated, truncated, _ = env.step(action)
        assert reward == pytest.approx(share * field[cell], abs=1e-6)
        assert (terminated, truncated) == (False, step == 89)
        field[cell] *= 1 - share
        visited.append(env.position)
    assert (np.min(visited), np.max(visited)) == (0, 10)
    np.testing.assert_allclose(env.field, field, atol=1e-6)


def test_a_patch_is_a_gaussian_with_a_peak_of_one():
    env, found = make(patches=1), []
    for seed in range(30):
        env.reset(seed=seed)

        def error(patch):
            x, y, width = patch
            ideal = np.exp(-((CENTRES[:, None] - x) ** 2 + (CENTRES - y) ** 2) / (2 * width**2))
            return (ideal / ideal.max() - env.field).ravel()

        fit = least_squares(error, [*np.unravel_index(env.field.argmax(), (10, 10)), 1.5])
        assert np.abs(fit.fun).max() < 1e-5
        found.append(fit.x)
    low, high = np.min(found, 0), np.max(found, 0)
    assert np.all(
        (low > [0, 0, 1]) & (low < [2, 2, 1.2]) & (high > [8, 8, 1.8]) & (high < [10, 10, 2])
    )


def test_a_field_given_to_reset_lasts_one_episode_and_is_not_changed():
    env, field = make(), np.full((10, 10), 0.25)
    assert np.all(env.reset(seed=1, options={"field": field})[0] == 0.25)
    assert env.step([0, 0])[1] == 0.125
    assert np.all(field == 0.25)
    env.reset(seed=1)
    assert env.field.max() == 1
    with pytest.raises(ValueError, match="unknown option 'feild'"):
        env.reset(options={"feild": 1})


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (np.zeros((9, 10)), r"field must have shape \(10, 10\)"),
        ([[0], [0, 1]], "field must be 10 rows"),
        (np.where(np.arange(100).reshape(10, 10) == 37, np.nan, 0), r"field\[3, 7\] is nan"),
        (np.full((10, 10), 1.5), r"field\[0, 0\] is 1.5"),
        (np.full((10, 10), -0.1), r"must be in 0\.\.1"),
    ],
)
def test_a_bad_field_is_refused_by_name(field, message):
    with pytest.raises(ValueError, match=message):
        make(field=field)
    with pytest.raises(ValueError, match=message):
        make().reset(options={"field": field})


def test_the_picture_has_x_to_the_right_and_y_upwards():
    field = np.zeros((10, 10))
    field[9, 7] = 1
    env = make(field=field, render_mode="rgb_array")
    env.reset(seed=0)
    picture = env.render()
    assert tuple(picture[2 * 32 + 16, 9 * 32 + 16]) == (0, 200, 140)
    assert tuple(picture[160, 160]) == (230, 159, 0)
