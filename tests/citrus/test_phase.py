"""Flows and fixed points, against networks whose equilibria are known."""

import numpy as np
import pytest
from plain import citrus as plain
from scipy.optimize import brentq
from scipy.special import expit

from animatgym.controllers import CTRNN, MLP, CiTRuS, VariableCiTRuS
from animatgym.controllers.citrus import fixed_points, flow

QUIET = np.zeros(1, np.float32)


def slope(x):
    return expit(x) * (1 - expit(x))


@pytest.mark.parametrize("form", [CTRNN, CiTRuS, VariableCiTRuS])
@pytest.mark.parametrize("dt", [1e-4, 1.0])
def test_the_flow_is_that_of_the_equations(form, dt, spaces, rng):
    encoding = form(spaces(2), nodes=5, dt=dt)
    intact = encoding.build(encoding.sample(rng))
    policy = intact.clamped(nodes={1: 0.4}, sensors={0: -0.5})
    states = rng.uniform(-6, 6, (3, 7, 5))
    found = flow(policy, np.array([9, 0.25]), states)
    for y, dy in zip(states.reshape(-1, 5), found.reshape(-1, 5), strict=True):
        drive, g = plain.drive_and_rate(intact.parameters, y, np.array([-0.5, 0.25]), {1: 0.4})
        np.testing.assert_allclose(dy, g * (drive - y), atol=1e-4)
    assert not policy.memory.any()


def test_a_node_that_excites_itself_has_three_until_its_input_leaves_one(spaces):
    policy = CTRNN.from_parameters(spaces(1), w=[[8, 1]], c=-4, tau=2)
    points = fixed_points(policy, QUIET)
    low = brentq(lambda y: 8 * expit(y - 4) - y, 0, 1)
    states = np.array([low, 4, 8 - low])
    np.testing.assert_allclose([p.state[0] for p in points], states, atol=1e-4)
    eigenvalues = (8 * slope(states - 4) - 1) / 2
    np.testing.assert_allclose([p.eigenvalues[0] for p in points], eigenvalues, atol=1e-3)
    assert [p.kind for p in points] == ["stable", "unstable", "stable"]
    assert [p.stable_in_steps for p in points] == [True, False, True]
    # The fold is at an input of 1.0657, and just past it the flow is slow but never stops.
    assert [len(fixed_points(policy, np.array([x]))) for x in (1.06, 1.07)] == [3, 1]


def test_an_oscillator_circles_one_unstable_point(spaces):
    w = np.array([[4.5, 1, 0], [-1, 4.5, 0]])
    policy = CTRNN.from_parameters(spaces(1), w=w, c=[-2.75, -1.75], dt=0.1)
    (point,) = fixed_points(policy, QUIET)
    np.testing.assert_allclose(point.state, [2.75, 1.75], atol=1e-3)
    np.testing.assert_allclose(point.eigenvalues, [0.125 + 0.25j, 0.125 - 0.25j], atol=1e-3)
    assert point.kind == "unstable"
    # With node 1 clamped at its value there, node 0 is left alone with its own excitation.
    kinds = [p.kind for p in fixed_points(policy.clamped(nodes={1: 0.5}), QUIET)]
    assert kinds == ["stable", "saddle", "stable"]


def test_all_81_of_four_switches_are_found(spaces):
    policy = CTRNN.from_parameters(spaces(1), w=8 * np.eye(4, 5), c=-4)
    kinds = [point.kind for point in fixed_points(policy, QUIET)]
    assert [kinds.count(kind) for kind in ("stable", "saddle", "unstable")] == [16, 64, 1]


def test_a_long_step_overshoots_a_stable_point(spaces):
    for dt, attracts in (1.0, False), (0.1, True):
        policy = CTRNN.from_parameters(spaces(1), w=[[-16, 0]], c=8, dt=dt)
        (point,) = fixed_points(policy, QUIET)
        assert point.kind == "stable" and point.stable_in_steps == attracts
        policy.set_state({"state_0": point.state[0] + 0.01})
        for _ in range(50):
            policy.act(QUIET)
        assert (abs(policy.y - point.state) < 1e-3) == attracts


@pytest.mark.parametrize(("form", "nodes"), [(CiTRuS, 6), (VariableCiTRuS, 12), (CTRNN, 40)])
def test_the_points_of_random_networks_are_at_rest(form, nodes, spaces, rng):
    encoding = form(spaces(1), nodes=nodes, weight_range=4)
    policy = encoding.build(encoding.sample(rng))
    points = fixed_points(policy, QUIET)
    assert points
    for point in points:
        drive, g = plain.drive_and_rate(policy.parameters, point.state, QUIET, {})
        assert abs(g * (drive - point.state)).max() < 1e-4


def test_a_node_that_never_moves_stays_at_its_start(spaces):
    w = [[0, 2, 0], [5, 0, 0]]
    (point,) = fixed_points(CiTRuS.from_parameters(spaces(1), w=w, bg=[1, 0]), QUIET)
    assert point.state == pytest.approx([1, 0]) and point.eigenvalues == pytest.approx([-1], 1e-3)


@pytest.mark.parametrize("form", [CiTRuS, VariableCiTRuS])
def test_a_shut_gate_does_not_make_every_state_a_fixed_point(form, spaces):
    w = [[0, 0, 3], [4, 0, 0]]
    policy = CiTRuS.from_parameters(spaces(1), w=w, ag=[1, 0], bg=[0, 1], cg=[-30, 0])
    policy = policy if form is CiTRuS else form.from_full(policy)
    (point,) = fixed_points(policy, np.ones(1))
    assert point.state == pytest.approx([3, 4 * expit(3)], abs=1e-3)
    assert point.kind == "marginal"
    assert flow(policy, np.ones(1), [-5, 0])[0] == 0


def test_bad_arguments_are_named(spaces, rng):
    policy, mlp = CTRNN.from_parameters(spaces(1), nodes=2), MLP(spaces(1))
    for call, message in [
        (lambda: flow(mlp.build(mlp.sample(rng)), QUIET, [0]), "only a CTRNN"),
        (lambda: flow(policy, QUIET, [0, 0, 0]), r"shape \(..., 2\)"),
        (lambda: flow(policy, QUIET, [0, np.nan]), "finite"),
        (lambda: fixed_points(policy, np.zeros((3, 1))), "not a batch"),
        (lambda: fixed_points(policy, QUIET, starts=0), "starts must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
