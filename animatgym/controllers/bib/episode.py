"""What a brian2 network holds between steps, and what it held when its episode began."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from animatgym.controllers.bib.brian import brian2

#: The steps that a spike can be under way in a state.
MAX_WAIT = 10**7


class Variable(NamedTuple):
    group: Any
    name: str
    array: Any  # brian2's ArrayVariable

    @property
    def values(self) -> np.ndarray:
        return self.array.get_value()

    @property
    def integrated(self) -> bool:
        both = (vars(self.group).get(kind) for kind in ("equations", "event_driven"))
        return any(self.name in equations.diff_eq_names for equations in both if equations)


def variables(parts: Iterable[Any]) -> dict[str, Variable]:
    """All that can be written in these objects, apart from what monitors have recorded."""
    b2 = brian2()
    monitors = b2.EventMonitor, b2.StateMonitor, b2.PopulationRateMonitor
    return {
        f"{part.name}.{name}": Variable(part, name, array)
        for part in parts
        if isinstance(part, b2.Group) and not isinstance(part, monitors)
        for name, array in part.variables.items()
        if isinstance(array, b2.core.variables.ArrayVariable)
        and (getattr(array.owner, "name", None) == part.name or array is vars(part).get("_delays"))
        and not (array.read_only or name.startswith("_"))
    }


def queued(pathway: Any) -> np.ndarray:
    """(spikes, 2): the steps until each spike under way arrives, and its synapse."""
    now, ring = pathway.queue._full_state()
    spikes = [(wait, k) for wait, row in enumerate(ring[now:] + ring[:now]) for k in row]
    return np.array(spikes, np.int64).reshape(-1, 2)


def check_queue(pathway: Any, spikes: np.ndarray) -> None:
    """brian2's queue is C++, and checks nothing."""
    limits = MAX_WAIT, len(pathway.synapses)
    if spikes.shape[1:] != (2,) or (spikes < 0).any() or (spikes >= limits).any():
        raise ValueError(
            f"the queue of {pathway.name} must have a row for each spike: the steps until it "
            f"arrives, and one of {len(pathway.synapses):,} synapses"
        )


def enqueue(pathway: Any, spikes: np.ndarray) -> None:
    """The inverse of `queued`."""
    steps = max(len(pathway.queue._full_state()[1]), spikes[:, 0].max(initial=0) + 1)
    ring: list[list[int]] = [[] for _ in range(steps)]
    for wait, synapse in spikes.tolist():
        ring[wait].append(synapse)
    pathway.queue._restore_from_full_state((0, ring))


class Start:
    """The values that an episode starts from.

    What changes while the network runs belongs to the episode. What changes between two runs was
    set by the user, and becomes part of the start.
    """

    def __init__(self) -> None:
        self.values: dict[str, np.ndarray] = {}
        self._left: dict[str, np.ndarray] = {}

    def leave(self, variables: Mapping[str, Variable]) -> None:
        """Note the values as the network leaves them."""
        self._left = {key: variable.values.copy() for key, variable in variables.items()}

    def take_edits(self, variables: Mapping[str, Variable], *, midway: bool) -> None:
        self.values = self.edited(variables, midway=midway)

    def edited(self, variables: Mapping[str, Variable], *, midway: bool) -> dict[str, np.ndarray]:
        """The start, with what has been set since. If an episode goes on from `midway`, a write
        to an integrated variable, such as a voltage, is a stimulus within it."""
        starts = dict(self.values)
        for key, variable in variables.items():
            now = variable.values
            left = self._left.get(key, now[:0])
            if now.tobytes() == left.tobytes() and key in self.values:
                continue
            start, old = now.copy(), min(len(left), len(now))  # synapses may have been added
            unset = now[:old] == left[:old]
            if midway and variable.integrated:
                unset[:] = True
            elif not unset.all() and (now == now[0]).all():
                unset[:] = False  # one value for all, which some had reached already
            np.copyto(start[:old], self.values.get(key, now)[:old], where=unset)
            starts[key] = start
        return starts
