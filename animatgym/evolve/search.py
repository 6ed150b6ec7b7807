"""What the built-in methods share: an experiment, a judge, and checkpoints that are checked."""

from __future__ import annotations

import functools
from abc import abstractmethod
from typing import Any, ClassVar

from animatgym import checks
from animatgym.controllers.base import Encoding, Genome
from animatgym.controllers.store import pack_genome, unpack_genome
from animatgym.episodes import check_fit
from animatgym.evolve import behaviour, description
from animatgym.evolve import workers as pools
from animatgym.evolve.evaluation import run_trials
from animatgym.evolve.method import Method
from animatgym.evolve.named import get_task
from animatgym.evolve.tasks import Task
from animatgym.evolve.verdict import Judge
from animatgym.fixed import Fixed


class Search(Fixed, Method):
    """A Method for one task and one encoding. A subclass asks `judge` whether it has solved the
    task, keeps the genome that it would hand over in `_best`, and gives its own part of a
    checkpoint through `_state` and `_restore`."""

    fixed: ClassVar[tuple[str, ...]] = ("task", "encoding", "seed", "judge")
    remedy = "make a new method"

    def __init__(
        self, task: Task | str, encoding: Encoding, seed: int, workers: int | None
    ) -> None:
        self.task, self.encoding = get_task(task), encoding
        check_fit(self.task.source.spaces, encoding)
        self.seed = checks.whole("seed", seed, 0, 2**64 - 1)
        self.judge = Judge(self.task, encoding, workers)
        self.workers = workers
        self._best: Genome = None

    @property
    def workers(self) -> int:
        return pools.count(self.judge.workers)

    @workers.setter
    def workers(self, workers: int | None) -> None:
        self.judge.workers = pools.count(workers)

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that make this method again, with every default written out."""
        return {}

    @property
    @abstractmethod
    def kept(self) -> int:
        """How many genomes a checkpoint holds."""

    def describe(self) -> description.Description:
        """The encoding and the method. With the task, these are the experiment."""
        options = {"name": type(self).__name__, **self.options}
        return description.of_encoding(self.encoding) | {"method_options": options}

    def _measure(self) -> description.Description:
        code = description.of_own_code(self.encoding)
        return {"task": description.of_task(self.task), "controller_behaviour": code}

    @functools.cached_property
    def _measured(self) -> description.Description:
        return self._measure()

    def _witness(self, genome: Genome) -> behaviour.Behaviour:
        """A good genome reaches parts of the env that random actions never do."""
        seeds = self.task.seeds_from(self.task.validation_seed, 1)
        return behaviour.twice(
            lambda: run_trials(self.task, self.encoding, [genome], seeds, workers=1).returns[0]
        )

    def state(self) -> dict[str, Any]:
        experiment = self._measured | self.describe()
        state = self._state() | {"experiment": experiment, "judged": self.judge.evaluations}
        seeded = behaviour.UNREPEATABLE not in (
            experiment["controller_behaviour"],
            experiment["task"].get("behaviour"),
        )
        if self._best is not None and seeded:
            state["witness"] = [self._pack(self._best), self._witness(self._best)]
        return state

    def restore(self, state: dict[str, Any]) -> None:
        changed = None
        if "experiment" in state:  # which format version 1 lacks
            changed = description.difference(state["experiment"], self._measure() | self.describe())
        if not changed and "witness" in state:
            genome, before = state["witness"]
            now = self._witness(self._unpack(genome))
            if behaviour.UNREPEATABLE not in (before, now) and not behaviour.close(before, now):
                changed = "its best genome now gets other returns"
        if changed:
            raise ValueError(f"the saved run is of another experiment ({changed}): start a new run")
        self.judge.evaluations = int(state.get("judged", 0))
        self._restore(state)

    @abstractmethod
    def _state(self) -> dict[str, Any]: ...

    @abstractmethod
    def _restore(self, state: dict[str, Any]) -> None: ...

    def _pack(self, genome: Genome) -> Any:
        return None if genome is None else pack_genome(self.encoding, genome)

    def _unpack(self, data: Any) -> Genome:
        return None if data is None else unpack_genome(self.encoding, data)
