"""Brains with their bodies: observations in, and actions out."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from animatgym.controllers.base import Encoding, Genome, Population
from animatgym.controllers.bib import body, memory
from animatgym.controllers.bib.anatomy import MOTOR, SENSOR, Anatomy, Cones
from animatgym.controllers.bib.equations import LEAKY, Neuron, Synapse
from animatgym.controllers.bib.network import Brain
from animatgym.controllers.bib.sharing import Equations
from animatgym.controllers.lesions import lesions_of
from animatgym.controllers.spaces import BadObservation


class Organisms(Population):
    """An organism for each genome, with the anatomy given for it, all in one brian2 network.

    Unless `whole`, the neurons that cannot change an action are left out. Organisms with one
    anatomy may have neurons that are `held`, as for a `Brain` of that anatomy.
    """

    def __init__(
        self,
        encoding: Encoding,
        genomes: Sequence[Genome],
        anatomies: Sequence[Anatomy],
        *,
        whole: bool = True,
        held: np.ndarray | None = None,
    ) -> None:
        super().__init__(encoding, genomes)
        self.nodes = np.array([len(anatomy) for anatomy in anatomies])
        options = encoding.options
        self._neuron = Neuron(**options["neuron"])
        self._synapse = Synapse(**options.get("synapse", {}))
        self._grown = anatomies
        self._held = held
        self._whole = whole or not Equations(self._neuron, self._synapse).prunable
        self._connect()

    def _connect(self) -> None:
        encoding = self.encoding
        anatomies = self._grown
        held = self._held
        if not self._whole:
            silent = self._neuron == LEAKY and (held is None or not (held > 0).any())
            distinct = {id(anatomy): anatomy for anatomy in anatomies}
            kept = {key: working(a, silent_at_rest=silent) for key, a in distinct.items()}
            parts = {key: part(anatomy, kept[key]) for key, anatomy in distinct.items()}
            held = None if held is None else held[kept[id(anatomies[0])]]
            anatomies = [parts[id(anatomy)] for anatomy in anatomies]
        held = None if held is None else np.tile(held, len(anatomies))
        self.brain = brain = Brain(
            anatomies,
            self._neuron,
            self._synapse,
            dt=encoding.options.get("dt", 1.0),
            held=held,
            count_sensors=self._whole,
        )
        self._sensor_rates = None if held is None else held[brain.sensor_ids]
        #: Each neuron's spikes in the last step.
        self._last = np.zeros(len(brain.owners), np.int32)
        positions = np.concatenate([anatomy.positions for anatomy in anatomies])
        kinds = np.concatenate([anatomy.kinds for anatomy in anatomies])

        elements, self._gains = body.receptive_fields(
            encoding.observations, positions[brain.sensor_ids]
        )
        self._offsets = np.sign(self._gains) * encoding.observations.scaling["offset"][elements]
        self._reads = brain.owners[brain.sensor_ids], elements
        self._motors = np.flatnonzero(kinds == MOTOR)
        self._movers = brain.owners[self._motors]
        self._pushes = body.pushes(encoding.actions, positions[self._motors])

    def __getstate__(self) -> dict[str, Any]:
        # brian2's objects cannot be pickled, but they can be built again.
        return vars(self) | {"brain": self.brain.state(), "running": self.running}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, running=np.array(state["running"]))
        self._connect()
        self.brain.restore(state["brain"])
        self._last = np.array(state["_last"])

    def reset(self, mask: np.ndarray | None = None) -> None:
        self.brain.reset(None if mask is None else self.chosen(mask))
        self.running[self.chosen(mask)] = True
        self._last[self.chosen(mask)[self.brain.owners]] = 0

    def act(self, observation: Any) -> Any:
        return self.encoding.actions.batch(
            self.respond(self.rows(seen(self.encoding, observation)))
        )

    def respond(self, rows: np.ndarray) -> np.ndarray:
        """The values of an action for each flat observation, after one interval of spiking."""
        self.sense(rows)
        self.brain.advance(self.encoding.options["interval"])
        return self.move()

    def sense(self, rows: np.ndarray) -> None:
        """Set the sensors' rates, and start to count the motors' spikes."""
        if np.isnan(rows[self.running]).any():
            raise BadObservation("the observation contains NaN, which gives no firing rate")
        if self.brain.sensors is not None:
            levels = np.clip(rows[self._reads] * self._gains + self._offsets, 0, 1)
            levels[~self.running[self._reads[0]]] = 0  # a silent brain takes less time
            rates = self.encoding.options["max_rate"] * levels
            if self._sensor_rates is not None:
                rates = np.where(np.isnan(self._sensor_rates), rates, self._sensor_rates)
            self.brain.sensors.variables["rate"].set_value(rates)
        if self.brain.noise:
            self.brain.noise.stir(rows)  # or every trial would have the same noise
        self._before = self._counts()

    def move(self) -> np.ndarray:
        """The values of the actions that the motors' spikes since `sense` add up to."""
        self._last = self._counts() - self._before
        outputs = np.zeros((len(self.genome), self.encoding.actions.size))
        # add.at sums in order, so an action does not depend on the other organisms.
        np.add.at(outputs, self._movers, self._last[self._motors, None] * self._pushes)
        return self.encoding.actions.values(self.encoding.options["impulse"] * outputs)

    def _counts(self) -> np.ndarray:
        brain = self.brain
        counts = np.zeros(len(brain.owners), np.int32)
        for group, ids in (brain.sensors, brain.sensor_ids), (brain.neurons, brain.neuron_ids):
            if group is not None and "spike_count" in group.variables:
                counts[ids] = group.variables["spike_count"].get_value()
        return counts

    def _make_whole(self) -> None:
        """Put back the neurons that were left out, for someone who wants to read them."""
        if not self._whole:
            if self.brain.network.t_ > 0:
                raise ValueError(
                    "this population has left out the neurons that cannot change an action: to "
                    "keep them, read its values or its state once before the first step"
                )
            self._whole = True
            self._connect()

    def last_counts(self) -> np.ndarray:
        """(organisms, neurons): the spikes in the last step. A smaller brain's row ends in 0s."""
        self._make_whole()
        counts = np.zeros((len(self.nodes), self.nodes.max()), np.int32)
        counts[np.arange(counts.shape[1]) < self.nodes[:, None]] = self._last
        return counts

    def named_values(self) -> dict[str, np.ndarray]:
        return named(self.last_counts())

    def get_state(self) -> dict[str, Any]:
        return {"spikes": self.last_counts(), "wiring": self._wiring()} | memory.of(self.brain)

    def _wiring(self) -> np.ndarray:
        """A checksum of each organism's links, as a state knows a synapse only by its number."""
        return np.array([zlib.crc32(one.links.astype("<i4").tobytes()) for one in self._grown])

    def set_state(self, state: Mapping[str, Any]) -> None:
        if (
            "wiring" in state
            and (np.resize(state["wiring"], len(self.genome)) != self._wiring()).any()
        ):
            raise ValueError(
                'this state is of a brain with other links: give only its "time", its "spikes" '
                'and the names that start with "sensors." or "neurons."'
            )
        if np.size(state.get("wiring", ())) == 1:
            state = {**state, **memory.queues_for_each(self.brain, state, len(self.genome))}
        state = memory.fitted(state, self.get_state(), len(self.genome))
        del state["wiring"]
        counts = state.pop("spikes")
        self.brain.restore(self.brain.state() | state)
        self._last = counts[np.arange(counts.shape[1]) < self.nodes[:, None]]


def seen(encoding: Encoding, observation: Any) -> Any:
    """The observation, with the elements that the encoding's lesions hold."""
    held = lesions_of(encoding).sensors
    return encoding.observations.holder(held)(observation) if held else observation


def named(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Spike counts, with the neurons on the last axis, by the names of their columns."""
    return {f"spikes_{i}": count for i, count in enumerate(counts.T)}


def working(anatomy: Anatomy, *, silent_at_rest: bool) -> np.ndarray:
    """Which neurons can change an action: those with a path to a motor, and, if a neuron with no
    input is silent, with a path from a sensor too."""
    sources, targets = anatomy.links[anatomy.kinds[anatomy.links[:, 1]] != SENSOR].T
    keep = _spread(anatomy.kinds == MOTOR, targets, sources)
    if silent_at_rest:
        keep &= _spread(anatomy.kinds == SENSOR, sources, targets)
    return keep


def part(anatomy: Anatomy, keep: np.ndarray) -> Anatomy:
    """The neurons where `keep` is true, with the links between them that do anything."""
    sources, targets = anatomy.links.T
    links = anatomy.links[keep[sources] & (keep & (anatomy.kinds != SENSOR))[targets]]
    renumbered = (np.cumsum(keep, dtype=np.int32) - 1)[links]
    axons, dendrites = (Cones(*(x[keep] for x in c)) for c in (anatomy.axons, anatomy.dendrites))
    return Anatomy(anatomy.positions[keep], anatomy.kinds[keep], axons, dendrites, renumbered)


def _spread(reached: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    while (new := reached[sources] & ~reached[targets]).any():
        reached[targets[new]] = True
    return reached
