"""The paper's genetic algorithm: asynchronous, on a 10 x 10 torus (Husbands et al., 4.2).

`_algorithm` is the whole of it. It is compiled if the env, the encoding and the fitness are all
kernels, and otherwise the same function runs as Python.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from animatgym.controllers.base import Encoding, Genome
from animatgym.controllers.kernels import KernelEncoding, NetKernels
from animatgym.envs.dynamics import Dynamics
from animatgym.evolve.evaluation import fitness as fitness_of
from animatgym.evolve.evaluation import run_trials
from animatgym.evolve.fitness import as_ends, mean_return, taking_ends
from animatgym.evolve.method import Generation
from animatgym.evolve.search import Search
from animatgym.evolve.start import Starters, filled
from animatgym.evolve.tasks import Task
from animatgym.fused import Pair, Stage, Work, trials
from animatgym.lanes import Kernel, kernel
from animatgym.lanes.compiler import is_kernel
from animatgym.lanes.random import random_below, random_bits, stream
from animatgym.meter import spend
from animatgym.overrides import overrides

SIDE = 10
CELLS = SIDE * SIDE
CHAMPION = CELLS  # one more slot, for the best genome so far
CAP = 10_000  # generations
TIE = 1e-6  # scores closer than this count as equal

_POOLS = np.array(
    [
        [(row + i) % SIDE * SIDE + (column + j) % SIDE for i in (-1, 0, 1) for j in (-1, 0, 1)]
        for row in range(SIDE)
        for column in range(SIDE)
    ]
)
_WHEEL = np.repeat(np.arange(9), np.arange(1, 10))  # rank r, from 0 for the worst, has weight r + 1


@kernel
def choose(fitness: np.ndarray, state: np.ndarray, pool: int, best_likeliest: bool) -> int:
    """A cell of the pool, by rank-based roulette. Equals share their ranks fairly."""
    rank = _WHEEL[random_below(state, len(_WHEEL))]
    rank = rank if best_likeliest else 8 - rank
    for cell in _POOLS[pool]:
        below = equal = 0
        for other in _POOLS[pool]:
            below += fitness[other] < fitness[cell]
            equal += fitness[other] == fitness[cell]
        if below <= rank < below + equal:
            skip = random_below(state, equal)
            for other in _POOLS[pool]:
                skip -= fitness[other] == fitness[cell]
                if skip < 0:
                    return other
    raise ValueError("a fitness is NaN: check the env's rewards and the task's fitness")


def _algorithm(breed: Kernel, measure: Kernel, copy: Kernel) -> Callable[..., tuple[float, int]]:
    def generation(
        world: object, fitness: np.ndarray, state: np.ndarray, seed: int, stride: int, first: bool
    ) -> tuple[float, int]:
        """100 reproduction events. Returns the best child's fitness, and how many were perfect."""
        best, perfect = -np.inf, 0
        for event in range(CELLS):
            cell = event
            if not first:
                pool = random_below(state, CELLS)
                parent = choose(fitness, state, pool, True)
                cell = choose(fitness, state, pool, False)
                breed(world, state, parent, cell)
            fitness[cell], solves = measure(world, cell, seed + event * stride)
            best, perfect = max(best, fitness[cell]), perfect + solves
            # Perfect scores differ only by rounding, and a later one is usually more robust.
            if fitness[cell] >= fitness[CHAMPION] - TIE:
                fitness[CHAMPION] = max(fitness[cell], fitness[CHAMPION])
                copy(world, cell, CHAMPION)
        return best, perfect

    return generation


@kernel
def _solves(threshold: float, returns: np.ndarray, successes: np.ndarray) -> bool:
    if np.isnan(threshold):
        return bool(mean_return(successes, 0) == 1)
    return mean_return(returns, 0) >= threshold


class _Slots(NamedTuple):
    """The world of the compiled algorithm. The last row of `genes` is for a child being made."""

    stage: Stage
    work: Work  # of one genome, whose offsets are into all the `genes`
    genes: np.ndarray
    lengths: np.ndarray
    threshold: float
    ends: np.ndarray  # the work's measures, as records
    spent: np.ndarray  # the env steps of this generation, as one element


@kernel
def _copy_slot(world: _Slots, source: int, target: int) -> None:
    world.lengths[target] = world.lengths[source]
    for g in range(world.lengths[source]):
        world.genes[target, g] = world.genes[source, g]


@functools.cache
def _compiled_generation(dynamics: Dynamics, brain: NetKernels, fitness: Kernel) -> Kernel:
    play, mutate = trials(dynamics, brain, one_block=True), brain.mutate

    @kernel
    def breed(world: _Slots, state: np.ndarray, parent: int, cell: int) -> None:
        genes = world.genes[parent][: world.lengths[parent]]
        world.lengths[-1] = mutate(world.stage.controller[0], state, genes, world.genes[-1], 1.0)
        _copy_slot(world, len(world.lengths) - 1, cell)

    @kernel
    def measure(world: _Slots, cell: int, seed: int) -> tuple[float, bool]:
        work = world.work
        for trial in range(len(work.seeds)):
            work.seeds[trial] = seed + trial
        work.offsets[0] = cell * world.genes.shape[1]
        work.offsets[1] = work.offsets[0] + world.lengths[cell]
        work.jobs.claimed[0] = 0
        play(world.stage, work)
        for steps in work.steps:
            world.spent[0] += steps
        solves = _solves(world.threshold, work.returns, work.successes)
        return fitness(work.returns, work.nodes[0], world.ends), solves

    return kernel(_algorithm(breed, measure, _copy_slot))


class _Compiled:
    def __init__(self, task: Task, pair: Pair, threshold: float, genomes: Sequence[Genome]) -> None:
        self.encoding, n = pair.encoding, task.trials
        genes, offsets = self.encoding.pack(genomes)
        lengths = np.append(np.diff(offsets), 0)
        room = self.encoding.room(int(lengths.max()))
        slots: np.ndarray = np.zeros((len(lengths), room), self.encoding.dtype)
        for slot, genome in zip(slots, np.split(genes, offsets[1:-1]), strict=False):
            slot[: len(genome)] = genome
        seeds = np.zeros(n, np.uint64)
        work = pair.work(slots.ravel(), np.zeros(2, int), seeds, pair.starts(seeds), task.measures)
        measures = work.rules.measures
        ends = as_ends(measures, task.measures) if task.measures else measures
        fitness = taking_ends(task.fitness, bool(task.measures))
        spent = np.zeros(1, int)
        self.world = _Slots(pair.stage(room), work, slots, lengths, threshold, ends, spent)
        self._kernel = _compiled_generation(pair.env.dynamics, self.encoding.brain, fitness)

    def generation(self, *arguments: object) -> tuple[float, int]:
        world = self.world
        world.spent[0] = 0
        best, perfect = self._kernel(*arguments)
        spend(CELLS * len(world.work.seeds), world.spent[0])
        return best, perfect

    def genome(self, cell: int) -> Genome:
        length = int(self.world.lengths[cell])
        return self.world.genes[cell, :length].reshape(self.encoding.shape(length)).copy()


class _Interpreted:
    def __init__(
        self, task: Task, encoding: Encoding, threshold: float, genomes: Sequence[Genome]
    ) -> None:
        def breed(world: list[Genome], state: np.ndarray, parent: int, cell: int) -> None:
            world[cell] = encoding.mutate(world[parent], np.random.default_rng(random_bits(state)))

        def measure(world: list[Genome], cell: int, seed: int) -> tuple[float, bool]:
            result = run_trials(
                task, encoding, [world[cell]], range(seed, seed + task.trials), workers=1
            )
            return fitness_of(task, result)[0], _solves(
                threshold, result.returns[0], result.successes[0]
            )

        def copy(world: list[Genome], source: int, target: int) -> None:
            world[target] = world[source]

        self.world = list(genomes)
        self.genome = self.world.__getitem__
        self.generation = _algorithm(breed, measure, copy)


class GridGA(Search):
    """Each child runs fresh trials once, and keeps that score. It runs on one core.

    In a generation in which some child solves all its trials, the fittest goes to the verdict.
    `best` is the genome that passed it, and until then the one with the highest score so far.

    Args:
        task, encoding, seed: as for `Search`.
        workers: for the verdict alone.
        start: up to 100 genomes or policies. Their mutants fill the rest of the grid.
        population: exactly 100 genomes to start from, row by row.
    """

    name = "grid"
    default_generations = CAP
    kept = CELLS + 3

    def __init__(
        self,
        task: Task | str,
        encoding: Encoding,
        *,
        seed: int = 0,
        workers: int | None = 1,
        start: Starters | None = None,
        population: Sequence[Genome] | None = None,
    ) -> None:
        super().__init__(task, encoding, seed, workers, start)
        rng = np.random.default_rng(self.seed)
        self._stream = stream(rng)
        self._first_seed = self.task.fresh_seed(rng)
        if self.start and population is not None:
            raise ValueError("give start or population, not both")
        if self.start:
            population = filled(self.start, CELLS, encoding, rng)
        elif population is None:
            population = [encoding.sample(rng) for _ in range(CELLS)]
        elif len(population) != CELLS:
            raise ValueError(f"the grid takes {CELLS} genomes, not {len(population)}")
        self._fitness = np.full(CELLS + 1, -np.finfo(float).max)
        self._generations = self._streak = 0
        self._solved = False
        self._place([*population, population[0]])

    def _place(self, genomes: list[Genome]) -> None:
        task, pair = self.task, self.task.source.fused(self.encoding)
        threshold = np.nan if task.threshold is None else float(task.threshold)
        self._runner: _Compiled | _Interpreted
        if (
            pair
            and len(pair.settings) <= 1
            and is_kernel(task.fitness)
            and not overrides(pair.encoding, KernelEncoding, "mutate")
        ):
            self._runner = _Compiled(task, pair, threshold, genomes)
        else:
            self._runner = _Interpreted(task, self.encoding, threshold, genomes)

    def _genomes(self) -> list[Genome]:
        return [self._runner.genome(cell) for cell in range(CELLS + 1)]

    @property
    def population(self) -> list[Genome]:
        """A copy of the list of the 100 genomes, row by row."""
        return self._genomes()[:CELLS]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_runner": self._genomes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The arrays may be mapped from a file that must not be written.
        vars(self).update(
            state, _fitness=np.array(state["_fitness"]), _stream=np.array(state["_stream"])
        )
        self._place(state["_runner"])

    def __next__(self) -> Generation:
        runner, number, stride = self._runner, self._generations, self.task.stride
        seed = self._first_seed + number * CELLS * stride
        before = self._fitness.copy()
        best, perfect = runner.generation(
            runner.world, self._fitness, self._stream, seed, stride, number == 0
        )
        if not np.isfinite(self._fitness).all():
            raise ValueError(
                "a fitness is NaN or infinite: check the env's rewards and the task's fitness"
            )
        self._generations += 1
        self._streak = self._streak + 1 if perfect else 0
        self._decide(best, before)
        return Generation(
            generation=number,
            evaluations=self._generations * CELLS + self.judge.evaluations,
            best_fitness=float(best),
            mean_fitness=float(self._fitness[:CELLS].sum()) / CELLS,
            best=self.best,
            solved=self._solved,
            details={"perfect_children": int(perfect)},
        )

    def _decide(self, best: float, before: np.ndarray) -> None:
        """Set `best` and `_solved`, given the best child's score and the last generation's."""
        if self._solved:
            return
        self.best = candidate = self._runner.genome(CHAMPION)
        if self._streak:
            if best < self._fitness[CHAMPION] - TIE:  # the champion is old, and was lucky
                new = np.where(self._fitness != before, self._fitness, -np.inf)
                candidate = self._runner.genome(int(new[:CELLS].argmax()))
            if self.judge.solves(candidate):
                self.best, self._solved = candidate, True

    def own_state(self) -> dict[str, Any]:
        return {
            "genomes": list(map(self.pack, self._genomes())),
            "fitness": self._fitness.tolist(),
            "stream": str(self._stream[0]),
            "first_seed": self._first_seed,
            "generations": self._generations,
            "streak": self._streak,
            "solved": self.pack(self.best) if self._solved else None,
        }

    def restore_own(self, state: dict[str, Any]) -> None:
        if not len(state["genomes"]) == len(state["fitness"]) == CELLS + 1:
            raise ValueError("this is not the state of a grid GA")
        self._place(list(map(self.unpack, state["genomes"])))
        self._fitness[:] = state["fitness"]
        self._stream[0] = int(state["stream"])
        self._first_seed = int(state.get("first_seed", self._first_seed))
        self._generations, self._streak = int(state["generations"]), int(state["streak"])
        solver = self.unpack(state.get("solved"))
        self._solved = solver is not None
        self.best = solver if self._solved else self._runner.genome(CHAMPION)
        if "experiment" not in state and self._generations:
            self._check_scores()

    def _check_scores(self) -> None:
        """Format version 1 does not describe its experiment. But the last child is still on the
        grid, so some genome must repeat its score on that child's trials."""
        first = self._first_seed + (self._generations * CELLS - 1) * self.task.stride
        seeds, stored = self.task.seeds_from(first, 1), self._fitness[:CELLS]

        def scores() -> np.ndarray:
            trials = run_trials(
                self.task, self.encoding, self.population, seeds, workers=self.workers
            )
            return fitness_of(self.task, trials)

        if not np.isclose(now := scores(), stored).any() and (now == scores()).all():
            raise ValueError("the saved run's scores no longer hold in this task: start a new run")


class PaperGridGA(GridGA):
    """The grid GA with the paper's own rule for success, to repeat the paper's studies.

    Here `solved` says only that, in each of `task.streak` generations in a row, some child solved
    all its trials. Luck alone can satisfy that rule.

    Args:
        task, encoding, seed, workers, start, population: as for `GridGA`.
    """

    name = "paper-grid"

    def _decide(self, best: float, before: np.ndarray) -> None:
        self.best = self._runner.genome(CHAMPION)
        self._solved = self._streak >= self.task.streak
