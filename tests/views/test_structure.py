import itertools

import gymnasium as gym
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from animatgym.controllers import GasNet
from animatgym.controllers.gasnet import VARIANTS
from animatgym.controllers.gasnet.structure import Structure, structure, wiring

ENV = gym.make("animatgym/DelayedResponse-v0")


def by_hand(nodes, electrical=(), clouds=(), variant="gnet", **parameters):
    """Links are (source, target), and node 0 is the motor."""
    weights, spread = np.zeros((2, nodes, nodes))
    for matrix, links in ((weights, electrical), (spread, clouds)):
        for source, target in links:
            matrix[target, source] = 1
    return GasNet.from_parameters(
        ENV, variant=variant, motors="direct", weights=weights, spread=spread, **parameters
    )


def live(policy):
    return np.flatnonzero(wiring(policy).live).tolist()


def test_the_counts_of_a_network_worked_out_on_paper():
    policy = by_hand(
        7,
        electrical=[(1, 0), (2, 1), (1, 1), (4, 5)],
        clouds=[(1, 0), (3, 1), (3, 2), (5, 6)],  # but 5 never emits
        emits=[0, 1, 0, 1, 0, 0, 0],
        sensor=[-1, -1, 0, -1, 1, -1, -1],
    )
    assert structure(policy) == Structure(7, 4, 2, 2, 1, 3, 3, 1, 1 / 5, 3, 4)
    assert structure(policy, live=True) == Structure(4, 4, 1, 2, 1, 2, 3, 1, 1 / 4, 1, 2)


def test_a_network_with_no_links_has_no_overlap():
    counts = structure(by_hand(3))
    assert (counts.overlap, counts.components, counts.live_nodes) == (0, 3, 1)


def test_a_node_that_waits_for_gas_emits_only_if_that_gas_can_come():
    links = [(0, 0)], [(1, 0), (2, 1)]
    assert live(by_hand(3, *links, emits=[0, 2, 1], gas=1)) == [0, 1, 2]
    assert live(by_hand(3, *links, emits=[0, 3, 1], gas=1)) == [0]
    assert live(by_hand(3, *links, emits=[0, 3, 1], gas=[1, 1, 2])) == [0, 1, 2]


def test_a_gain_of_zero_shuts_out_inputs_unless_gas_can_change_it():
    assert live(by_hand(3, [(1, 0)], gain=0)) == [0]
    assert live(by_hand(3, [(1, 0)], [(2, 0)], gain=0, emits=[0, 0, 1])) == [0, 1, 2]
    assert live(by_hand(3, [(1, 0)], [(2, 0)], "AddMod", gain=0, emits=[0, 0, 1])) == [0, 2]


def test_gas_that_a_node_cannot_feel_is_no_link():
    assert structure(by_hand(2, [(0, 0)], [(1, 0)], emits=[0, 1], gain=4)).gas_links == 0


@pytest.mark.parametrize("variant", VARIANTS)
def test_nodes_that_are_not_live_change_no_action(variant):
    rng, encoding = np.random.default_rng(0), GasNet(ENV, variant=variant, motors="direct")
    observations, cut = rng.random((40, 3), np.float32), 0
    for _ in range(12):
        policy = encoding.build(encoding.sample(rng))
        p, kept = policy.parameters, wiring(policy).live
        # A dead node's output becomes a constant, and its gas goes; its links stay.
        other = p | {
            "gain": np.where(kept | (variant == "power"), p["gain"], 0),
            "bias": np.where(kept, p["bias"], -p["bias"]),
            "emits": np.where(kept, p["emits"], 0),
        }
        twins = [GasNet.from_parameters(ENV, **x) for x in (p, other)]
        first, second = ([twin.act(row) for row in observations] for twin in twins)
        np.testing.assert_array_equal(first, second)
        cut += (~kept).sum()
    assert cut


def test_components_and_overlap_agree_with_scipy_and_with_sets():
    rng, encoding = np.random.default_rng(1), GasNet(ENV, nodes=8)
    for _ in range(30):
        policy = encoding.build(encoding.sample(rng))
        links, counts = wiring(policy), structure(policy)
        assert counts.components == connected_components(links.electrical | links.gas, False)[0]
        assert counts.electrical_components == connected_components(links.electrical, False)[0]
        pairs = list(itertools.permutations(range(8), 2))
        a, b = ({pair for pair in pairs if matrix[pair]} for matrix in links[:2])
        assert counts.overlap == (len(a & b) / len(a | b) if a | b else 0)


def test_only_a_gasnet_has_this_structure():
    with pytest.raises(ValueError, match="give a GasNet"):
        structure(GasNet(ENV))
