"""What the speed scripts share: a row of results, and a fair way to time rivals."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Row(NamedTuple):
    """One measurement beside its peer or baseline."""

    what: str
    value: float
    unit: str  # a unit that ends in "/s" is better when higher; any other, when lower
    peer: str = ""
    peer_value: float | None = None
    target: float | None = None  # the least ratio to the peer, or without a peer a bound on value

    @property
    def ratio(self) -> float | None:
        """How many times better than the peer."""
        if self.peer_value is None:
            return None
        ratio = self.value / self.peer_value
        return ratio if self.unit.endswith("/s") else 1 / ratio

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        if self.ratio is not None:
            return self.ratio >= self.target
        return self.value >= self.target if self.unit.endswith("/s") else self.value <= self.target


def seconds(*jobs: Callable[[], object], rounds: int = 5) -> list[float]:
    """The best time of each job. They take turns, after a warm-up, so noise hits all alike."""
    best = [float("inf")] * len(jobs)
    for job in jobs:
        job()
    for _ in range(rounds):
        for i, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            best[i] = min(best[i], time.perf_counter() - start)
    return best


def table(rows: Iterable[Row]) -> str:
    """The rows as Markdown."""

    def number(x: float) -> str:
        return f"{float(f'{x:.3g}'):,.10g}"

    lines = ["| what | measured | beside | ratio | target |", "|---|---|---|---|---|"]
    for row in rows:
        peer = ratio = target = ""
        if row.peer_value is not None and row.ratio is not None:
            peer, ratio = f"{row.peer}: {number(row.peer_value)}", f"{number(row.ratio)}x"
        if row.target is not None:
            target = f"{number(row.target)}{'x' if ratio else ''}: {'met' if row.met else 'MISSED'}"
        lines.append(
            f"| {row.what} | {number(row.value)} {row.unit} | {peer} | {ratio} | {target} |"
        )
    return "\n".join(lines)
