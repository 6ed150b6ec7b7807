import itertools
import json
import random
import subprocess
import sys

import gymnasium as gym
import neat
import numpy as np
import pytest

import animatgym as ag
from animatgym.controllers.bib import BIB, CPPN, Brain
from animatgym.controllers.bib.genetics import neat_config, own_randomness
from animatgym.evolve.named import TASKS
from animatgym.evolve.neat import NEAT
from animatgym.evolve.tasks import Task
from animatgym.suite.feed import best_blind, feed_run

FEED = "animatgym/FeedGrid-v0"
BRIEF = {"interval": 10, "max_rate": 1000, "impulse": 0.5}
#: Many changes of structure and of species, so that a resumed run needs all of its state.
LIVELY = {
    "population": 16,
    "add_node": 0.5,
    "add_link": 0.8,
    "species_distance": 1.6,
    "stagnation": 2,
}


def small(seed=1):
    return NEAT("feed", BIB(gym.make(FEED), **BRIEF), seed=seed, **LIVELY)


def records(run, count):
    return [record._replace(best=record.best.to_data()) for record in itertools.islice(run, count)]


def test_five_generations_a_new_process_and_five_more_equal_ten():
    script = f"""if True:
        import itertools, json, sys
        import gymnasium as gym
        from animatgym.controllers.bib import BIB
        from animatgym.evolve.neat import NEAT

        run = NEAT("feed", BIB(gym.make("{FEED}"), **{BRIEF}), seed=1, **{LIVELY})
        run.restore(json.load(sys.stdin))
        rest = [record._replace(best=record.best.to_data()) for record in itertools.islice(run, 5)]
        json.dump([rest, run.state()], sys.stdout)
    """
    whole, halted = small(), small()
    ten, five = records(whole, 10), records(halted, 5)
    assert five == ten[:5]
    saved = json.dumps(halted.state(), allow_nan=False)
    rest = subprocess.check_output([sys.executable, "-c", script], input=saved, text=True)
    assert rest == json.dumps([ten[5:], whole.state()])
    assert len({record.details["species"] for record in ten}) > 1
    assert len({record.best_fitness for record in ten}) == 10


def test_a_run_neither_reads_nor_disturbs_global_randomness():
    def run(global_seed, seed):
        random.seed(global_seed)
        np.random.seed(global_seed)
        before = random.getstate(), np.random.get_state()
        result = records(small(seed), 2)
        np.testing.assert_equal((random.getstate(), np.random.get_state()), before)
        return result

    assert run(1, seed=5) == run(2, seed=5) != run(1, seed=6)


@pytest.mark.parametrize(
    ("owner", "name"), [(Brain, "advance"), (neat.DefaultSpeciesSet, "speciate")]
)
def test_after_ctrl_c_nothing_is_recorded_and_the_run_can_go_on(owner, name, monkeypatch):
    def ctrl_c(*arguments):
        raise KeyboardInterrupt

    run = small()
    first = records(run, 1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, name, ctrl_c)
        next(run)
    assert first + records(run, 2) == records(small(), 3)


def test_the_defaults_are_the_papers_and_only_the_four_best_of_a_species_breed():
    config = neat_config()
    genes = config.genome_config
    assert (genes.node_add_prob, genes.conn_add_prob, genes.weight_mutate_rate) == (0.1, 0.2, 0.2)
    assert genes.single_structural_mutation is False
    with own_randomness(0):
        population = neat.Population(config)
        species = [sorted(one.members) for one in population.species.species.values()]
        population.run(lambda genomes, _: [setattr(g, "fitness", key) for key, g in genomes], 1)
    assert len(population.population) == 100
    parents = {key for pair in population.reproduction.ancestors.values() for key in pair}
    assert parents <= {key for members in species for key in members[-4:]}
    assert max(species, key=len)[-4] in parents and len(max(species, key=len)) > 20


def test_constant_fitness_is_survived_and_nan_is_refused():
    constant = [-2.0]
    task = ag.Task(FEED, env_options={"steps": 1}, trials=1, fitness=lambda *_: constant[0])
    run = NEAT(task, BIB(task.example, resolution=1, interval=1), **LIVELY)
    assert [record.best_fitness for record in records(run, 10)] == [-2] * 10
    assert len(run.genomes) == 16
    constant[0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        next(run)


def test_fitness_is_the_mean_harvest_less_a_hundredth_of_the_neurons():
    encoding = BIB(gym.make(FEED), **BRIEF)
    empty, full = ag.evaluate("feed", encoding, [CPPN(), CPPN([("bias", "neuron", 1)])], seed=0)
    assert 0 < empty < 1
    assert empty - full == pytest.approx(1.25)


def test_bad_options_are_refused():
    encoding = BIB(gym.make(FEED))
    for options in ({"population": 1}, {"add_node": 2}, {"add_nodes": 0.1}, {"seed": -1}):
        with pytest.raises(ValueError, match=next(iter(options))):
            NEAT("feed", encoding, **options)
    with pytest.raises(ValueError, match="only BIB"):
        NEAT("feed", None)
    with pytest.raises(ValueError, match="population is 16 in one and 100"):
        NEAT(small().task, small().encoding).restore(small().state())


def test_the_best_blind_script_is_within_a_hundredth_of_the_bound():
    harvest, bound = best_blind(TASKS["feed"].unseen_seeds(200))
    assert 0.99 * bound < harvest <= bound + 1e-6
    assert harvest > 2.8  # a circle gives about 2.5


def test_the_blind_path_is_on_the_fields_of_the_tasks_reset_options():
    barren = ag.Task(FEED, reset_options={"field": np.zeros((10, 10))})
    assert best_blind(range(2), 5, barren) == (0, 0)


def test_a_short_run_gives_json_whose_genome_has_the_harvest_reported():
    result = json.loads(json.dumps(feed_run(0, generations=1), allow_nan=False))
    encoding = BIB(gym.make(FEED))
    policy = encoding.build(encoding.from_data(result["genome"]))
    assert ag.score("feed", policy, 200).mean_return == result["harvest"]
    assert result["history"]["neurons"] == [policy.nodes]
    assert result["history"]["axon_width"] == [policy.anatomy.axon_width]
    assert result["mirrored_harvest"] != result["harvest"]


def test_it_evolves_in_an_env_that_is_not_made_of_kernels():
    task = Task("CartPole-v1", trials=1, env_options={"max_episode_steps": 3})
    assert next(NEAT(task, task.encoding("bib"), population=10)).best_fitness == 3
