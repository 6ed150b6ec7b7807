"""The default method: truncation selection with racing, replayed failures and restarts."""

from __future__ import annotations

import copy
import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from animatgym import checks
from animatgym.controllers.base import Encoding, Genome, Trials
from animatgym.envs.base import KernelEnv
from animatgym.evolve.evaluation import fitness, run_trials, successes
from animatgym.evolve.method import Generation
from animatgym.evolve.search import Search
from animatgym.evolve.start import Starters
from animatgym.evolve.tasks import Task

WEAKEST, STRONGEST = 0.3, 5.0  # mutation strengths, drawn log-uniformly
NEARLY = 0.75  # the success rate from which a lineage gets more trials, and its failed ones again
MEMORY = 2**27  # bytes of genomes, beyond which the default population shrinks
REPLAY = 64  # failed trials that are remembered
PATIENCE, LATE_PATIENCE = 40, 120  # generations without a clear gain before a restart


@dataclasses.dataclass
class _Lineage:
    """What a restart forgets, apart from the parents. Both rates are smoothed, on fresh trials."""

    merit: float | None = None
    success: float = 0.0
    first_merit: float = 0.0
    marked_merit: float = 0.0  # at the last clear gain
    marked_success: float = 0.0
    stalled: int = 0  # generations since then
    failed: list[int] = dataclasses.field(default_factory=list)  # seeds, newest first

    def goes_on(self, merit: float, success: float) -> bool:
        """Take in a generation's parents; False once it is better to start afresh."""
        if self.merit is None:
            self.merit = self.first_merit = self.marked_merit = merit
        self.merit += 0.2 * (merit - self.merit)
        self.success += 0.15 * (success - self.success)
        nearly = self.success > NEARLY
        if nearly:  # merit keeps creeping up long after the failures have stopped falling
            gained = 1 - self.success < 0.75 * (1 - self.marked_success)
        else:
            gained = self.merit - self.first_merit > 1.04 * (self.marked_merit - self.first_merit)
        self.stalled += 1
        if gained:
            self.marked_merit, self.marked_success, self.stalled = self.merit, self.success, 0
        return self.stalled <= (LATE_PATIENCE if nearly else PATIENCE)


class _Round(NamedTuple):
    """How some genomes did on the same trials."""

    fitness: np.ndarray
    merit: np.ndarray  # the fitness, plus the success rate if the task says that they agree
    speed: np.ndarray  # likewise, the share of the time that successes had left
    succeeded: np.ndarray  # by trial
    trials: Trials


class Racing(Search):
    """In each generation, children and parents all run the same trials; the best sixth of them
    go on to more trials; and the best quarter of those are the next parents.

    `best` is the genome that has done best on the validation trials. Once it does well enough
    there, the verdict tests it on fresh ones.

    Args:
        task, encoding, seed, workers: as for `Search`.
        start: genomes or policies. They are the first parents, and those of every restart.
        population: children in a generation. By default 192, or 48 if trials are not fused.
        validation: the number of validation trials. By default 4,096, or 128 likewise.
        goal: the share of trials that must succeed, in a task with no threshold. By default 0.99.
    """

    name = "racing"
    fixed = (*Search.fixed, "validation")  # merits on other trials could not be compared

    def __init__(
        self,
        task: Task | str,
        encoding: Encoding,
        *,
        seed: int = 0,
        workers: int | None = None,
        start: Starters | None = None,
        population: int | None = None,
        validation: int | None = None,
        goal: float | None = None,
    ) -> None:
        super().__init__(task, encoding, seed, workers, start)
        self._fast = self.task.source.fused(encoding) is not None
        self._room = MEMORY // getattr(encoding.sample(np.random.default_rng(0)), "nbytes", 1)
        if population is None:
            population = min(192 if self._fast else 48, max(self._room, 12))
        if validation is None:
            validation = 4096 if self._fast else 128
        elif self.task.deterministic:
            raise ValueError("validation has no effect in a deterministic task: leave it out")
        self.population = population
        self.validation = checks.whole("validation", validation, 1, 10**6)
        if goal is not None:
            self.goal = goal
        self._rng = np.random.default_rng(self.seed)
        self._parents = list(self.start)
        self._lineage = _Lineage()
        self._validated = {"merit": -np.inf, "success": 0.0, "solved": False}
        self._counts = {"generations": 0, "evaluations": 0, "restarts": 0}

    @property
    def population(self) -> int:
        return self._population

    @population.setter
    def population(self, population: int) -> None:
        self._population = checks.whole("population", population, 12, 10**6)

    @property
    def goal(self) -> float:
        return self.judge.goal

    @goal.setter
    def goal(self, goal: float) -> None:
        self.judge.set_goal(goal)

    @property
    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"population": self.population}
        if not self.task.deterministic:
            options["validation"] = self.validation
            options |= {"goal": self.goal} if self.task.threshold is None else {}
        return options

    @property
    def kept(self) -> int:
        return max(self.population // 24, 3) + 2

    def _seeds(self, evaluations: int) -> np.ndarray:
        """Fresh trial seeds for so many evaluations."""
        return self.task.seeds_from(self.task.fresh_seed(self._rng), evaluations)

    def _run(self, genomes: list[Genome], seeds: np.ndarray) -> _Round:
        """Run the evaluations that the seeds make up."""
        task, core = self.task, self.task.example.unwrapped
        timed = "speed" in task.agrees and isinstance(core, KernelEnv) and not task.vector_env
        measures = ["step"] if timed else []
        trials = run_trials(
            task, self.encoding, genomes, seeds, workers=self.workers, measures=measures
        )
        each = len(seeds) // task.trials
        self._counts["evaluations"] += len(genomes) * each
        rows = Trials(
            trials.returns.reshape(-1, task.trials), trials.successes, trials.nodes.repeat(each)
        )
        if trials.ends is not None:
            rows = rows._replace(ends=trials.ends.reshape(-1, task.trials))
        values = fitness(task, rows).reshape(-1, each).mean(axis=1)
        succeeded = successes(task, trials)
        merit = values + succeeded.mean(axis=1) if "success" in task.agrees else values
        speed = np.zeros(len(genomes))
        if isinstance(core, KernelEnv) and trials.measures is not None:
            speed = (succeeded * (1 - trials.measures[..., 0] / core.steps)).mean(axis=1)
        return _Round(values, merit, speed, succeeded, trials)

    def _children(self) -> list[Genome]:
        rng, n = self._rng, self.population
        if not self._parents:  # random genomes are mostly useless, so look at many
            n = max(n, min(n * (4 if self._fast else 2), self._room))
            return [self.encoding.sample(rng) for _ in range(n)]
        ranks = (rng.random(n) ** 2 * len(self._parents)).astype(int)
        strengths = np.exp(rng.uniform(np.log(WEAKEST), np.log(STRONGEST), n))
        return self.encoding.offspring(
            [self._parents[rank] for rank in ranks.tolist()], rng, strengths
        )

    def __next__(self) -> Generation:
        lineage, keep = self._lineage, max(self.population // 24, 3)
        if self._counts["generations"] == 0:  # so that the result is never worse than the start
            for genome in self.start:
                self._validate(genome, np.inf)
        # Children come first and so win ties, which lets a lineage drift across a plateau.
        field = self._children() + self._parents
        seeds = self._seeds(1)
        replayed = self._rng.permutation(lineage.failed)[: len(seeds) // 2]
        seeds[: len(replayed)] = replayed
        first = final = self._run(field, seeds)
        rating = first.merit + first.speed

        if not self.task.deterministic:
            finalists = _best_first(rating)[: 4 * keep]
            field, more = [field[i] for i in finalists], 10 if lineage.success > NEARLY else 3
            seeds = self._seeds(more)
            final = self._run(field, seeds)
            rating = rating[finalists] + more * (final.merit + final.speed)
        top = _best_first(rating)[:keep]
        self._parents, succeeded = [field[i] for i in top], final.succeeded[top]
        if not self.task.success_agrees:  # then failures must not steer the search
            succeeded = np.zeros_like(succeeded)
        if lineage.success > NEARLY:
            failed = seeds[~succeeded[:4].all(axis=0)].tolist()
            lineage.failed = (failed + lineage.failed)[:REPLAY]

        self._validate(self._parents[0], float(final.merit[top[0]]), bool(succeeded[0].all()))
        if not lineage.goes_on(float(final.merit[top].mean()), float(succeeded.mean())):
            self._parents = list(self.start)
            self._lineage = _Lineage()
            self._counts["restarts"] += 1
        self._counts["generations"] += 1
        return Generation(
            generation=self._counts["generations"] - 1,
            evaluations=self._counts["evaluations"] + self.judge.evaluations,
            best_fitness=float(first.fitness.max()),
            mean_fitness=float(first.fitness.mean()),
            best=self.best,
            solved=bool(self._validated["solved"]),
            details={
                "validation_success": self._validated["success"],
                "restarts": self._counts["restarts"],
            },
        )

    def _validate(self, genome: Genome, merit: float, passing: bool = False) -> None:
        """Ever more validation trials, for as long as the genome looks like the best so far.

        If the best passed them by luck and failed the verdict, it may be too good to beat. Then a
        genome also goes on if it is as good, or if it is `passing` by what it has done so far.
        """
        task, before = self.task, self._validated
        lucky = before.get("rejected")
        evaluations = 1 if task.deterministic else -(-self.validation // task.trials)
        for count in sorted({-(-evaluations // 8), evaluations}):
            if merit <= before["merit"] and not (lucky and (passing or merit == before["merit"])):
                return
            result = self._run([genome], task.seeds_from(task.validation_seed, count))
            merit = float(result.merit[0])
            passing = task.success_agrees and self.judge.passes(result.trials)
        better = merit > before["merit"] or bool(lucky and merit == before["merit"])
        candidate = (better or task.success_agrees) and self.judge.passes(result.trials)
        solved = candidate and self.judge.solves(genome, passed=result.succeeded.size)
        if task.success_agrees and solved != before["solved"]:
            better = solved
        if better:
            self.best = genome
            self._validated = {
                "merit": merit,
                "success": float(result.succeeded.mean()),
                "solved": solved,
                "rejected": candidate and not solved and not task.deterministic,
            }

    def own_state(self) -> dict[str, Any]:
        return {
            "rng": self._rng.bit_generator.state,
            "parents": list(map(self.pack, self._parents)),
            "lineage": dataclasses.asdict(self._lineage),
            "best": self.pack(self.best),
            "validated": None if self.best is None else dict(self._validated),
            "counts": dict(self._counts),
        }

    def restore_own(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state = state["rng"]
        self._parents = list(map(self.unpack, state["parents"]))
        self._lineage = _Lineage(**copy.deepcopy(state["lineage"]))
        self.best = self.unpack(state["best"])
        self._validated = {"merit": -np.inf, "success": 0.0, "solved": False}
        if "experiment" in state:
            self._validated.update(state["validated"] or {})
        elif self.best is not None:  # format version 1 cannot show that its figures still hold
            self._validate(self.best, np.inf)
            if not math.isclose(self._validated["merit"], state["validated"]["merit"]):
                self._lineage = _Lineage()
        self._counts = dict(state["counts"])


def _best_first(merit: np.ndarray) -> np.ndarray:
    return np.argsort(-merit, kind="stable")
