"""GasNets against the plain reading."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from plain import gasnet as plain

from animatgym.controllers import GasNet
from animatgym.controllers.gasnet import VARIANTS
from animatgym.controllers.store import Spaces

WHEELS = gym.spaces.Box(-1, 1, (2,), np.float32)
IMAGE = Spaces(gym.spaces.Box(0, 255, (40, 40, 1), np.uint8), WHEELS)
VECTOR = Spaces(gym.spaces.Box(-1, 1, (5,), np.float32), WHEELS)


def observe(env, rng):
    if env is IMAGE:  # multiples of 17 tie with some thresholds
        return 17 * rng.integers(16, size=(40, 40, 1), dtype=np.uint8)
    return rng.uniform(-1, 1, 5).astype(np.float32)


def test_the_thirteen_variants_are_there():
    assert sorted(VARIANTS) == sorted(plain.VARIANTS)


@pytest.mark.parametrize("wiring", ["segments", "full"])
@pytest.mark.parametrize("variant", plain.VARIANTS)
def test_each_step_follows_the_equations(variant, wiring, rng):
    """Each step starts from the controller's own state, since chaos amplifies rounding."""
    most_gas = 0
    cases = itertools.product((IMAGE, VECTOR), ("paired", "direct"), (4, 14, 16, 17, 35))
    for env, motors, nodes in cases:
        encoding = GasNet(env, variant=variant, wiring=wiring, motors=motors, nodes=nodes)
        genome = encoding.sample(rng)
        if rng.random() < 0.5:
            genome[:, :2] //= 3  # crowded, for more links and more gas
        if variant == "power":
            genome[::2, 19:21] //= 4  # small powers, or few outputs would be high enough to emit
        policy = encoding.build(genome)
        net = plain.decode(genome, variant, wiring, 4 if motors == "paired" else 2)
        np.testing.assert_allclose(policy.parameters["weights"], net.weights, atol=1e-6)
        np.testing.assert_allclose(policy.parameters["spread"], net.spread, atol=2e-6)
        before, courses = np.zeros(nodes), np.zeros(nodes)
        for _ in range(14):
            observation = observe(env, rng)
            action, after = policy.act(observation), policy.outputs.astype(float)
            low, high = (plain.outputs(net, before, courses, observation, s) for s in (-1e-5, 1e-5))
            assert (low - 1e-5 <= after).all() and (after <= high + 1e-5).all()
            assert abs(policy.emission - plain.time_courses(net, after, courses)).max() < 1e-6
            assert action.tolist() == list(plain.action(after, 2, motors))
            before, courses = after, policy.emission.astype(float)
            gas = plain.concentrations(net, courses)
            assert abs(policy.concentrations - gas).max() < 1e-5
            most_gas = max(most_gas, gas.max())
    assert most_gas == 0 if variant == "nchem" else most_gas > 1


def test_wiring_is_exact_on_edges_and_rims(rng):
    """Nodes on a coarse grid coincide, share axes, and lie exactly a radius apart."""
    encoding, links = GasNet(IMAGE, nodes=24), 0
    for _ in range(60):
        genome = encoding.sample(rng)
        genome[:, :2] = 40 + rng.choice([0, 3, 4, 5, 8], (24, 2))
        genome[:, [2, 5]] = rng.choice([0, 1, 6, 8, 10, 11, 99], (24, 2))
        genome[:, [3, 4, 6, 7]] = rng.choice([0, 1, 24, 25, 26, 49, 50, 51, 75, 99], (24, 4))
        expected = plain.decode(genome, "gnet", "segments", 4).weights
        assert (encoding.build(genome).parameters["weights"] == expected).all()
        links += np.count_nonzero(expected)
    assert links > 3000


def test_wiring_is_exact_for_the_nodes_nearest_to_each_edge():
    offsets = np.array([(x, y) for x in range(-49, 50) for y in range(-49, 50)])
    offsets = offsets[(offsets**2).sum(axis=1) < 49.5**2]
    bearings = np.arctan2(offsets[:, 1], offsets[:, 0]) / plain.angle(1)
    encoding = GasNet(IMAGE)
    for edge in range(100):
        nearest = offsets[np.argsort(abs((bearings - edge + 50) % 100 - 50))[:60]]
        for extent, orientation in itertools.product((1, 50, 70), (edge, None)):
            segment = [99, extent, (edge - extent) % 100 if orientation is None else edge]
            genome = np.zeros((61, 19), int)
            genome[0, :5], genome[1:, :2] = [50, 50, *segment], 50 + nearest
            expected = [plain.in_segment(dx, dy, *segment) for dx, dy in nearest.tolist()]
            assert encoding.build(genome).parameters["weights"][1:, 0].tolist() == expected


def test_every_pair_of_pixel_genes():
    encoding = GasNet(IMAGE)
    genome = np.full((104, 19), 99)
    genome[4:, 10] = range(100)
    for radius in range(100):
        genome[:, 9] = radius
        expected = [40 * r + c for r, c in (plain.pixel(genes, 40) for genes in genome[4:])]
        assert encoding.build(genome).parameters["sensor"].tolist() == [-1] * 4 + expected
