"""Step 3 (section 4): the anatomy as a spiking network in brian2."""

from __future__ import annotations

import inspect
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from animatgym.checks import real, whole
from animatgym.controllers.bib import episode
from animatgym.controllers.bib.anatomy import Anatomy
from animatgym.controllers.bib.brian import brian2, code_class, make_room, own_settings
from animatgym.controllers.bib.equations import LEAKY, STATIC, Neuron, Synapse, made
from animatgym.controllers.bib.sharing import PATHWAYS, Equations
from animatgym.fixed import Fixed, read_only

#: The neurons and links of all the brains in one network.
MAX_SIZE = 50_000_000


class Spikes(NamedTuple):
    """Spikes in order of time."""

    times: np.ndarray  # ms
    neurons: np.ndarray  # numbers in the anatomy


def check_dt(dt: float) -> float:
    return real("dt, in ms,", dt, 0.001, 100)


def _refusal(error: Exception, making: str) -> ValueError:
    """One line in place of brian2's chain of errors. `making` is the part that was being made."""
    if culprit := getattr(error, "_brian_objname", None):
        making = "synapse" if culprit.startswith(PATHWAYS) else "neuron"
    cause = " ".join(str(error.__cause__ or error).split())
    return ValueError(f"brian2 refuses the {making}'s equations: {cause}")


class Brain(Fixed):
    """One anatomy, or several side by side, as a brian2 network.

    `network` is the `brian2.Network`. `sensors` is a NeuronGroup whose members fire regularly at
    their `rate`, whatever reaches their dendrites. `neurons` holds the interneurons and motors,
    with a `spike_count` each. A group is None if it would be empty. `sensor_ids` and `neuron_ids`
    give each member's number in the anatomy, counting on through the anatomies in turn.

    Args:
        anatomy: one, or several.
        neuron, synapse: their equations.
        dt: the time step in ms.
        seed: fixes the noise in the equations, if they have any.
        held: for each neuron, NaN, or the rate in Hz at which it fires whatever reaches it. A
            sensor's is only its first `rate`.
        count_sensors: whether the sensors have a `spike_count` too.
    """

    fixed = (
        *("network", "clock", "sensors", "neurons", "synapses"),
        *("sensor_ids", "neuron_ids", "owners", "noise"),
    )
    remedy = "change the objects in its network, or make a new Brain"

    def __init__(
        self,
        anatomy: Anatomy | Sequence[Anatomy],
        neuron: Neuron = LEAKY,
        synapse: Synapse = STATIC,
        *,
        dt: float = 1.0,
        seed: int = 0,
        held: ArrayLike | None = None,
        count_sensors: bool = False,
    ) -> None:
        anatomies = [anatomy] if isinstance(anatomy, Anatomy) else anatomy
        size = sum(len(one) + len(one.links) for one in anatomies)
        if size > MAX_SIZE:
            raise ValueError(f"over {MAX_SIZE:,} neurons and links: run fewer brains at once")
        equations = Equations(made(Neuron, neuron), made(Synapse, synapse))
        dt = check_dt(dt)
        seed = whole("seed", seed, 0, 2**64 - 1)
        self._count = len(anatomies)
        self._monitors: list[Any] = []

        b2 = brian2()
        with own_settings():
            # These need brian2.
            from animatgym.controllers.bib.builder import Builder
            from animatgym.controllers.bib.stepping import SteppingNetwork

            make_room(size)
            self.clock = b2.Clock(dt * b2.ms, name="bib_clock")
            self.network = SteppingNetwork(self.clock)
            builder = Builder(self.network, anatomies, equations, seed, held)
            try:
                self.sensors = builder.sensors(counted=count_sensors)
                self.neurons = builder.neurons()
                #: The `brian2.Synapses` "sensory" and "internal", where there are any.
                self.synapses = MappingProxyType(builder.synapses(self.sensors, self.neurons))
                self.network.advance(0, {})
            except Exception as error:
                if (neuron, synapse) == (LEAKY, STATIC) or isinstance(error, MemoryError):
                    raise
                raise _refusal(error, builder.making) from error
        self.sensor_ids = read_only(builder.sensor_ids)
        self.neuron_ids = read_only(builder.neuron_ids)
        #: For each neuron, the anatomy that it belongs to.
        self.owners = read_only(builder.owners)
        self.noise = builder.noise

    def advance(self, milliseconds: int) -> None:
        """As `network.run` for so many `milliseconds`, but prepare only after a change.

        That saves 0.1 s at every call, unless an object has a clock other than `clock`.
        Ctrl-C raises KeyboardInterrupt.
        """
        steps = whole("milliseconds", milliseconds, 0, 10**9)
        # As in brian2, code that the user has added may use the caller's names.
        caller: Any = inspect.currentframe().f_back  # type: ignore[union-attr]
        self.network.advance(steps, ChainMap(caller.f_locals, caller.f_globals))

    def record(self) -> Callable[[], Spikes]:
        """Start to monitor all spikes. The function that comes back gives the episode's so far."""
        monitors = []
        for group, ids in self._groups():
            with own_settings():
                monitor = brian2().SpikeMonitor(
                    group, codeobj_class=code_class(), name=f"bib_spikes_{len(self._monitors)}"
                )
            self.network.add(monitor)
            monitor._network = self.network.id  # or brian2 may warn that it was never used
            self._monitors.append(monitor)
            monitors.append((monitor, ids))

        def so_far() -> Spikes:
            seconds = np.concatenate([[], *(m.variables["t"].get_value() for m, _ in monitors)])
            times = np.round(1000 * seconds, 6)
            fired = (ids[m.variables["i"].get_value()] for m, ids in monitors)
            neurons = np.concatenate([[], *fired]).astype(int)
            order = np.lexsort((neurons, times))
            return Spikes(times[order], neurons[order])

        return so_far

    def _groups(self) -> list[tuple[Any, np.ndarray]]:
        both = (self.sensors, self.sensor_ids), (self.neurons, self.neuron_ids)
        return [(group, ids) for group, ids in both if group is not None]

    def _pathways(self) -> list[Any]:
        kind = brian2().synapses.synapses.SynapticPathway
        return [part for part in self.network.parts() if isinstance(part, kind)]

    def state(self) -> dict[str, np.ndarray]:
        """A copy of the time, of every variable of the neurons and synapses with the value that
        `reset` would give it, and of the spikes under way."""
        variables = self.network.variables()
        starts = self.network.start.edited(variables, midway=False)
        state = {"time": np.array(self.network.t_)}
        if self.noise:
            state |= {"noise": self.noise.streams.copy(), "noise began": self.noise.began.copy()}
        for key, variable in variables.items():
            state[key] = variable.values.copy()
            state[f"{key} at the start"] = starts[key].copy()
        return state | {f"{one.name} queue": episode.queued(one) for one in self._pathways()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Go on from a `state` of this brain or of an equal one."""
        present, variables = self.state(), self.network.variables()
        unlike = sorted(present.keys() ^ state.keys())
        unlike = unlike or [key for key in variables if state[key].shape != present[key].shape]
        if unlike:
            raise ValueError(f"this state is of another network: the two differ in {unlike[0]}")
        for pathway in self._pathways():
            episode.check_queue(pathway, state[f"{pathway.name} queue"])
        for key, variable in variables.items():
            variable.values[:] = state[key]
            self.network.start.values[key] = state[f"{key} at the start"].copy()
        for pathway in self._pathways():
            episode.enqueue(pathway, state[f"{pathway.name} queue"])
        if self.noise:
            self.noise.streams[:] = state["noise"]
            self.noise.began[:] = state["noise began"]
        self.network.start.leave(variables)
        self._set_time(float(state["time"]))

    def reset(self, mask: np.ndarray | None = None) -> None:
        """Undo all that running has changed, and keep what the user has set. With a `mask`, do so
        only in its anatomies, and keep the time."""
        chosen = np.ones(self._count, bool) if mask is None else np.asarray(mask, bool)
        if chosen.shape != (self._count,):
            raise ValueError(f"mask must have shape ({self._count},), not {chosen.shape}")
        if mask is None:
            self._set_time(0.0)
        if self.noise:
            self.noise.reset(chosen, round(self.network.t_ / self.clock.dt_))
        variables, start = self.network.variables(), self.network.start
        start.take_edits(variables, midway=False)
        for key, variable in variables.items():
            values = start.values[key]
            if variable.name in ("lastspike", "lastupdate", "bib_began"):
                values = values + self.network.t_  # the episode starts now
            where = chosen.all() if variable.array.scalar else self._among(chosen, variable.group)
            np.copyto(variable.values, values, where=where)
        start.leave(variables)
        for pathway in self._pathways():
            if len(spikes := episode.queued(pathway)):
                forgotten = np.broadcast_to(self._among(chosen, pathway), len(pathway.synapses))
                episode.enqueue(pathway, spikes[~forgotten[spikes[:, 1]]])

    def _among(self, chosen: np.ndarray, group: Any) -> np.ndarray:
        """Which members of a group are in the chosen anatomies. An added group is in all."""
        if chosen.all():
            return np.array(True)
        for own, ids in self._groups():
            if group.id == own.id:
                return chosen[self.owners[ids]]
        # A synapse goes with the neuron that it reaches, or else with the one that it leaves.
        synapses = vars(group).get("synapses", group)
        for end, numbers in (("target", "_synaptic_post"), ("source", "_synaptic_pre")):
            if numbers in synapses.variables:
                part = getattr(synapses, end)
                among = self._among(chosen, getattr(part, "source", part))  # of a subgroup
                if among.ndim:
                    return among[synapses.variables[numbers].get_value()]
        return np.array(False)

    def _set_time(self, seconds: float) -> None:
        self.network.t_ = seconds
        self.clock.variables["timestep"].set_value(round(seconds / self.clock.dt_))
        self.clock.variables["t"].set_value(seconds)
        for part in self.network.parts():
            if isinstance(part, brian2().SpikeGeneratorGroup):
                part._spikes_changed = True  # so that it finds its place again
        for monitor in self._monitors:
            earlier = int(np.searchsorted(monitor.variables["t"].get_value(), seconds - 1e-9))
            monitor.resize(earlier)
            monitor.variables["N"].set_value(earlier)
