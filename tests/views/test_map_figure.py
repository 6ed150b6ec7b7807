import dataclasses

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import animatgym as ag
from animatgym import views

GANTRY = ag.get_task("gantry")


@pytest.fixture(scope="module")
def policy():
    return ag.load("gantry-gasnet")


def words(figure):
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(Text))


def test_each_row_is_the_score_under_its_options_and_the_task_s(policy):
    task = dataclasses.replace(GANTRY, env_options={"speed": 2}, reset_options={"heading": 1})
    table = views.map_table(
        policy,
        task,
        env_options={"pixel_noise": [0, 8], "wheel_noise": 0.3},
        reset_options={"x": np.array([20, 75, 140]), "y": 40},
        trials=32,
    )
    assert table.rows == 6 == len(set(table["return"]))
    for row in pd.DataFrame(table).to_dict("records"):
        options = {"speed": 2, "wheel_noise": 0.3, "pixel_noise": row["env_pixel_noise"]}
        start = {"heading": 1, "x": row["option_x"], "y": 40}
        cell = dataclasses.replace(GANTRY, env_options=options, reset_options=start)
        assert (row["success"], row["return"], 32) == ag.score(cell, policy, 32)


def test_start_positions_keep_their_places_in_whatever_order_they_come(policy):
    starts = {"y": [80, 20], "x": [130, 10, 70]}
    figure = views.map_figure(policy, reset_options=starts, trials=32)
    ax = figure.axes[0]
    (mesh,) = ax.collections
    assert (ax.get_aspect(), ax.get_xlim(), mesh.get_clim()) == (1, (0, 150), (0, 1))
    corners = mesh.get_coordinates()
    middles = (corners[1:, 1:] + corners[:-1, :-1]).reshape(-1, 2) / 2
    for (x, y), rate in zip(middles, mesh.get_array().ravel(), strict=True):
        assert rate == ag.score(GANTRY, policy, 32, options={"x": x, "y": y}).success_rate
    assert "changed no return" not in words(figure)


def test_the_first_option_goes_across_and_a_table_is_drawn_as_it_is(policy):
    noise = {"wheel_noise": [0.9, 0], "pixel_noise": [0, 1, 8]}
    table = views.map_table(policy, env_options=noise, trials=16)
    ax = views.map_figure(table, measure="return").axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("wheel_noise", "pixel_noise")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "0.9"]
    expected = pd.DataFrame(table).pivot(index="env_pixel_noise", columns="env_wheel_noise")
    np.testing.assert_array_equal(ax.collections[0].get_array(), expected["return"])


def test_one_option_gives_a_curve(policy):
    figure = views.map_figure(policy, reset_options={"x": [140, 75], "y": 80}, trials=16)
    rates = [ag.score(GANTRY, policy, 16, options={"x": x, "y": 80})[0] for x in (75, 140)]
    assert figure.axes[0].lines[0].get_xydata().T.tolist() == [[75, 140], rates]
    assert "With y = 80." in words(figure)


def test_the_interval_of_no_failure_is_not_a_point(policy):
    table = views.map_table(policy, reset_options={"x": [75], "y": 40}, trials=8)
    assert (table["success"], table["success_high"]) == (1, 1)
    assert table["success_low"] == pytest.approx(0.025 ** (1 / 8))


def test_a_python_env_without_success_that_ignores_an_option(tmp_path):
    figure = views.map_figure(
        lambda observation: np.zeros(1),
        "Pendulum-v1",
        env_options={"g": [1, 10], "max_episode_steps": 3},
        reset_options={"$x_$": [r"$\frac$", None]},
        trials=2,
    )
    assert "Return over g and $x_$" in words(figure) and "$x_$ changed no return" in words(figure)
    assert "g changed no return" not in words(figure)
    figure.savefig(tmp_path / "a.svg")
    assert r"$\frac$" in (tmp_path / "a.svg").read_text()


def never_acts(observation):
    raise AssertionError("a trial was run")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"env_options": {"noise": [1]}}, "unknown env option 'noise': choose from .*wheel_noise"),
        ({"task": "CartPole-v1", "env_options": {"g": [1]}}, "choose from .*sutton_barto_reward"),
        ({"reset_options": {"z": [1]}}, "unknown option 'z': choose from x, y, heading"),
        ({"reset_options": {"x": [75, 999]}}, "x must be a number in"),
        ({"env_options": {"speed": [1, 99]}}, "speed must be a number in"),
        ({"reset_options": {"x": [75, 75]}}, "twice"),
        ({"reset_options": {"x": []}}, "some values"),
        ({"reset_options": {"x": 75}}, "one or two options"),
        ({"reset_options": {"x": [9], "y": [9], "heading": [9]}}, "one or two options"),
        ({"reset_options": {"x": [9], "y": {9, 19}}}, "as a list"),
        ({"reset_options": ["x", "y"]}, "must be a dict"),
        ({"reset_options": {"x": range(10**9), "y": range(10**9)}}, "at most 20,000"),
        ({"reset_options": {"x": range(9, 99)}, "trials": 10**6}, "the limit is"),
        ({"measure": "speed"}, "choose from success, return"),
        ({"task": "Pendulum-v1", "measure": "success"}, "has no success"),
    ],
)
def test_bad_input_is_refused_before_any_trial(change, message):
    with pytest.raises(ValueError, match=message):
        views.map_figure(**{"policy": never_acts, "task": "gantry", **change})
