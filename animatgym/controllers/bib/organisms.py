"""Brains with their bodies: observations in, and actions out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from animatgym.controllers.base import Encoding, Genome, Population
from animatgym.controllers.bib import body
from animatgym.controllers.bib.anatomy import MOTOR, SENSOR, Anatomy, Cones
from animatgym.controllers.bib.network import LEAKY, Brain, Neuron
from animatgym.controllers.spaces import BadObservation


class Organisms(Population):
    """An organism for each genome, with the anatomy given for it, all in one brian2 network.

    Unless `whole`, the neurons that cannot change an action are left out.
    """

    def __init__(
        self,
        encoding: Encoding,
        genomes: Sequence[Genome],
        anatomies: Sequence[Anatomy],
        *,
        whole: bool = True,
    ) -> None:
        super().__init__(encoding, genomes)
        self.nodes = np.array([len(anatomy) for anatomy in anatomies])
        self._neuron = Neuron(**encoding.options["neuron"])
        if not whole:
            silent = self._neuron == LEAKY
            distinct = {id(anatomy): anatomy for anatomy in anatomies}
            working = {key: working_part(a, silent_at_rest=silent) for key, a in distinct.items()}
            anatomies = [working[id(anatomy)] for anatomy in anatomies]
        self._anatomies = anatomies
        self._connect()

    def _connect(self) -> None:
        encoding, anatomies = self.encoding, self._anatomies
        self.brain = brain = Brain(anatomies, self._neuron)
        positions = np.concatenate([anatomy.positions for anatomy in anatomies])
        kinds = np.concatenate([anatomy.kinds for anatomy in anatomies])

        elements, self._gains = body.receptive_fields(
            encoding.observations, positions[brain.sensor_ids]
        )
        self._offsets = np.sign(self._gains) * encoding.observations.scaling["offset"][elements]
        self._reads = brain.owners[brain.sensor_ids], elements
        self._motors = np.flatnonzero(kinds[brain.neuron_ids] == MOTOR)
        motor_ids = brain.neuron_ids[self._motors]
        self._movers = brain.owners[motor_ids]
        self._pushes = body.pushes(encoding.actions, positions[motor_ids])

    def __getstate__(self) -> dict[str, Any]:
        # brian2's objects cannot be pickled, but they can be built again.
        return vars(self) | {"brain": self.brain.state(), "running": self.running}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, running=np.array(state["running"]))
        self._connect()
        self.brain.restore(state["brain"])

    def reset(self, mask: np.ndarray | None = None) -> None:
        self.brain.reset(None if mask is None else self.chosen(mask))
        self.running[self.chosen(mask)] = True

    def act(self, observation: Any) -> Any:
        return self.encoding.actions.batch(self.respond(self.rows(observation)))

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
            self.brain.sensors.variables["rate"].set_value(
                self.encoding.options["max_rate"] * levels
            )
        self._before = self._counts()

    def move(self) -> np.ndarray:
        """The values of the actions that the motors' spikes since `sense` add up to."""
        outputs = np.zeros((len(self.genome), self.encoding.actions.size))
        # add.at sums in order, so an action does not depend on the other organisms.
        np.add.at(outputs, self._movers, (self._counts() - self._before)[:, None] * self._pushes)
        return self.encoding.actions.values(self.encoding.options["impulse"] * outputs)

    def _counts(self) -> np.ndarray:
        if self.brain.neurons is None:
            return np.zeros(0, int)
        return self.brain.neurons.variables["spike_count"].get_value()[self._motors]


def working_part(anatomy: Anatomy, *, silent_at_rest: bool) -> Anatomy:
    """The neurons that can change an action: those with a path to a motor, and, if a neuron with
    no input is silent, with a path from a sensor too."""
    links = anatomy.links[anatomy.kinds[anatomy.links[:, 1]] != SENSOR]
    sources, targets = links.T
    keep = _spread(anatomy.kinds == MOTOR, targets, sources)
    if silent_at_rest:
        keep &= _spread(anatomy.kinds == SENSOR, sources, targets)
    renumbered = (np.cumsum(keep, dtype=np.int32) - 1)[links[keep[sources] & keep[targets]]]
    axons, dendrites = (Cones(*(x[keep] for x in c)) for c in (anatomy.axons, anatomy.dendrites))
    return Anatomy(anatomy.positions[keep], anatomy.kinds[keep], axons, dendrites, renumbered)


def _spread(reached: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    while (new := reached[sources] & ~reached[targets]).any():
        reached[targets[new]] = True
    return reached
