"""The lineages of `Racing`, and which of them gets the next generation.

Most lineages settle a little short of the goal, and those that reach it are mostly the ones that
improved quickly. So a slow one is set aside for a new one, and taken up again if none does better.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from animatgym.controllers.base import Genome

NEARLY = 0.75  # the success rate from which a lineage is judged by its failures, not by its merit
PATIENCE = 70  # generations without a clear gain, after which one below that is dropped
KEPT = 6  # the most lineages at once
#: A lineage keeps pace while its failure rate is under PACE / (its age ** DECAY).
PACE = 0.085
DECAY = 0.7
#: PACE has doubled after so many lineages, so that a task with a lower ceiling still gets polish.
LENIENCE = 20


@dataclasses.dataclass
class Lineage:
    """Some parents, and how their line has done. Both rates are smoothed, on fresh trials."""

    parents: list[Genome]
    merit: float | None = None
    success: float = 0.0
    first_merit: float = 0.0
    marked_merit: float = 0.0  # at the last clear gain
    stalled: int = 0  # generations since then
    polish: int = 0  # the evaluations that it has had since it was first NEARLY successful
    failed: list[int] = dataclasses.field(default_factory=list)  # seeds, newest first

    def take_in(self, merit: float, success: float) -> None:
        """The means of a generation's parents."""
        if self.merit is None:
            self.merit = self.first_merit = self.marked_merit = merit
        self.merit += 0.2 * (merit - self.merit)
        self.success += 0.2 * (success - self.success)
        self.stalled += 1
        if self.merit - self.first_merit > 1.04 * (self.marked_merit - self.first_merit):
            self.marked_merit = self.merit
            self.stalled = 0


@dataclasses.dataclass
class Lineages:
    """The first of `alive` is the one to run. The others have been set aside."""

    guess: int  # of the evaluations that it takes to get a NEARLY successful lineage
    alive: list[Lineage] = dataclasses.field(default_factory=list)
    started: int = 0
    found: int = 0  # how many have become NEARLY successful
    finding: int = 0  # the evaluations that all have had before that

    def next(self, start: Sequence[Genome]) -> Lineage:
        """The lineage to run now, which may be a new one with these parents."""
        if not self.alive or self.alive[0].polish:
            self.alive.sort(key=self._lag)
            if not self.alive or self._lag(self.alive[0]) > PACE * (1 + self.found / LENIENCE):
                best = sorted(self.alive, key=lambda lineage: -lineage.success)[: KEPT - 1]
                self.alive = [Lineage(list(start)), *best]
                self.started += 1
        return self.alive[0]

    def _lag(self, lineage: Lineage) -> float:
        """Its age is in units of what a new lineage costs, so no constant depends on the task."""
        cost = (self.guess + self.finding) / (1 + self.found)
        return float((1 - lineage.success) * (lineage.polish / cost) ** DECAY)

    def charge(self, evaluations: int) -> None:
        """The lineage that `next` gave has had a generation of so many evaluations."""
        lineage = self.alive[0]
        if lineage.polish or lineage.success > NEARLY:
            self.found += not lineage.polish
            lineage.polish += evaluations
        else:
            self.finding += evaluations
            if lineage.stalled > PATIENCE:
                del self.alive[0]
