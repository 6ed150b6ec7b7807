import itertools
import json

import neat
import numpy as np
import pytest

from animatgym.controllers.bib import CPPN, OUTPUTS, Node
from animatgym.controllers.bib.cppn import ACTIVATIONS, AGGREGATIONS
from animatgym.controllers.bib.genetics import neat_config, own_randomness


def test_it_equals_neat_pythons_own_network_with_every_function():
    config = neat_config(add_node=0.6, add_link=0.9, initial_links=0.3)
    settings = config.genome_config
    assert set(ACTIVATIONS) == set(settings.activation_defs.functions)
    assert set(AGGREGATIONS) == set(settings.aggregation_defs.functions)
    vars(settings).update(
        activation_options=list(ACTIVATIONS),
        aggregation_options=list(AGGREGATIONS),
        aggregation_default="random",
        bias_init_stdev=0.5,
        response_init_stdev=0.5,
        enabled_mutate_rate=0.05,
        innovation_tracker=neat.InnovationTracker(),
    )
    points = np.vstack([np.zeros(3), np.random.default_rng(0).uniform(-1, 1, (15, 3))])
    with own_randomness(0):
        for mutations in range(60):
            genome = neat.DefaultGenome(0)
            genome.configure_new(settings)
            for _ in range(mutations // 2):
                genome.mutate(settings)
            network = neat.nn.FeedForwardNetwork.create(genome, config)
            expected = [
                network.activate([*p, float(np.linalg.norm(p)), 1]) for p in points.tolist()
            ]
            np.testing.assert_allclose(CPPN.from_neat(genome)(points), expected, 1e-9, 1e-12)


def test_patterns_are_clipped_and_a_finer_grid_holds_the_coarser(monkeypatch):
    links = [("x", "wave", 0.4), ("y", "wave", 0.1), ("wave", "neuron", 3), ("z", "motor", 1)]
    cppn = CPPN(links, {"wave": Node("sin")})
    coarse = cppn.patterns(5)
    monkeypatch.setattr("animatgym.controllers.bib.cppn.BLOCK", 1000)
    fine = cppn.patterns(13)
    x, y, z = np.meshgrid(*[np.linspace(-1, 1, 5)] * 3, indexing="ij")
    np.testing.assert_allclose(coarse["neuron"], np.clip(3 * np.sin(2 * x + y / 2), -1, 1))
    np.testing.assert_array_equal(coarse["motor"], z)
    for name in OUTPUTS:
        np.testing.assert_allclose(fine[name][::3, ::3, ::3], coarse[name], atol=1e-15)
    assert CPPN(**json.loads(json.dumps(cppn.to_data()))) == cppn != CPPN()


def test_an_overflow_gives_a_valid_pattern():
    names = ["x", *"abcdefg"]
    links = [(a, b, 1e9) for a, b in itertools.pairwise(names)]
    cppn = CPPN(
        [*links, ("g", "neuron", 1), ("f", "neuron", -1)], dict.fromkeys(names[1:], Node("cube"))
    )
    assert np.isnan(cppn([[1, 1, 1]])[0, 0])
    assert np.all(np.abs(cppn.patterns(3)["neuron"]) <= 1)


@pytest.mark.parametrize(
    ("links", "nodes", "message"),
    [
        ([("x", "nueron", 1)], {}, "nueron"),
        ([("neuron", "x", 1)], {}, "must lead from"),
        ([("x", "neuron", np.nan)], {}, "weight"),
        ([("x", "neuron", 1)] * 2, {}, "twice"),
        ([("a", "b", 1), ("b", "a", 1)], {"a": Node(), "b": Node()}, "cycle"),
        ([], {"a": Node("cosine")}, "unknown activation 'cosine'"),
        ([], {"x": Node()}, "rename 'x'"),
    ],
)
def test_a_bad_cppn_is_refused(links, nodes, message):
    with pytest.raises(ValueError, match=message):
        CPPN(links, nodes)
