"""The gantry's motion and camera against the plain reading, and the statistics of its noise."""

import math

import gymnasium as gym
import numpy as np
import pytest
from plain import gantry as plain
from scipy import stats

STILL = np.zeros(2, np.float32)
FACING_THE_SHAPES = {"x": 60, "y": 30, "heading": math.pi / 2}


def gantry(**options):
    return gym.make("animatgym/Gantry-v0", **options).unwrapped


def film(env, seed, steps):
    """(steps, 1600) grey levels from a robot that stands still, and what each pixel looks at."""
    frames = [env.reset(seed=seed, options=FACING_THE_SHAPES)[0]]
    frames += [env.step(STILL)[0] for _ in range(steps - 1)]
    return np.reshape(frames, (steps, -1)) / 17, plain.view(env).ravel()


@pytest.mark.parametrize("speed", [1, 2.5])
def test_motion_reward_and_ending(speed, rng):
    env, endings = gantry(wheel_noise=0, reach=12, steps=200, speed=speed), set()
    for seed in range(30):
        env.reset(seed=seed)
        layout, wheels = plain.layout_of(env), np.zeros(2)
        start, total = plain.distance(layout, 12), 0
        for step in range(1, 1000):
            error = math.atan2(100 - layout["y"], layout["triangle_x"] - layout["x"])
            turn = 3 * math.remainder(error - layout["heading"], math.tau)
            action = [(1 - turn, 1 + turn), rng.uniform(0.7, 1.5, 2), rng.uniform(-1, 1, 2)]
            _, reward, terminated, truncated, info = env.step(action[seed % 3])
            before = plain.distance(layout, 12)
            expected, wheels = plain.move(layout, wheels, action[seed % 3], 10 * speed)
            layout = plain.layout_of(env)
            assert abs(layout["x"] - expected["x"]) + abs(layout["y"] - expected["y"]) < 3e-5
            assert abs(math.remainder(layout["heading"] - expected["heading"], math.tau)) < 2e-6
            after = plain.distance(layout, 12)
            assert reward == pytest.approx((before - after) / start, abs=1e-6)
            assert info["is_success"] == (after == 0)
            assert terminated == (after == 0 or plain.touches_a_wall(layout))
            assert truncated == (step == 200 / speed)
            total += reward
            if terminated or truncated:
                break
        assert total == pytest.approx(1 - after / start, abs=1e-5)
        endings.add((terminated, info["is_success"]))
    assert endings == {(True, True), (True, False), (False, False)}


@pytest.mark.parametrize(("speed", "steps"), [(1, 200), (0.5, 400), (3, 67), (0.1, 2000)])
def test_the_length_of_an_episode_follows_the_speed(speed, steps):
    assert gantry(speed=speed, steps=200).steps == steps


@pytest.mark.parametrize("height", [10, 4])
def test_camera_geometry(height, rng):
    quiet = {"shape_level": 0, "wall_level": 0, "above_level": 0, "pixel_noise": 0}
    quiet["camera_height"] = height
    envs = [gantry(**quiet | {f"{name}_level": 15}) for name in ("wall", "above", "shape")]
    wrong, counts = 0, np.zeros(3)
    for seed in range(40):
        heading = rng.uniform(0, math.tau) if seed % 2 else rng.uniform(1, 2)
        pose = {"x": rng.uniform(6, 144), "y": rng.uniform(6, 94), "heading": heading}
        lit = np.array([env.reset(seed=seed, options=pose)[0][..., 0] > 0 for env in envs])
        view = plain.view(envs[0])
        shown = lit.any(axis=0) | (view == plain.SHAPE)  # a random level can round to black
        wrong += ((lit != (view == np.arange(3)[:, None, None])) & shown).sum()
        counts += lit.sum(axis=(1, 2))
    assert wrong <= 2  # a ray may graze an edge
    assert counts.min() > 2000 and counts.sum() > 0.95 * 40 * 1600


def test_chosen_pixels_are_those_of_the_image(rng):
    pixels = rng.integers(40, size=(21, 2))
    whole, some = gantry(), gantry(pixels=pixels.tolist())
    whole.reset(seed=3), some.reset(seed=3)
    for action in rng.uniform(-1, 1, (30, 2)):
        expected = whole.step(action)[0][*pixels.T, 0] / np.float32(255)
        assert (some.step(action)[0] == expected).all()


def test_layouts_are_uniform_and_independent():
    env, layouts = gantry(pixels=[(0, 0)], separation=50), []
    for seed in range(2000):
        env.reset(seed=seed)
        layouts.append(plain.layout_of(env))
    drawn = {name: np.array([layout[name] for layout in layouts]) for name in layouts[0]}
    left = drawn["triangle_x"] < 75
    drawn["triangle_x"] -= np.where(left, 50, 100)
    drawn["rectangle_x"] -= np.where(left, 100, 50)
    ranges = {"x": (30, 120), "y": (15, 50), "heading": (0, math.tau)}
    for name, values in drawn.items():
        low, high = ranges.get(name, (-5, 5) if name.endswith("_x") else (18.9, 23.1))
        assert low <= values.min() and values.max() <= high
        assert stats.kstest(values, "uniform", (low, high - low)).pvalue > 1e-3
    columns = np.array([*drawn.values(), left])
    together = np.corrcoef(np.vstack([columns[:, 1:], columns[:, :-1]]))  # with the seed before
    together[9, 19] = together[19, 9] = 0  # sides are balanced, so not independent
    assert abs(together - np.eye(20)).max() < 0.09


def side_and_style(env, seed):
    levels = len(np.unique(env.reset(seed=seed)[0]))
    return int(env.state["triangle_x"] < 75) + 2 * (levels > 3)


def test_sides_and_styles_are_balanced_in_blocks_and_along_strides():
    env = gantry(pixels=[(39, column) for column in range(16)], pixel_noise=0)
    for first in (0, 4, 1000, 2**32, 2**61, 2**64 - 4):
        assert sorted(side_and_style(env, first + i) for i in range(4)) == [0, 1, 2, 3]
    for stride in (2, 4, 16, 1000, 2**32):
        kinds = np.bincount([side_and_style(env, i * stride) for i in range(400)], minlength=4)
        assert stats.chisquare(kinds).pvalue > 1e-3


def test_levels_change_every_period_at_each_pixels_own_phase():
    env = gantry(pixel_noise=0, shape_level=14, wall_level=12, above_level=14, level_steps=20)
    styles, shared_levels = [], []
    for seed in range(8):
        greys, view = film(env, seed, 200)
        assert (greys[:, view == plain.SHAPE] == 14).all()
        changes = (np.diff(greys, axis=0, prepend=greys[:1]) != 0).reshape(10, 20, -1).sum(axis=0)
        changes = changes[:, view != plain.SHAPE]
        assert ((changes > 0).sum(axis=0) == 1).all() and changes.max(axis=0).min() >= 6
        assert stats.chisquare(np.bincount(changes.argmax(axis=0), minlength=20)).pvalue > 1e-4
        wall, above = greys[::20, view == plain.WALL] / 12, greys[::20, view == plain.ABOVE] / 14
        styles.append(np.ptp(wall, axis=1).max() == 0)
        if styles[-1]:
            assert abs(above - wall[:, :1]).max() < 0.005
            shared_levels += wall[:, 0].tolist()
            continue
        for levels in (wall, above):
            assert levels.max() == 1
            assert stats.kstest(levels.ravel(), "uniform").statistic < 0.03
            assert abs(correlation(levels[1:], levels[:-1])) < 0.06
            assert abs(correlation(levels[:, 1:], levels[:, :-1])) < 0.06
    assert sum(styles) == 4
    assert stats.kstest(shared_levels, "uniform").pvalue > 1e-3


def correlation(a, b):
    return np.corrcoef(np.ravel(a), np.ravel(b))[0, 1]


def test_fresh_noise_is_independent_between_pixels_steps_and_seeds():
    env = gantry(shape_level=0, wall_level=0, above_level=0, pixel_noise=15)
    noise = np.array([film(env, seed, 200)[0] / 15 for seed in (0, 1, 2**32)])
    assert stats.chisquare(np.bincount(np.rint(noise.ravel() * 255).astype(int))[1:-1])[1] > 1e-3
    for axis, lag in ((0, 1), (1, 1), (1, 2), (1, 20), (2, 1), (2, 2), (2, 40), (2, 41)):
        assert abs(correlation(noise, np.roll(noise, lag, axis))) < 0.005
    # No two pixels, and no two frames, are much more alike than chance makes them.
    for series in (noise[0].T, noise[0]):
        together = np.corrcoef(series) - np.eye(len(series))
        assert abs(together).max() * math.sqrt(series.shape[1]) < 5.7


def test_a_byte_is_17_times_the_level_plus_its_noise():
    greys, view = film(gantry(shape_level=14, wall_level=12, pixel_noise=1), 2, 100)
    shape = greys[:, view == plain.SHAPE]
    assert (shape.min(), shape.max()) == (14, 15)
    assert shape.mean() == pytest.approx(14.5, abs=0.01)
    assert greys[:, view == plain.WALL].max() <= 13


def test_wheel_noise_is_a_uniform_factor_for_each_wheel():
    env, speeds = gantry(wheel_noise=0.1, pixels=[(0, 0)], steps=5000), [(0, 0)]
    env.reset(seed=0, options={"x": 75, "y": 50})
    for _ in range(4000):
        env.step([1, -1])
        speeds.append((env.state["left"], env.state["right"]))
    factors = ((2 * np.array(speeds[1:]) - speeds[:-1]) / [10, -10]).T
    for wheel in factors:
        assert stats.kstest(wheel, "uniform", (0.9, 0.2)).pvalue > 1e-3
    assert abs(np.corrcoef([*factors[:, 1:], *factors[:, :-1]]) - np.eye(4)).max() < 0.06


def test_reset_options_hold_for_one_episode():
    env = gantry()
    fixed = {"x": 20, "y": 80, "heading": 1, "triangle_x": 110, "rectangle_width": 30}
    usual = env.reset(seed=0)[0]
    for seed in range(4):
        env.reset(seed=seed, options=fixed)
        layout = plain.layout_of(env)
        assert {name: layout[name] for name in fixed} == pytest.approx(fixed)
        assert layout["rectangle_x"] < 75
    assert (env.reset(seed=0)[0] == usual).all()
