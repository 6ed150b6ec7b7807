"""The default method: truncation selection with racing, replayed failures and restarts."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from animatgym import checks
from animatgym.controllers.base import Encoding, Genome, Trials
from animatgym.evolve import workers as pools
from animatgym.evolve.evaluation import fitness, run_trials
from animatgym.evolve.method import Generation, Method
from animatgym.evolve.tasks import VALIDATION, Task, get_task
from animatgym.fused import fuse
from animatgym.rollout import check_fit

STRENGTHS = 0.1, 2.0  # of mutation, drawn log-uniformly
PATIENCE = 50  # generations without progress before a restart
NEARLY = 0.75  # the success rate from which a lineage is polished: more trials, replay, patience
REPLAY = 64  # failed trials that are remembered


@dataclasses.dataclass
class _Lineage:
    """What a restart forgets, apart from the parents."""

    level: float | None = None  # the parents' merit on fresh trials, smoothed
    start: float = 0.0  # its first value
    mark: float = 0.0  # and its value at the last clear gain
    stalled: int = 0  # generations since then
    success: float = 0.0  # the parents' success rate on fresh trials, smoothed
    failed: list[int] = dataclasses.field(default_factory=list)  # seeds, newest first


class Racing(Method):
    """In each generation, children and parents all meet the same trials; the best third of them
    go on to more trials; and the best of those are the next parents. A genome's merit is its mean
    fitness plus its success rate.

    `best` is the genome that has done best on the validation trials. The run is `solved` when
    that one succeeds in a share `goal` of them or, if the task has a threshold, when its mean
    return is two standard errors above that.

    Args:
        population: children in a generation. By default 192, or 48 if trials run as Python.
        validation: the number of validation trials. By default 4,096, or 128 likewise.
    """

    def __init__(
        self,
        task: Task | str,
        encoding: Encoding,
        *,
        seed: int = 0,
        workers: int | None = None,
        population: int | None = None,
        validation: int | None = None,
        goal: float = 0.99,
    ) -> None:
        self.task, self.encoding, self.workers = get_task(task), encoding, pools.count(workers)
        check_fit(self.task.example, encoding)
        self._fast = fuse(self.task.example, encoding) is not None
        if population is None:
            population = 192 if self._fast else 48
        if validation is None:
            validation = 4096 if self._fast else 128
        self.population = checks.whole("population", population, 12, 10**6)
        self.validation = checks.whole("validation", validation, 1, 10**6)
        self.goal = checks.real("goal", goal, 0, 1)
        self._rng = np.random.default_rng(checks.whole("seed", seed, 0, 2**64 - 1))
        self._parents: list[Genome] = []
        self._lineage = _Lineage()
        self._best: Genome = None
        self._validated = {"merit": -np.inf, "success": 0.0, "solved": False}
        self._counts = {"generations": 0, "evaluations": 0, "restarts": 0}

    def _seeds(self, evaluations: int, first: int | None = None) -> np.ndarray:
        """The trial seeds of so many evaluations: fresh ones, or those from `first` on."""
        stride, trials = self.task.stride, self.task.trials
        if first is None:
            first = int(self._rng.integers(VALIDATION // 2 // stride)) * stride
        seeds = np.arange(first, first + evaluations * stride, dtype=np.uint64)
        return seeds.reshape(evaluations, stride)[:, :trials].ravel()

    def _meet(self, genomes: list[Genome], seeds: np.ndarray) -> tuple[np.ndarray, Trials]:
        """Each genome's mean fitness over the evaluations that the seeds make up, and the trials."""
        result = run_trials(self.task, self.encoding, genomes, seeds, workers=self.workers)
        each = len(seeds) // self.task.trials
        self._counts["evaluations"] += len(genomes) * each
        returns, nodes = result.returns.reshape(-1, self.task.trials), result.nodes.repeat(each)
        values = fitness(self.task, Trials(returns, result.successes, nodes))
        return values.reshape(-1, each).mean(axis=1), result

    def _children(self) -> list[Genome]:
        rng, n = self._rng, self.population
        if not self._parents:  # random genomes are mostly useless, so look at many
            return [self.encoding.sample(rng) for _ in range(n * (8 if self._fast else 2))]
        ranks = (rng.random(n) ** 2 * len(self._parents)).astype(int)
        strengths = np.exp(rng.uniform(*np.log(STRENGTHS), n))
        return self.encoding.offspring(
            [self._parents[rank] for rank in ranks.tolist()], rng, strengths
        )

    def __next__(self) -> Generation:
        lineage, keep = self._lineage, self.population // 12
        # Children come first and so win ties, which lets a lineage drift across a plateau.
        field = self._children() + self._parents
        seeds = self._seeds(1)
        replayed = self._rng.permutation(lineage.failed)[: len(seeds) // 2]
        seeds[: len(replayed)] = replayed
        values, heat = self._meet(field, seeds)
        merit = values + heat.successes.mean(axis=1)

        if self.task.deterministic:
            order = _best_first(merit)[:keep]
            fresh, succeeded = merit[order], heat.successes[order]
        else:
            finalists = _best_first(merit)[: 4 * keep]
            more = 7 if lineage.success > NEARLY else 2
            seeds = self._seeds(more)
            fresh, final = self._meet([field[i] for i in finalists], seeds)
            fresh += final.successes.mean(axis=1)
            top = _best_first(merit[finalists] + more * fresh)[:keep]
            order, fresh, succeeded = finalists[top], fresh[top], final.successes[top]
            if lineage.success > NEARLY:
                failed = seeds[~succeeded[:4].all(axis=0)].tolist()
                lineage.failed = (failed + lineage.failed)[:REPLAY]

        self._parents = [field[i] for i in order]
        self._validate(self._parents[0], float(fresh[0]))
        self._restart_if_stalled(float(fresh.mean()), float(succeeded.mean()))
        self._counts["generations"] += 1
        return Generation(
            generation=self._counts["generations"] - 1,
            evaluations=self._counts["evaluations"],
            best_fitness=float(values.max()),
            mean_fitness=float(values.mean()),
            best=self._best,
            solved=bool(self._validated["solved"]),
            details={
                "validation_success": self._validated["success"],
                "restarts": self._counts["restarts"],
            },
        )

    def _validate(self, genome: Genome, merit: float) -> None:
        """Ever more validation trials, for as long as the genome looks like the best so far."""
        evaluations = 1 if self.task.deterministic else -(-self.validation // self.task.trials)
        for share in (8, 1):
            if merit <= self._validated["merit"]:
                return
            values, result = self._meet([genome], self._seeds(-(-evaluations // share), VALIDATION))
            success = float(result.successes.mean())
            merit, solved = float(values[0]) + success, success >= self.goal
        if self.task.threshold is not None:
            returns = result.returns[0]
            success = float(np.mean(returns >= self.task.threshold))
            solved = returns.mean() - 2 * returns.std() / len(returns) ** 0.5 >= self.task.threshold
        if (solved, merit) > (self._validated["solved"], self._validated["merit"]):
            self._best, self._validated = (
                genome,
                {"merit": merit, "success": success, "solved": bool(solved)},
            )

    def _restart_if_stalled(self, merit: float, success: float) -> None:
        lineage = self._lineage
        if lineage.level is None:
            lineage.level = lineage.start = lineage.mark = merit
        lineage.level += 0.2 * (merit - lineage.level)
        lineage.success += 0.2 * (success - lineage.success)
        polishing = lineage.success > NEARLY
        lineage.stalled += 1
        if lineage.level > lineage.mark + (0.005 if polishing else 0.04) * (
            lineage.mark - lineage.start
        ):
            lineage.mark, lineage.stalled = lineage.level, 0
        if lineage.stalled > PATIENCE * (4 if polishing else 1):
            self._parents, self._lineage = [], _Lineage()
            self._counts["restarts"] += 1

    def state(self) -> dict[str, Any]:
        return {
            "rng": self._rng.bit_generator.state,
            "parents": [self.encoding.to_data(genome) for genome in self._parents],
            "lineage": dataclasses.asdict(self._lineage),
            "best": None if self._best is None else self.encoding.to_data(self._best),
            "validated": None if self._best is None else dict(self._validated),
            "counts": dict(self._counts),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state = state["rng"]
        self._parents = [self.encoding.from_data(data) for data in state["parents"]]
        self._lineage, self._counts = _Lineage(**state["lineage"]), dict(state["counts"])
        if state["best"] is not None:
            self._best, self._validated = (
                self.encoding.from_data(state["best"]),
                dict(state["validated"]),
            )


def _best_first(merit: np.ndarray) -> np.ndarray:
    return np.argsort(-merit, kind="stable")
