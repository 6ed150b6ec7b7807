"""NEAT by neat-python, with the settings of Pyka et al. 2012, section 5.1."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from animatgym.controllers.bib import BIB, CPPN
from animatgym.controllers.bib.cppn import as_cppn
from animatgym.evolve.evaluation import fitness as fitness_of
from animatgym.evolve.evaluation import run_trials
from animatgym.evolve.method import Generation
from animatgym.evolve.search import Search
from animatgym.evolve.start import Starters, check_room
from animatgym.evolve.tasks import Task
from animatgym.files import StrPath

if TYPE_CHECKING:
    from neat import Config


class NEAT(Search):
    """Evolves the CPPNs of a `BIB`. All genomes of a generation run the same fresh trials.

    A generation's `best` is its fittest genome, which goes to the verdict if it has solved all its
    trials; once one has passed, `best` stays that one. The details are the fittest genome's
    `neurons` and `axon_width` (the mean half-angle in degrees), their means over the population,
    and the number of `species`.

    Args:
        task, seed, workers: as for `Search`.
        encoding: a `BIB`.
        population: the number of genomes in a generation. By default the config's, or 100.
        config: neat-python's settings: the path of a whole config file, a `neat.Config`, or a dict
            of those that differ from ours.
        start: genomes or policies for the first population, whose others are their mutants.
        options: those of `animatgym.controllers.bib.genetics.neat_config`.
    """

    name = "neat"
    default_generations = 50
    encoding: BIB

    def __init__(
        self,
        task: Task | str,
        encoding: BIB,
        *,
        seed: int = 0,
        workers: int | None = None,
        population: int | None = None,
        config: StrPath | Mapping[str, Any] | Config | None = None,
        start: Starters | None = None,
        **options: float,
    ) -> None:
        from animatgym.controllers.bib import settings  # which loads neat-python

        if not isinstance(encoding, BIB):
            raise ValueError(f"NEAT evolves only BIB: choose another method for {encoding!r}")
        super().__init__(task, encoding, seed, workers, start)
        given = options if population is None else {"population": population, **options}
        self._options = settings.options(config, given)
        self._solved = False
        self._begin()

    def _begin(self) -> None:
        import neat

        from animatgym.controllers.bib import genetics

        config = genetics.configured(**self._options)
        check_room(self.start, config.pop_size)
        self._own_randomness, self._draws = genetics.own_randomness, self.seed
        with self._own_randomness(f"{self.seed} start"):
            self._neat = run = neat.Population(config)
            if self.start:
                cppns = [as_cppn(genome) for genome in self.start]
                run.population = genetics.descendants(cppns, config)
                run.species = config.species_set_type(config.species_set_config, run.reporters)
                run.species.speciate(config, run.population, 0)

    @property
    def options(self) -> dict[str, Any]:
        return copy.deepcopy(self._options)

    @property
    def kept(self) -> int:
        return int(self._options["population"])

    def _refuses(self, name: str, value: object) -> bool:
        fixed = ("config", *vars(self).get("_options", ()))
        return name in fixed or super()._refuses(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_neat": self.own_state()}  # its counters cannot be pickled

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._begin()
        self.restore_own(state["_neat"])

    @property
    def genomes(self) -> list[CPPN]:
        """The population that the next generation will score."""
        return [CPPN.from_neat(genome) for genome in self._neat.population.values()]

    def __next__(self) -> Generation:
        number, species = self._neat.generation, len(self._neat.species.species)
        cppns = self.genomes
        choices = min(2**48, self.task.validation_seed // self.task.stride)
        seeds = self.task.seeds(int(np.random.default_rng([self._draws, number]).integers(choices)))
        trials = run_trials(self.task, self.encoding, cppns, seeds, workers=self.workers)
        fitness = fitness_of(self.task, trials)  # which refuses NaN

        anatomies = [self.encoding.grow(cppn) for cppn in cppns]
        best = int(fitness.argmax())
        details = {
            "neurons": len(anatomies[best]),
            "axon_width": anatomies[best].axon_width,
            "mean_neurons": float(np.mean([len(anatomy) for anatomy in anatomies])),
            "mean_axon_width": float(np.mean([anatomy.axon_width for anatomy in anatomies])),
            "species": species,
        }
        if not self._solved:
            self.best = cppns[best]
            promising = self.judge.promising(trials.returns[best], trials.successes[best])
            self._solved = promising and self.judge.solves(self.best)
        self._breed(fitness)
        evaluations = (number + 1) * len(cppns) + self.judge.evaluations
        scores = float(fitness[best]), float(fitness.mean())
        return Generation(number, evaluations, *scores, self.best, self._solved, details)

    def _breed(self, fitness: np.ndarray) -> None:
        import neat

        def assign(genomes: list[tuple[int, Any]], config: Any) -> None:
            for (_, genome), value in zip(genomes, fitness.tolist(), strict=True):
                genome.fitness = value

        before = self.own_state()
        try:
            with self._own_randomness(f"{self._draws} {self._neat.generation}"):
                self._neat.run(assign, 1)
        except BaseException as error:  # after Ctrl-C the run can still be saved or continued
            self.restore_own(before)
            if isinstance(error, neat.CompleteExtinctionException):
                raise ValueError(
                    "every species has stagnated: in the config, raise species_elitism or set "
                    "reset_on_extinction"
                ) from None
            if isinstance(error, RuntimeError) and "min_species_size" in str(error):
                raise ValueError(
                    f"the population cannot hold {len(before['species'])} species: raise it or "
                    "compatibility_threshold, or lower elitism and min_species_size"
                ) from None
            raise
        self._neat.reproduction.ancestors.clear()  # it would grow for ever

    def _counters(self) -> list[tuple[Any, str]]:
        """Where neat-python keeps the next key for a genome, a species and a node."""
        return [
            (self._neat.reproduction, "genome_indexer"),
            (self._neat.species, "indexer"),
            (self._neat.config.genome_config, "node_indexer"),
        ]

    def own_state(self) -> dict[str, Any]:
        keys = []
        for owner, name in self._counters():
            keys.append(key := getattr(owner, name) and next(getattr(owner, name)))
            setattr(owner, name, key and itertools.count(key))  # to look at a count is to use it
        return {
            "generation": self._neat.generation,
            "seed": self._draws,
            "best": self.pack(self.best),
            "solved": self._solved,
            "next_keys": keys,
            "innovations": self._neat.reproduction.innovation_tracker.global_counter,
            "genomes": [
                {
                    "key": key,
                    "nodes": [vars(gene).copy() for gene in genome.nodes.values()],
                    "links": [
                        vars(gene) | {"key": list(gene.key)} for gene in genome.connections.values()
                    ],
                }
                for key, genome in self._neat.population.items()
            ],
            "species": [
                {
                    "key": key,
                    "representative": species.representative.key,
                    "members": list(species.members),
                    "created": species.created,
                    "last_improved": species.last_improved,
                    "fitness_history": list(species.fitness_history),
                }
                for key, species in self._neat.species.species.items()
            ],
        }

    def restore_own(self, state: dict[str, Any]) -> None:
        from neat.species import Species

        config = self._neat.config
        genomes = {data["key"]: _genome(config, data) for data in state["genomes"]}
        if len(genomes) != config.pop_size:
            raise ValueError(f"the saved run has a population of {len(genomes)}: use the same")
        all_species = {}
        for data in state["species"]:
            species = all_species[data["key"]] = Species(data["key"], data["created"])
            species.last_improved = data["last_improved"]
            species.fitness_history = list(data["fitness_history"])
            members = {key: genomes[key] for key in data["members"]}
            species.update(genomes[data["representative"]], members)
        for (owner, name), key in zip(self._counters(), state["next_keys"], strict=True):
            setattr(owner, name, key and itertools.count(key))
        self._neat.reproduction.innovation_tracker.global_counter = state["innovations"]
        self._neat.population, self._neat.species.species = genomes, all_species
        self._neat.generation, self._draws = state["generation"], state.get("seed", self.seed)
        self.best, self._solved = self.unpack(state.get("best")), state.get("solved", False)


def _genome(config: Any, data: dict[str, Any]) -> Any:
    genome, kinds = config.genome_type(data["key"]), config.genome_config
    for node in data["nodes"]:
        genome.nodes[node["key"]] = gene = kinds.node_gene_type(node["key"])
        vars(gene).update(node)
    for link in data["links"]:
        key = tuple(link["key"])
        genome.connections[key] = gene = kinds.connection_gene_type(key, link["innovation"])
        gene.weight, gene.enabled = link["weight"], link["enabled"]
    return genome
