"""neat-python, set up for CPPNs: its configuration from Python options, and its randomness."""

from __future__ import annotations

import configparser
import contextlib
import random
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import neat

from animatgym.checks import real, whole
from animatgym.controllers.bib.cppn import CPPN, INPUTS, NEAT_NAMES, OUTPUTS

_LOCK = threading.RLock()


class BestOfSpecies(neat.DefaultReproduction):
    """Section 5.1: only the best few of each species are parents."""

    @classmethod
    def parse_config(cls, param_dict: dict[str, str]) -> Any:
        parents = int(param_dict.pop("parents"))
        config = super().parse_config(param_dict | {"survival_threshold": "1"})
        config.parents = parents
        return config

    def reproduce(self, config: Any, species: Any, pop_size: int, generation: int) -> Any:
        # neat-python takes a share of each species. It multiplies that by the species' size, once
        # the sizes and mean fitnesses of whole species have set their numbers of offspring.
        self.reproduction_config.survival_threshold = _Best(self.reproduction_config.parents)
        return super().reproduce(config, species, pop_size, generation)


class _Best:
    """A share that comes to the same number, whatever it is a share of."""

    def __init__(self, count: int) -> None:
        self.count = count

    def __mul__(self, size: int) -> int:
        return min(self.count, size)


def neat_config(
    *,
    population: int = 100,
    parents: int = 4,
    add_node: float = 0.1,
    add_link: float = 0.2,
    change_weight: float = 0.2,
    weight_step: float = 0.5,
    initial_links: float = 0.5,
    species_distance: float = 1.7,
    stagnation: int = 15,
) -> Any:
    """A `neat.Config` for BIB genomes. The first five defaults are those of section 5.1.

    Each weight changes with probability `change_weight`, by a Gaussian of width `weight_step`. A
    first genome has the share `initial_links` of all input-to-output links. Genomes further apart
    than `species_distance` are different species, and a species dies after `stagnation`
    generations without progress, unless it is one of the best two.
    """
    genome = {
        "num_inputs": len(INPUTS),
        "num_outputs": len(OUTPUTS),
        "num_hidden": 0,
        "feed_forward": True,
        "initial_connection": f"partial_direct {real('initial_links', initial_links, 0, 1)}",
        "single_structural_mutation": False,  # left out, it would be on
        "node_add_prob": real("add_node", add_node, 0, 1),
        "conn_add_prob": real("add_link", add_link, 0, 1),
        "node_delete_prob": 0,
        "conn_delete_prob": 0,
        "compatibility_disjoint_coefficient": 1,
        "compatibility_weight_coefficient": 0.5,
        "activation_default": "random",
        "activation_options": "identity tanh sin gauss abs",
        "activation_mutate_rate": 0.01,
        "aggregation_default": "sum",
        "aggregation_options": "sum",
        "aggregation_mutate_rate": 0,
        "enabled_default": True,
        "enabled_mutate_rate": 0.01,
        **_number("bias", 0),  # the bias is an input, as in Figure 1
        **_number("response", 1),
        **_number(
            "weight",
            0,
            spread=1,
            rate=real("change_weight", change_weight, 0, 1),
            step=real("weight_step", weight_step, 0, 100),
        ),
    }
    sections: dict[str, dict[str, Any]] = {
        "NEAT": {
            "pop_size": whole("population", population, 2, 10_000),
            "fitness_criterion": "max",
            "fitness_threshold": 0,
            "no_fitness_termination": True,
            "reset_on_extinction": False,
        },
        "DefaultGenome": genome,
        "DefaultSpeciesSet": {
            "compatibility_threshold": real("species_distance", species_distance, 0, 1e6)
        },
        "DefaultStagnation": {
            "species_fitness_func": "max",
            "max_stagnation": whole("stagnation", stagnation, 1, 10**9),
            "species_elitism": 2,  # so that a constant fitness cannot end in extinction
        },
        "BestOfSpecies": {
            "parents": whole("parents", parents, 2, 10_000),
            "elitism": 1,
            "min_species_size": 1,
        },
    }
    parser = configparser.ConfigParser()
    parser.read_dict(sections)
    kinds = neat.DefaultGenome, BestOfSpecies, neat.DefaultSpeciesSet, neat.DefaultStagnation
    with tempfile.TemporaryDirectory() as folder:  # neat-python reads only from a file
        path = Path(folder, "neat.ini")
        with path.open("w") as file:
            parser.write(file)
        return neat.Config(*kinds, path)


def _number(
    name: str, mean: float, *, spread: float = 0, rate: float = 0, step: float = 0
) -> dict[str, float]:
    first = {"init_mean": mean, "init_stdev": spread, "min_value": -8, "max_value": 8}
    later = {"mutate_rate": rate, "mutate_power": step, "replace_rate": 0}
    return {f"{name}_{key}": value for key, value in (first | later).items()}


@contextlib.contextmanager
def own_randomness(seed: int | str) -> Iterator[None]:
    """Meanwhile neat-python draws from a generator of its own, not from the `random` module.

    Swapping that module's state would not do: any other thread could draw from it.
    """
    generator = random.Random(seed)
    with _LOCK, contextlib.ExitStack() as stack:
        for module in (neat.attributes, neat.genes, neat.genome, neat.reproduction):
            for name, value in list(vars(module).items()):
                if value is random:
                    stack.enter_context(patch.object(module, name, generator))
                elif isinstance(getattr(value, "__self__", None), random.Random):
                    stack.enter_context(patch.object(module, name, getattr(generator, name)))
        yield


def sample(seed: int) -> CPPN:
    """A genome as in NEAT's first generation."""
    config, genome = _genome_config(), neat.DefaultGenome(0)
    with own_randomness(seed):
        genome.configure_new(config)
    return CPPN.from_neat(genome)


def mutate(cppn: CPPN, seed: int) -> CPPN:
    """`cppn` after NEAT's mutations."""
    config, genome = _genome_config(), neat.DefaultGenome(0)
    keys = {name: key for key, name in NEAT_NAMES.items()}
    with own_randomness(seed):
        for name, node in cppn.nodes.items():
            key = keys.setdefault(name, len(keys) - len(INPUTS))
            genome.nodes[key] = genome.create_node(config, key)
            vars(genome.nodes[key]).update(node._asdict())
        for source, target, weight in cppn.links:
            genome.add_connection(config, keys[source], keys[target], weight, True)
        genome.mutate(config)
    return CPPN.from_neat(genome)


def _genome_config() -> Any:
    config = neat_config().genome_config
    config.innovation_tracker = neat.InnovationTracker()
    return config
