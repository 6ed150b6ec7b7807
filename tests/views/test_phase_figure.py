import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from matplotlib.text import Text

import animatgym as ag
from animatgym import views
from animatgym.controllers import CTRNN, CiTRuS

ENV = ag.get_task("delayed-response").example
DARK = np.zeros(3)


def network(w, c, **more):
    """Node 0 also reads the two lights."""
    inputs = np.zeros((len(w), 3))
    inputs[0] = -5, 5, 0
    return CTRNN.from_parameters(ENV, w=np.hstack([w, inputs]), c=c, **more)


def words(figure):
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(Text))


def marked(ax, **look):
    lines = [x for x in ax.lines if all(getattr(x, f"get_{k}")() == v for k, v in look.items())]
    return np.vstack([line.get_xydata() for line in lines])


def test_two_switches_have_nine_fixed_points():
    policy = network([[6.5, 0.5], [0.2, 6.5]], c=-3.5)
    frame = pd.DataFrame(views.phase_table(policy))
    assert frame.kind.value_counts().to_dict() == {"stable": 4, "saddle": 4, "unstable": 1}
    assert ((frame.eigenvalue_real < 0) == (frame.kind == "stable")).all()
    figure = views.phase_figure(policy)
    for kind, look in (("saddle", {"fillstyle": "left"}), ("unstable", {"mfc": "white"})):
        states = frame[frame.kind == kind][["state_0", "state_1"]]
        np.testing.assert_array_equal(marked(figure.axes[0], **look), states)
    assert "slice" not in words(figure)


def test_the_nullclines_of_a_slice_follow_the_equations():
    w = np.array([[5, 1, -2], [2, 4, 1], [-3, 1, 6]])
    c = np.array([-2, -3, -1])
    figure = views.phase_figure(
        network(w, c), observation=[0, 0.2, 0], nodes=[2, 0], through=[0, 2.5, 0]
    )
    assert "(2 of 3 nodes)" in words(figure) and "Node 1 is held at y = 2.5" in words(figure)
    contours = [part for part in figure.axes[0].collections if isinstance(part, ContourSet)]
    for node, contour in zip([2, 0], contours, strict=True):
        across, up = contour.get_paths()[0].vertices.T
        y = np.column_stack([up, np.full(len(up), 2.5), across])
        drive = (1 / (1 + np.exp(-y - c))) @ w.T + [1, 0, 0]
        np.testing.assert_allclose(drive[:, node], y[:, node], atol=0.01)


def test_a_fixed_point_off_the_slice_is_marked_so():
    figure = views.phase_figure(network(np.diag([1, 1, 8]), c=[0, 0, -4]))
    assert "as at a stable fixed point" in words(figure)
    assert len(marked(figure.axes[0], markersize=10)) == 1
    assert len(marked(figure.axes[0], markersize=5.5)) == 2
    assert "stable, off the slice" in words(figure)


def test_the_path_is_the_recorded_episode_and_the_observation_its_commonest():
    policy = network([[8, 0], [3, 1]], c=-4, tau=3)
    steps = ag.record("delayed-response", policy, [3])
    figure = views.phase_figure(policy, "delayed-response", 3)
    states = np.column_stack([steps["state_0"], steps["state_1"]])
    np.testing.assert_array_equal(marked(figure.axes[0], marker="."), [[0, 0], *states])
    assert "held at 0 in every element" in words(figure) and "under another" in words(figure)


def test_one_node_has_its_rate_of_change_and_an_overshoot_is_marked():
    figure = views.phase_figure(network([[-16]], c=8, dt=5), limits=[[-12, 1]])
    y, slope = figure.axes[0].lines[1].get_xydata().T
    np.testing.assert_allclose(slope, -16 / (1 + np.exp(-y - 8)) - y, atol=1e-3)
    assert (y[0], y[-1]) == (-12, 1) and "overshoot" in words(figure)


def test_latches_whose_gates_are_shut_have_no_flow():
    policy = CiTRuS.from_parameters(ENV, w=np.ones((2, 5)), ag=1, bg=0, cg=-30)
    text = words(views.phase_figure(policy))
    assert "both have a rate of 0" in text and "flow" not in text
    assert "nullcline of node 1" in text and views.phase_table(policy).rows == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"policy": lambda observation: 0}, "only a CTRNN"),
        ({"nodes": [0, 3]}, r"0\.\.2"),
        ({"nodes": [1, 1]}, "two different"),
        ({"nodes": [0, 1, 2]}, "two different"),
        ({"through": [0, 0]}, "a y for each node"),
        ({"limits": [[0, 1], [1, 1]]}, "below its high"),
        ({"observation": [0, 0]}, "shape"),
        ({"seed": 0}, "does not know its task"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        views.phase_figure(**{"policy": network(np.eye(3), c=0), **change})


def test_a_huge_network_is_refused():
    with pytest.raises(ValueError, match="up to 256 nodes"):
        views.phase_table(network(np.eye(257), c=0))
