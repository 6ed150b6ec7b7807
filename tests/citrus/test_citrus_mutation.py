"""The variable form's operators, one at a time."""

import collections

import numpy as np
import pytest

import animatgym as ag
from animatgym.controllers import CTRNN, CiTRuS, VariableCiTRuS

NOTHING = dict(mutation_width=0, node_rate=0, link_rate=0, rewire_rate=0)


def family(env, rng, count=300, strength=1.0, **options):
    encoding = VariableCiTRuS(env, **options)
    parent = encoding.sample(rng)
    children = encoding.offspring([parent] * count, rng, np.full(count, strength))
    return encoding.build(parent), [encoding.build(child) for child in children]


def actions(policy):
    policy.reset()
    return np.array([policy.act(x) for x in np.random.default_rng(1).uniform(-1, 1, (4, 16, 3))])


def test_steps_change_parameters_within_their_ranges_and_no_topology(spaces, rng):
    parent, children = family(spaces(3), rng, **NOTHING | {"mutation_width": 2})
    for child in children:
        assert [link[:4] for link in child.links] == [link[:4] for link in parent.links]
        assert (child.genome != parent.genome).any()
        assert max(abs(link.weight) for link in child.links) <= 16
        assert (abs(child.genome[:4, 1:]) <= [2, 0.25, 4, 1, 0.5, 4]).all()
    moved = np.any([child.genome != parent.genome for child in children], axis=0)
    assert moved.sum() == 4 * 6 + 16


def test_links_come_and_go_equally_often_and_start_faint(spaces, rng):
    parent, children = family(spaces(3), rng, 1000, **NOTHING | {"link_rate": 0.2})
    old = set(parent.links)
    added = [link for child in children for link in set(child.links) - old]
    lost = [link for child in children for link in old - set(child.links)]
    assert 160 < len(added) < 240 and 160 < len(lost) < 240 and set(lost) == old
    assert 0 < max(abs(link.weight) for link in added) <= 0.05 * 16
    assert {link.term for link in added} == {"I", "Ig"}
    assert len({link.second for link in added}) == 1 + 4 + 3


def test_rewiring_moves_one_end_of_one_link(spaces, rng):
    parent, children = family(spaces(3), rng, **NOTHING | {"rewire_rate": 1})
    changes = [np.argwhere(child.genome != parent.genome) for child in children]
    assert {len(change) for change in changes} == {0, 1}  # a draw may give the same again
    assert set(np.concatenate(changes)[:, 1]) == {0, 1, 2, 3}


def test_a_pixel_often_moves_to_a_neighbour(rng):
    env = ag.get_task("gantry").example
    parent = VariableCiTRuS.from_parameters(env, links=[("x39", "1", 0, "I", 1)]).genome
    encoding = VariableCiTRuS(env, **NOTHING | {"rewire_rate": 1})
    children = encoding.offspring([parent] * 1000, rng, np.ones(1000))
    sources = collections.Counter(encoding.build(child).links[0].first for child in children)
    corner = [f"x{40 * row + column}" for row in (0, 1, 2) for column in (37, 38, 39)]
    assert all(sources[pixel] for pixel in corner)


def test_removing_a_node_takes_its_links_and_leaves_the_others_joined(spaces, rng):
    parent, children = family(spaces(3, 2), rng, nodes=6, **NOTHING | {"node_rate": 0.5})

    def by_bias(policy):
        """The links, with each node named by its own c."""
        c = {f"z{i}": value for i, value in enumerate(policy.node_parameters["c"])}
        return [(c.get(a, a), c.get(b, b), c[f"z{i}"], *rest) for a, b, i, *rest in policy.links]

    gone = set()
    for child in [child for child in children if child.nodes == 5]:
        (lost,) = set(parent.node_parameters["c"]) - set(child.node_parameters["c"])
        assert by_bias(child) == [link for link in by_bias(parent) if lost not in link[:3]]
        gone.add(lost)
    assert gone == set(parent.node_parameters["c"][2:])  # never a motor


def test_an_added_node_is_wired_in_but_nearly_neutral(spaces, rng):
    distances = []
    for _ in range(20):
        parent, children = family(spaces(3), rng, 20, **NOTHING | {"node_rate": 0.5})
        for child in [child for child in children if child.nodes == 5]:
            heard, _, speaks = child.links[-3:]
            assert child.links[:-3] == parent.links and heard.target == 4 and speaks.first == "z4"
            distances.append(abs(actions(child) - actions(parent)).mean())
    assert np.mean(distances) < 0.02 and max(distances) > 0


@pytest.mark.parametrize("form", [CiTRuS, VariableCiTRuS, CTRNN])
def test_strength_scales_how_far_a_child_moves(form, spaces, rng):
    encoding = form(spaces(3))
    parents = [encoding.sample(rng) for _ in range(100)]
    before = np.array([actions(encoding.build(parent)) for parent in parents])
    moved = []
    for strength in (0, 0.1, 1, 4):
        children = encoding.offspring(parents, rng, np.full(100, strength))
        moved.append(abs([actions(encoding.build(child)) for child in children] - before).mean())
    assert moved[0] == 0 and 3 * moved[1] < moved[2] < moved[3] / 1.5


def test_a_long_lineage_stays_valid_and_within_its_limits(spaces, rng):
    rates = dict(node_rate=0.5, link_rate=0.5, rewire_rate=1)
    encoding = VariableCiTRuS(spaces(3, 2), nodes=2, links=0, max_nodes=5, max_links=9, **rates)
    genome, sizes = encoding.sample(rng), set()
    for _ in range(3000):
        genome.flags.writeable = False
        genome = encoding.mutate(genome, rng)  # which refuses a parent that is not valid
        nodes = (genome[:, 0] == 0).sum()
        sizes.add((nodes, len(genome) - nodes))
    assert np.min(list(sizes), axis=0).tolist() == [2, 0]
    assert np.max(list(sizes), axis=0).tolist() == [5, 9]


def test_a_weight_set_by_hand_beyond_the_range_does_not_jump_into_it(spaces, rng):
    policy = VariableCiTRuS.from_parameters(spaces(3), links=[("x0", "1", 0, "I", 500)])
    encoding = VariableCiTRuS(spaces(3), **NOTHING | {"mutation_width": 0.3, "mutation_rate": 1})
    assert 470 < encoding.build(encoding.mutate(policy.genome, rng)).links[0].weight < 500
