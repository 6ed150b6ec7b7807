"""The kernels against the equations, read plainly in float64."""

import math

import numpy as np
import pytest
from plain.citrus import plain_step
from scipy.special import expit

from animatgym.controllers import CTRNN, CiTRuS, VariableCiTRuS

FORMS = [CiTRuS, VariableCiTRuS, CTRNN]


def follows(policy, p, rng, inputs):
    """Step by step from the policy's own state, as chaos would amplify any rounding."""
    for x in rng.uniform(-1, 1, (12, inputs)).astype(np.float32):
        y, g, z = plain_step(p, policy.y.astype(float), x.astype(float))
        action = policy.act(x)
        np.testing.assert_allclose([policy.y, policy.g, policy.z], [y, g, z], atol=2e-4, rtol=1e-5)
        np.testing.assert_allclose(action, (2 * expit(y + p["c"]) - 1)[: len(action)], atol=1e-4)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("nodes", [2, 4, 5, 9])
def test_a_genome_follows_the_equations(form, nodes, spaces, rng):
    encoding = form(spaces(3, 2), nodes=nodes, dt=0.7)
    for _ in range(4):
        policy = encoding.build(encoding.mutate(encoding.sample(rng), rng))
        follows(policy, policy.parameters, rng, 3)


def test_named_parameters_mean_what_the_equations_say(spaces, rng):
    n, s, env = 3, 5, spaces(2)
    nodes = {name: rng.uniform(-3, 3, n) for name in ("a", "b", "c", "cg")} | {"dt": 0.3}
    nodes |= {name: rng.uniform(0, 5, n) for name in ("ag", "bg")}
    w, wg = rng.normal(size=(2, n, s))
    phi, phig = np.triu(rng.normal(size=(2, n, s, s)))
    links = [("z1", "x0", 0, "I", 30), ("z0", "z0", 1, "Ig", -2), ("1", "x1", 1, "I", 4)]
    for form, p in [
        (CiTRuS, nodes | {"w": w, "wg": wg, "phi": phi, "phig": phig}),
        (VariableCiTRuS, nodes | {"links": links}),
        (CTRNN, {"w": w, "c": nodes["c"], "tau": np.array([0.01, 3, 5000]), "dt": 0.3}),
    ]:
        follows(form.from_parameters(env, **p), p, rng, 2)


def test_genes_span_the_stated_ranges(spaces):
    def at(form, gene):
        encoding = form(spaces(1))
        p = encoding.build(np.full(encoding.size, gene)).parameters
        return {name: np.ravel(value)[0] for name, value in p.items() if name != "inputs"}

    top = dict(a=2, b=0.25, c=4, ag=1, bg=0.5, cg=4, w=16, wg=16, phi=2, phig=2, dt=1)
    assert at(CiTRuS, 1) == at(CiTRuS, 7) == top
    assert at(CiTRuS, -1) == {name: -v for name, v in top.items()} | dict(ag=0, bg=0, dt=1)
    for gene, tau in [(-1, 1), (0, math.sqrt(10)), (1, 10)]:
        assert at(CTRNN, gene) == pytest.approx(dict(w=16 * gene, c=4 * gene, tau=tau, dt=1))


@pytest.mark.parametrize("n", [1, 2, 5, 12])
def test_the_parameter_counts_are_the_published_ones(n, spaces):
    assert CiTRuS(spaces(3), nodes=n, inputs=[]).size == n**3 + 3 * n**2 + 6 * n
    assert CTRNN(spaces(3), nodes=n, inputs=[]).size == n**2 + 2 * n


@pytest.mark.parametrize("form", [CiTRuS, CTRNN])
def test_every_gene_changes_one_parameter(form, spaces):
    encoding = form(spaces(1), nodes=2)

    def parameters(genome):
        return np.concatenate(list(encoding.build(genome).parameters.values()), axis=None)

    base = np.full(encoding.size, 0.5)
    changed = np.array([parameters(base + step) != parameters(base) for step in np.diag(base)])
    assert (changed.sum(axis=1) == 1).all() and changed.sum(axis=0).max() == 1


def test_a_node_latches_for_a_million_steps_and_is_then_overwritten(spaces):
    w, wg = [[0, 1, 0]], [[0, 0, 60]]  # input 0 is the value, and input 1 opens the gate
    latch = CiTRuS.from_parameters(spaces(2), w=w, wg=wg, ag=20, bg=0, cg=-30)
    latch.act([0.7, 1])
    held = latch.y
    assert held == pytest.approx(0.7)
    noise = np.float32([[5, 0], [-900, 0.1], [0, 0], [3, -1]])
    for x in list(noise) * 250_000:
        latch.act(x)
    assert latch.y == held and latch.g == 0
    latch.act([-0.2, 1])
    assert latch.y == pytest.approx(-0.2)


@pytest.mark.parametrize("form", [CiTRuS, VariableCiTRuS])
def test_random_genomes_hold_gates_that_both_open_and_shut_completely(form, spaces, rng):
    encoding, latches = form(spaces(3)), 0
    for _ in range(30):
        policy = encoding.build(encoding.sample(rng))
        policy.act(rng.uniform(-1, 1, (32, 3)))
        latches += ((policy.g.min(axis=0) == 0) & (policy.g.max(axis=0) > 0.1)).sum()
    assert latches > 0


def test_a_node_multiplies(spaces, rng):
    phi = np.zeros((1, 3, 3))
    phi[0, 2, 1] = 1  # either side of the diagonal
    x = rng.uniform(-9, 9, (40, 2))
    for node in (
        CiTRuS.from_parameters(spaces(2), phi=phi, bg=50),
        VariableCiTRuS.from_parameters(spaces(2), links=[("x0", "x1", 0, "I", 1)], bg=50),
    ):
        node.act(x)
        np.testing.assert_allclose(node.y[:, 0], x[:, 0] * x[:, 1], rtol=1e-6)


@pytest.mark.parametrize("tau, dt", [(1, 1), (20, 1), (2, 0.01), (3000, 1)])
def test_a_leaky_node_reaches_1_less_1_over_e_at_tau(tau, dt, spaces):
    for node in (
        CTRNN.from_parameters(spaces(1), w=[[0, 1]], tau=tau, dt=dt),
        CiTRuS.from_parameters(spaces(1), w=[[0, 1]], bg=1 / tau, dt=dt),
    ):
        for _ in range(round(tau / dt)):
            node.act([1])
        assert node.y == pytest.approx(1 - 1 / math.e, rel=1e-5)


@pytest.mark.parametrize("form", [CiTRuS, CTRNN])
def test_the_variable_form_of_a_full_network_acts_exactly_the_same(form, spaces, rng):
    encoding = form(spaces(5, 2), nodes=6, inputs=[4, 0, 2], dt=0.5)
    full = encoding.build(encoding.sample(rng))
    variable = VariableCiTRuS.from_full(full)
    assert variable.links == full.links
    for x in rng.normal(size=(300, 3, 5)):
        assert (full.act(x) == variable.act(x)).all()
    for name in "ygz":
        assert (getattr(full, name) == getattr(variable, name)).all()


def is_normal(values):
    return ((values == 0) | (np.isfinite(values) & (abs(values) > 1e-30))).all()


@pytest.mark.parametrize("form", FORMS)
def test_no_genome_or_input_gives_nan_infinity_or_a_denormal(form, spaces, rng):
    extremes = [0, 1e-42, 1e-20, -1e-11, 1, -1, 3e38, -np.inf]
    for span in (1e-6, 1.0, 1e6):
        encoding = form(spaces(3), **dict.fromkeys(form.ranges, span))
        for _ in range(10):
            genome = encoding.sample(rng)
            if form is not VariableCiTRuS:
                genome = rng.choice(extremes[:-1], encoding.size)
            policy = encoding.build(genome)
            for x in rng.choice(extremes, (20, 16, 3)):
                assert abs(policy.act(x)).max() <= 1
                assert is_normal(policy.memory)


def test_a_state_that_decays_reaches_zero_without_passing_through_denormals(spaces):
    node = CTRNN.from_parameters(spaces(1), w=[[0, 1]], tau=2)
    node.act([1])
    for _ in range(300):
        node.act([0])
        assert is_normal(node.y)
    assert node.y == 0
