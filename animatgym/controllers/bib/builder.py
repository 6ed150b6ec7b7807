"""brian2's groups for some anatomies side by side. Importing this module imports brian2."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from animatgym.checks import one_of
from animatgym.controllers.bib.anatomy import SENSOR, Anatomy, place_numbers
from animatgym.controllers.bib.brian import brian2, code_class
from animatgym.controllers.bib.equations import constants, statements
from animatgym.controllers.bib.groups import NeuronGroup, Synapses
from animatgym.controllers.bib.noise import Members, Noise, NoisyCode
from animatgym.controllers.bib.sharing import Equations
from animatgym.controllers.bib.stepping import SteppingNetwork

b2: Any = brian2()

_NUMBERS = "\nbib_i : integer (constant)\nbib_N : integer (constant)"
#: The spikes that a held neuron owes after so many more steps. Five times 0.2 must count as 1.
_OWED = "floor((timestep(t - bib_began, dt) + {}) * dt * bib_rate + 1e-9)"


class Builder:
    """Makes the groups of a `Brain`, under `own_settings`, and adds them to its `network`.

    Fixed names give the same generated code for every brain, so brian2's caches hold.
    """

    def __init__(
        self,
        network: SteppingNetwork,
        anatomies: Sequence[Anatomy],
        equations: Equations,
        seed: int,
        held: ArrayLike | None,
    ) -> None:
        self._network = network
        self._anatomies = anatomies
        self._equations = equations
        self._is_sensor = np.concatenate([one.kinds for one in anatomies]) == SENSOR
        self.sensor_ids = np.flatnonzero(self._is_sensor)
        self.neuron_ids = np.flatnonzero(~self._is_sensor)
        self.owners = np.repeat(np.arange(len(anatomies)), [len(one) for one in anatomies])
        self._held = np.full(len(self.owners), np.nan) if held is None else np.asarray(held, float)
        if self._held.shape != self.owners.shape or (self._held < 0).any():
            raise ValueError(f"held must be NaN or a rate for each of {len(self.owners)} neurons")
        self.noise = Noise(seed, len(anatomies), network.clock) if equations.noisy else None
        #: The part whose equations brian2 is reading.
        self.making = "neuron"
        self._options = {
            "clock": network.clock,
            "codeobj_class": NoisyCode if equations.noisy else code_class(),
        }

    def sensors(self, *, counted: bool) -> Any:
        if not len(self.sensor_ids):
            return None
        group = self._group(
            self.sensor_ids,
            "dphase/dt = rate : 1 \n rate : Hz" + "\n spike_count : integer" * counted,
            threshold="phase > 1 - 1e-9",  # five times 0.2 must count as 1
            reset="phase -= 1" + "\nspike_count += 1" * counted,
            method="euler",
            name="sensors",
        )
        group.variables["rate"].set_value(np.nan_to_num(self._held[self.sensor_ids]))
        return group

    def neurons(self) -> Any:
        if not len(self.neuron_ids):
            return None
        neuron = self._equations.neuron
        rates = self._held[self.neuron_ids]
        held = ~np.isnan(rates)
        model = f"{neuron.model} \n spike_count : integer"
        threshold = neuron.threshold
        refractory = neuron.refractory * b2.ms
        if held.any():
            model += "\nbib_free : boolean (constant)"
            threshold = f"({' '.join(threshold.split())}) and bib_free"
        if paced := (rates > 0).any():
            model += "\nbib_rate : Hz (constant)"
            threshold = f"({threshold}) or {_OWED.format(1)} > {_OWED.format(0)}"
            refractory = f"{neuron.refractory!r} * ms * int(bib_free)"
        if paced or self._equations.timed:
            model += "\nbib_began : second"
        group = self._group(
            self.neuron_ids,
            model,
            threshold=threshold,
            reset=f"{neuron.reset}\nspike_count += 1",
            refractory=refractory,
            method=neuron.method,
            name="neurons",
        )
        if held.any():
            group.variables["bib_free"].set_value(~held)
        if paced:
            group.variables["bib_rate"].set_value(np.nan_to_num(rates))
        self._start(group, neuron.initial, group.equations.names)
        return group

    def synapses(self, sensors: Any, neurons: Any) -> dict[str, Any]:
        self.making = "synapse"
        is_sensor = self._is_sensor
        starts = np.cumsum([0, *map(len, self._anatomies[:-1])], dtype=np.int32)
        links = np.concatenate(
            [a.links + at for a, at in zip(self._anatomies, starts, strict=True)]
        )
        links = links[~is_sensor[links[:, 1]]]
        index = np.where(is_sensor, np.cumsum(is_sensor), np.cumsum(~is_sensor)) - 1
        sensory = is_sensor[links[:, 0]]
        synapses = {}
        for name, source, which in ("sensory", sensors, sensory), ("internal", neurons, ~sensory):
            if not which.any():
                continue
            synapse = self._equations.synapse(name)
            synapses[name] = group = Synapses(
                source,
                neurons,
                synapse.model,
                on_pre=synapse.on_pre,
                on_post=synapse.on_post,
                method=synapse.method,
                namespace=constants(str(synapse.namespace)),
                name=name,
                **self._options,
            )
            self._network.add(group)
            group.connect(i=index[links[which, 0]], j=index[links[which, 1]], namespace={})
            if self._equations.numbered:
                owners = self.owners[links[which, 1]]
                group.variables["bib_links"].set_value(np.bincount(owners)[owners])
            names = {*group.equations.names, *(group.event_driven or ())}
            self._start(group, synapse.initial, names | ({"delay"} if synapse.on_pre else set()))
        return synapses

    def _group(self, ids: np.ndarray, model: str, **options: object) -> Any:
        numbered = self._equations.numbered
        group: Any = NeuronGroup(len(ids), model + _NUMBERS * numbered, **options, **self._options)
        self._network.add(group)
        owners = self.owners[ids]
        if numbered:
            group.variables["bib_i"].set_value(np.arange(len(ids)) - owners.searchsorted(owners))
            group.variables["bib_N"].set_value(np.bincount(owners)[owners])
        if self.noise:
            positions = np.concatenate([one.positions for one in self._anatomies])
            group._members = Members(self.noise, owners, place_numbers(positions[ids]))
        return group

    def _start(self, group: Any, initial: str, names: set[str]) -> None:
        """Carry out the assignments in `initial`."""
        choices = sorted(name for name in names if not name.startswith("bib_"))
        for number, statement in enumerate(statements(initial)):
            name, _, value = map(str.strip, statement.partition("="))
            name = one_of(f"variable in the {self.making}'s initial", name, choices)
            view = (
                group.delay if name == "delay" and self.making == "synapse" else group.state(name)
            )
            if self.noise:
                b2.prefs.prefs["codegen.string_expression_target"] = NoisyCode
                self.noise.began[:] = number + 1  # each has a step of its own, before the first
            # Not the view's own method, which would set the preferences back.
            b2.core.variables.VariableView.set_item(view, slice(None), value, namespace={})
            if self.noise:
                self.noise.began[:] = 0
