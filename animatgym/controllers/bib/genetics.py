"""neat-python, set up for CPPNs: its configuration from Python options, and its randomness."""

from __future__ import annotations

import collections
import configparser
import contextlib
import functools
import itertools
import random
import re
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import neat

from animatgym.checks import exactly, real, whole
from animatgym.controllers.bib.cppn import CPPN, INPUTS, NEAT_NAMES, OUTPUTS

_LOCK = threading.RLock()


class BestOfSpecies(neat.DefaultReproduction):
    """Section 5.1: only the best few of each species are parents."""

    @classmethod
    def parse_config(cls, param_dict: dict[str, str]) -> Any:
        parents = int(param_dict.pop("parents"))
        config = super().parse_config(param_dict | {"survival_threshold": "1"})
        config.parents = parents
        config._params.append(neat.config.ConfigParameter("parents", int))  # so that it is saved
        return config

    def reproduce(self, config: Any, species: Any, pop_size: int, generation: int) -> Any:
        # neat-python takes a share of each species. It multiplies that by the species' size, once
        # the sizes and mean fitnesses of whole species have set their numbers of offspring.
        own = self.reproduction_config
        with patch.object(own, "survival_threshold", _Best(own.parents)):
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
    return _parsed(sections, BestOfSpecies)


def _parsed(sections: Mapping[str, Mapping[str, Any]], reproduction: type) -> Any:
    parser = configparser.ConfigParser()
    parser.read_dict(sections)
    kinds = neat.DefaultGenome, reproduction, neat.DefaultSpeciesSet, neat.DefaultStagnation
    with tempfile.TemporaryDirectory() as folder:  # neat-python reads only from a file
        path = Path(folder, "neat.ini")
        with path.open("w") as file:
            parser.write(file)
        return neat.Config(*kinds, path)


def _parts(config: Any) -> dict[str, Any]:
    """What holds the settings of each section."""
    return {
        "NEAT": config,
        "DefaultGenome": config.genome_config,
        "DefaultSpeciesSet": config.species_set_config,
        "DefaultStagnation": config.stagnation_config,
        "DefaultReproduction": config.reproduction_config,
    }


@functools.cache
def parameters() -> dict[str, tuple[str, Any]]:
    """The section and the `ConfigParameter` of each setting."""
    return {
        parameter.name: (section, parameter)
        for section, part in _parts(neat_config()).items()
        for parameter in (part._Config__params if section == "NEAT" else part._params)
    }


def configured(config: Mapping[str, Any] | None = None, **options: Any) -> Any:
    """`neat_config(**options)`, with the checked settings in `config` in place of its own."""
    base = neat_config(**options)
    if not config:
        return base
    parts = _parts(base)
    values = {key: getattr(parts[section], key) for key, (section, _) in parameters().items()}
    values["initial_connection"] += f" {base.genome_config.connection_fraction}"
    values |= config
    reproduction = neat.DefaultReproduction if "survival_threshold" in config else BestOfSpecies
    del values["seed"]
    if reproduction is not BestOfSpecies:
        del values["parents"]
    sections: dict[str, dict[str, Any]] = {section: {} for section in parts}
    for key, value in values.items():
        section, parameter = parameters()[key]
        sections[section][key] = parameter.format(value)
    sections[reproduction.__name__] = sections.pop("DefaultReproduction")
    for name in ("bias", "response", "weight"):
        if values[f"{name}_min_value"] > values[f"{name}_max_value"]:
            raise ValueError(f"the config's {name}_min_value is above its {name}_max_value")
    for name in ("activation", "aggregation"):
        choices = ["random", "none", *values[f"{name}_options"]]
        exactly(f"{name}_default", values[f"{name}_default"], choices)
    return _parsed(sections, reproduction)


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
    config = _genome_config()
    hidden = {name: key for key, name in enumerate(_hidden(cppn), len(OUTPUTS))}
    with own_randomness(seed):
        genome = _to_neat(0, cppn, hidden, config)
        genome.mutate(config)
    return CPPN.from_neat(genome)


def descendants(cppns: Sequence[CPPN], config: Any) -> dict[int, Any]:
    """A population, by key: the `cppns`, and then mutants of each in turn.

    Links between the same two nodes get the same innovation number.
    """
    genes = config.genome_config
    hidden = _node_keys(cppns)
    last = max((key for keys in hidden for key in keys.values()), default=len(OUTPUTS) - 1)
    genes.node_indexer = itertools.count(last + 1)
    population = {}
    for i in range(config.pop_size):
        parent = i % len(cppns)
        population[i + 1] = genome = _to_neat(i + 1, cppns[parent], hidden[parent], genes)
        if i >= len(cppns):
            genome.mutate(genes)
    return population


def _hidden(cppn: CPPN) -> list[str]:
    return [name for name in cppn.nodes if name not in OUTPUTS]


def _node_keys(cppns: Sequence[CPPN]) -> list[dict[str, int]]:
    """The key of each hidden node of each CPPN.

    Separate runs give one name to unrelated nodes, so two are the same gene only if their links
    are alike too. The first to be called gene20 keeps the key 20.
    """
    numbers = {
        name: int(name[4:])
        for cppn in cppns
        for name in cppn.nodes
        if re.fullmatch(r"gene[1-9]\d{1,8}", name) and int(name[4:]) >= len(OUTPUTS)
    }
    unused = itertools.count(max(numbers.values(), default=len(OUTPUTS) - 1) + 1)
    genes: dict[tuple[str, frozenset[tuple[str, str]]], int] = {}
    found = []
    for cppn in cppns:
        links = collections.defaultdict(set)
        for source, target, _ in cppn.links:
            links[source].add((source, target))
            links[target].add((source, target))
        keys = {}
        for name in _hidden(cppn):
            gene = name, frozenset(links[name])
            if gene not in genes:
                genes[gene] = numbers.pop(name) if name in numbers else next(unused)
            keys[name] = genes[gene]
        found.append(keys)
    return found


def _to_neat(key: int, cppn: CPPN, hidden: Mapping[str, int], config: Any) -> Any:
    genome = neat.DefaultGenome(key)
    keys = {name: key for key, name in NEAT_NAMES.items()} | dict(hidden)
    for name, node in cppn.nodes.items():
        genome.nodes[keys[name]] = gene = genome.create_node(config, keys[name])
        vars(gene).update(node._asdict())
    for source, target, weight in cppn.links:
        genome.add_connection(config, keys[source], keys[target], weight, True)
    return genome


def _genome_config() -> Any:
    config = neat_config().genome_config
    config.innovation_tracker = neat.InnovationTracker()
    return config
