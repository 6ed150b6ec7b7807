"""The one loop that runs a method until the task is solved or the budget is spent."""

from __future__ import annotations

from collections.abc import Iterator

from animatgym.evolve.method import Generation, Method


class Spending:
    """Iterates over the generations that are within the budget. The first always counts."""

    def __init__(
        self, method: Method, evaluations: int | None = None, generations: int | None = None
    ) -> None:
        self.method, self.evaluations, self.generations = method, evaluations, generations
        #: The run's result so far.
        self.last: Generation | None = None
        #: A generation that the budget did not cover. A larger budget goes on from it.
        self.beyond: Generation | None = None
        #: Whether the method had no more generations to give.
        self.ended = False

    def share(self, generation: int, evaluations: int) -> float:
        """How much of the budget is used up after this generation."""
        used = (evaluations, self.evaluations), (generation + 1, self.generations)
        return max(count / limit for count, limit in used if limit)

    @property
    def spent(self) -> float:
        return self.share(*self.last[:2]) if self.last else 0.0

    def __iter__(self) -> Iterator[Generation]:
        while self.spent < 1 and not (self.last and self.last.solved):
            record = self.beyond or next(self.method, None)
            self.beyond = None
            if record is None and self.last is None:
                raise ValueError("the method ended before its first generation")
            if record is None:  # someone's optimiser has stopped by a rule of its own
                self.ended = True
                return
            if self.last and self.share(*record[:2]) > 1:
                self.beyond = record
                return
            if self.share(*record[:2]) > 1:  # it must count, but not as a success within the budget
                record = record._replace(solved=False)
            self.last = record
            yield record

    def finish(self) -> Generation:
        """The result, with no look at the generations on the way."""
        for _ in self:
            pass
        assert self.last
        return self.last
