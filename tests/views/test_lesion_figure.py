import dataclasses

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from matplotlib.text import Text

import animatgym as ag
from animatgym import views
from animatgym.recording import ColumnTable


@pytest.fixture(scope="module")
def policy():
    return ag.load("gantry-gasnet")


@pytest.fixture(scope="module")
def table(policy):
    return views.lesion_table(policy, trials=48)


def words(figure):
    return "\n".join(text.get_text() for text in figure.findobj(Text))


class Voters:
    """Its action is the sum of its nodes, which have any names."""

    def __init__(self, nodes):
        self.votes = nodes

    def reset(self):
        pass

    def act(self, observation):
        return np.float32([sum(self.votes.values())])

    def lesionable(self):
        return {"nodes": list(self.votes)}

    def lesioned(self, nodes):
        return Voters({name: x for name, x in self.votes.items() if name not in nodes})


def test_each_row_is_the_score_of_that_lesion(policy, table):
    parts = [(kind, part) for kind, names in policy.lesionable().items() for part in names]
    frame = pd.DataFrame(table)
    assert set(zip(frame.kind[1:], frame.part[1:], strict=True)) == set(parts)
    assert len(frame) == len(parts) + 1 and frame.lesion[0] == "intact"
    for row in frame.to_dict("records"):
        cut = policy if row["kind"] == "none" else policy.lesioned(**{row["kind"]: [row["part"]]})
        assert (row["success"], row["return"], row["trials"]) == ag.score("gantry", cut, 48)


def test_the_intervals_are_scipy_s(policy, table):
    task = ag.get_task("gantry")
    before = ag.rollout(task.make(), policy, task.unseen_seeds(48))
    after = ag.rollout(task.make(), policy.lesioned(nodes=[3]), task.unseen_seeds(48))
    row = pd.DataFrame(table).set_index("lesion").loc["node 3"]
    mean = scipy.stats.ttest_1samp(after, 0).confidence_interval()
    paired = scipy.stats.ttest_rel(after, before).confidence_interval()
    np.testing.assert_allclose([row.return_low, row.return_high], mean)
    np.testing.assert_allclose([row.change_low, row.change_high], paired)
    assert 0 < row.changed == (after != before).mean()
    assert 0 in table["success"]
    for rate, *ends in zip(
        *table[["success", "success_low", "success_high"]].values(), strict=True
    ):
        exact = scipy.stats.binomtest(round(48 * rate), 48).proportion_ci()
        np.testing.assert_allclose(ends, exact, atol=1e-9)


def test_each_mark_stands_in_its_own_row_with_the_worst_first(table):
    success, returns = views.lesion_figure(table).axes
    labels = [label.get_text() for label in success.get_yticklabels()]
    rows = pd.DataFrame(table).set_index("lesion").loc[labels]
    assert labels[0] == "intact" and rows.success[1:].is_monotonic_increasing
    for ax, name in ((success, "success"), (returns, "return")):
        marks = [line for line in ax.lines if line.get_marker() != "None"]
        places = {int(y): x for line in marks for x, y in line.get_xydata()}
        assert places == dict(enumerate(rows[name]))
        hollow = {y for line in marks if line.get_mfc() == "white" for y in line.get_ydata()}
        assert hollow == set(np.flatnonzero(rows.changed == 0)[1:]) != set()


def test_of_many_lesions_the_worst_are_named_and_all_are_drawn(table):
    many = table[[0, *np.resize(range(1, table.rows), 300)]]
    figure = views.lesion_figure(many)
    assert "The worst 20 of 300" in words(figure) and figure.get_figheight() < 8
    marks = [line for line in figure.axes[2].lines if line.get_marker() != "None"]
    assert sum(len(line.get_xdata()) for line in marks) == 300


def test_a_controller_of_one_s_own_with_odd_names_in_a_task_without_success(tmp_path):
    task = ag.Task("Pendulum-v1", env_options={"max_episode_steps": 3})
    table = views.lesion_table(Voters({r"$\frac$": 1, "idle": 0}), task, trials=2)
    assert type(table) is ColumnTable and "success" not in table
    assert table["changed"].tolist() == [0, 1, 0]
    views.lesion_figure(table).savefig(tmp_path / "a.svg")
    assert r"node $\frac$" in (tmp_path / "a.svg").read_text()


def test_copies_of_one_episode_count_as_one_trial():
    task = dataclasses.replace(ag.get_task("pattern-7-5"), env_options={"steps": 12})
    table = views.lesion_table(Voters({"on": 1}), task, trials=3)
    assert table["trials"].tolist() == [1, 1]
    assert (table["success_high"] == table["success"]).all()


def test_a_lesioned_policy_keeps_its_lesions_and_is_not_called_intact(policy):
    table = views.lesion_table(policy.lesioned(nodes=[3]), parts={"gases": [2]}, trials=16)
    assert table["lesion"].tolist() == ["as given", "gas 2"]
    both = policy.lesioned(nodes=[3], gases=[2])
    assert table["return"][1] == ag.score("gantry", both, 16).mean_return


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"parts": ["axons"]}, "choose from nodes, gases, sensors, links"),
        ({"parts": {"nodes": [0, 99]}}, r"unknown node 99: choose from 0\.\."),
        ({"parts": {"nodes": 3}}, "must be a list"),
        ({"parts": []}, "nothing to lesion"),
        ({"parts": {"sensors": range(10**12)}}, "at most 20,000"),
        ({"parts": {"sensors": range(1600)}, "trials": 10**6}, "the limit is"),
        ({"policy": Voters(dict.fromkeys(range(99))), "task": "gantry", "trials": 10**5}, "fused"),
        ({"trials": 1}, "trials"),
        ({"policy": lambda observation: 0}, "no `lesionable`"),
        ({"policy": ColumnTable(), "trials": 8}, "no effect on a table"),
    ],
)
def test_bad_input_is_refused(policy, change, message):
    with pytest.raises(ValueError, match=message):
        views.lesion_figure(**{"policy": policy, **change})


def test_a_data_frame_is_drawn_as_its_table(table):
    assert words(views.lesion_figure(pd.DataFrame(table))) == words(views.lesion_figure(table))
