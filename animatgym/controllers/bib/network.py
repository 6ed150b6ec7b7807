"""Step 3 (section 4): the anatomy as a spiking network in brian2."""

from __future__ import annotations

import inspect
import re
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from animatgym.checks import one_of, real, whole
from animatgym.controllers.bib import episode
from animatgym.controllers.bib.anatomy import SENSOR, Anatomy
from animatgym.controllers.bib.brian import brian2, code_class, make_room, own_settings
from animatgym.fixed import Fixed, read_only

#: The neurons and links of all the brains in one network.
MAX_SIZE = 50_000_000

INTEGRATORS = ("exact", "euler", "exponential_euler", "rk2", "rk4", "heun", "milstein")


class Neuron(NamedTuple):
    """The equations of interneurons and motors, in brian2's language. The default is Eq. 1."""

    model: str = "dV/dt = -(V - (-65*mV)) / (20*ms) : volt"
    threshold: str = "V > -50*mV"
    reset: str = "V = -65*mV"
    # As the reset is to rest, this equals "(unless refractory)", and runs twice as fast.
    on_spike: str = "V_post += 16*mV * int(not_refractory_post)"
    initial: str = "V = -65*mV"  # assignments, as in `reset`; other variables start at 0
    refractory: float = 5.0  # ms
    method: str = "exact"

    def checked(self) -> Neuron:
        """Itself, if it is arithmetic and no more: brian2 turns this text into Python, and it can
        come from a stored policy."""
        for name, text in zip(self._fields[:5], self[:5], strict=True):
            if not isinstance(text, str) or len(text) > 10_000 or NOT_ARITHMETIC.search(text):
                raise ValueError(
                    f"the neuron's {name} must be up to 10,000 characters of brian2 equations, "
                    f"with no quotes, brackets, attributes or leading underscores, not {text!r:.80}"
                )
        return self._replace(
            method=one_of("integration method", self.method, INTEGRATORS),
            refractory=real("refractory", self.refractory, 0, 1e4),
        )


NOT_ARITHMETIC = re.compile(r"[^\w\s+\-*/%()<>=!:;,.#]|\b_|\.\s*(?!e[-+]?\d)[a-z_]", re.A | re.I)
LEAKY = Neuron()


class Spikes(NamedTuple):
    """Spikes in order of time."""

    times: np.ndarray  # ms
    neurons: np.ndarray  # numbers in the anatomy


class Brain(Fixed):
    """One anatomy, or several side by side, as a brian2 network with steps of 1 ms.

    `network` is the `brian2.Network`. `sensors` is a NeuronGroup whose members fire regularly at
    their `rate`, whatever reaches their dendrites. `neurons` holds the interneurons and motors,
    with a `spike_count` each. A group is None if it would be empty. `sensor_ids` and `neuron_ids`
    give each member's number in the anatomy, counting on through the anatomies in turn.
    """

    fixed = (
        *("network", "clock", "sensors", "neurons", "synapses"),
        *("sensor_ids", "neuron_ids", "owners"),
    )
    remedy = "change the objects in its network, or make a new Brain"

    def __init__(self, anatomy: Anatomy | Sequence[Anatomy], neuron: Neuron = LEAKY) -> None:
        anatomies = [anatomy] if isinstance(anatomy, Anatomy) else anatomy
        size = sum(len(one) + len(one.links) for one in anatomies)
        if size > MAX_SIZE:
            raise ValueError(f"over {MAX_SIZE:,} neurons and links: run fewer brains at once")
        sizes = [len(one) for one in anatomies]
        starts = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        links = np.concatenate([one.links + at for one, at in zip(anatomies, starts, strict=True)])
        is_sensor = np.concatenate([one.kinds for one in anatomies]) == SENSOR
        self.sensor_ids = read_only(np.flatnonzero(is_sensor))
        self.neuron_ids = read_only(np.flatnonzero(~is_sensor))
        #: For each neuron, the anatomy that it belongs to.
        self.owners = read_only(np.repeat(np.arange(len(sizes)), sizes))
        self._count = len(sizes)
        self._monitors: list[Any] = []

        neuron = neuron.checked()
        b2 = brian2()
        with own_settings():
            from animatgym.controllers.bib.stepping import SteppingNetwork  # which needs brian2

            make_room(size)
            self.clock = b2.Clock(b2.ms, name="bib_clock")
            self.network = SteppingNetwork(self.clock)
            try:
                self._build(neuron, is_sensor, links)
                self.network.advance(0, {})
            except Exception as error:
                if neuron == LEAKY or isinstance(error, MemoryError):
                    raise
                for part in self.network.objects:
                    part._network = self.network.id  # or brian2 warns that it was never used
                cause = " ".join(str(error.__cause__ or error).split())
                raise ValueError(f"brian2 refuses the neuron's equations: {cause}") from error

    def _build(self, neuron: Neuron, is_sensor: np.ndarray, links: np.ndarray) -> None:
        from animatgym.controllers.bib.groups import NeuronGroup, Synapses  # which needs brian2

        # Fixed names give the same generated code for every brain, so brian2's caches hold.
        shared = {"clock": self.clock, "codeobj_class": code_class()}
        sensors: Any = None
        neurons: Any = None
        if len(self.sensor_ids):
            sensors = NeuronGroup(
                len(self.sensor_ids),
                "dphase/dt = rate : 1 \n rate : Hz",
                threshold="phase > 1 - 1e-9",  # five times 0.2 must count as 1
                reset="phase -= 1",
                method="euler",
                name="sensors",
                **shared,
            )
            self.network.add(sensors)
        if len(self.neuron_ids):
            neurons = NeuronGroup(
                len(self.neuron_ids),
                f"{neuron.model} \n spike_count : integer",
                threshold=neuron.threshold,
                reset=f"{neuron.reset}\nspike_count += 1",
                refractory=neuron.refractory * brian2().ms,
                method=neuron.method,
                name="neurons",
                **shared,
            )
            self.network.add(neurons)
            for statement in filter(str.strip, re.split("[;\n]", neuron.initial)):
                name, _, value = map(str.strip, statement.partition("="))
                name = one_of("variable in the neuron's initial", name, neurons.equations.names)
                neurons.state(name).set_item(slice(None), value, namespace={})
        self.sensors, self.neurons = sensors, neurons

        index = np.where(is_sensor, np.cumsum(is_sensor), np.cumsum(~is_sensor)) - 1
        links = links[~is_sensor[links[:, 1]]]
        sensory = is_sensor[links[:, 0]]
        pathways = ("sensory", sensors, sensory), ("internal", neurons, ~sensory)
        synapses = {}
        for name, source, which in pathways:
            if which.any():
                made = Synapses(source, neurons, on_pre=neuron.on_spike, name=name, **shared)
                made.connect(i=index[links[which, 0]], j=index[links[which, 1]], namespace={})
                synapses[name] = made
                self.network.add(made)
        #: The `brian2.Synapses` "sensory" and "internal", where there are any.
        self.synapses: Mapping[str, Any] = MappingProxyType(synapses)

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
        for key, variable in variables.items():
            variable.values[:] = state[key]
            self.network.start.values[key] = state[f"{key} at the start"].copy()
        for pathway in self._pathways():
            episode.enqueue(pathway, state[f"{pathway.name} queue"])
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
        variables, start = self.network.variables(), self.network.start
        start.take_edits(variables, midway=False)
        for key, variable in variables.items():
            values = start.values[key]
            if variable.name in ("lastspike", "lastupdate"):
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
