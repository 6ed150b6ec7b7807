"""Other people's optimisers as a Search, with the verdict in place of their own word on success."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from animatgym.controllers.base import Encoding, Genome
from animatgym.evolve import description
from animatgym.evolve.method import Generation, Method
from animatgym.evolve.search import Search
from animatgym.evolve.start import Starters, own_copy
from animatgym.evolve.tasks import Task
from animatgym.meter import metered


class Yielded(Method):
    """An iterator that gives its best genome after each generation. It runs its trials through
    `evaluate`, which counts them. Its checkpoint is its length: `restore` runs it again."""

    def __init__(self, genomes: Iterator[Genome], task: Task, encoding: Encoding) -> None:
        self._genomes = genomes
        self._task = task
        self._encoding = encoding
        self._generations = 0
        self._trials = 0
        self._idle = False
        self._scores = [0.0, 0.0]

    def __next__(self) -> Generation:
        with metered() as meter:
            genome = next(self._genomes)
        if not meter.trials and self._idle:  # one may be a first guess, or a last word
            raise ValueError(
                "the method gave two genomes in a row with no trial that could be counted: call "
                "ag.evaluate in its own thread, or report episodes with animatgym.evolve.spend"
            )
        self._idle = not meter.trials
        try:
            best = own_copy(genome, self._encoding)
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(f"a method must yield its best genome: {error}") from None
        self._generations += 1
        self._trials += meter.trials
        if seen := meter.fitnesses or meter.returns:
            self._scores = [max(seen), float(np.mean(seen))]
        return Generation(
            generation=self._generations - 1,
            evaluations=math.ceil(self._trials / self._task.trials),
            best_fitness=self._scores[0],
            mean_fitness=self._scores[1],
            best=best,
            solved=False,
            details={},
        )

    def state(self) -> dict[str, Any]:
        return {"generations": self._generations, "trials": self._trials, "scores": self._scores}

    def restore(self, state: dict[str, Any]) -> None:
        while self._generations < state["generations"] and next(self, None):
            pass
        if self.state() != state:
            raise ValueError(
                "the method does not repeat the saved run: it has been edited, or has randomness "
                "that its seed does not fix. Start a new run"
            )


class Judged(Search):
    """Any other Method. Each new `best` of its goes to the verdict.

    Args:
        method: the one that does the work.
        named: its name and options, for the description.
    """

    def __init__(
        self,
        method: Method,
        named: Mapping[str, object],
        task: Task | str,
        encoding: Encoding,
        seed: int,
        workers: int | None,
        start: Starters | None,
    ) -> None:
        super().__init__(task, encoding, seed, workers, start)
        self._start_was_read = True  # it was given to the method itself
        self._method = method
        self._named = description.as_data(named)
        self._solved = False

    def describe(self) -> description.Description:
        return super().describe() | {"method_options": self._named}

    def __next__(self) -> Generation:
        record = next(self._method)
        if not self._solved:
            new = self.pack(record.best) != self.pack(self.best)
            self.best = record.best
            self._solved = (
                (new or record.solved) and self.task.has_success and self.judge.solves(self.best)
            )
        evaluations = record.evaluations + self.judge.evaluations
        return record._replace(evaluations=evaluations, best=self.best, solved=bool(self._solved))

    def own_state(self) -> dict[str, Any]:
        return {
            "method": self._method.state(),
            "best": self.pack(self.best),
            "solved": self._solved,
        }

    def restore_own(self, state: dict[str, Any]) -> None:
        self._method.restore(state["method"])
        self.best = self.unpack(state["best"])
        self._solved = state["solved"]
