"""Step 3 (section 4): the anatomy as a spiking network in brian2."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from animatgym.checks import one_of, real, whole
from animatgym.controllers.bib.anatomy import SENSOR, Anatomy
from animatgym.controllers.bib.brian import LOCK, brian2, code_class, make_room

#: The neurons and links of all the brains in one network.
MAX_SIZE = 50_000_000

METHODS = ("exact", "euler", "exponential_euler", "rk2", "rk4", "heun", "milstein")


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
        one_of("integration method", self.method, METHODS)
        return self._replace(refractory=real("refractory", self.refractory, 0, 1e4))


NOT_ARITHMETIC = re.compile(r"[^\w\s+\-*/%()<>=!:;,.#]|\b_|\.\s*(?!e[-+]?\d)[a-z_]", re.A | re.I)
LEAKY = Neuron()


class Spikes(NamedTuple):
    """Spikes in order of time."""

    times: np.ndarray  # ms
    neurons: np.ndarray  # numbers in the anatomy


class Brain:
    """One anatomy, or several side by side, as a brian2 network with steps of 1 ms.

    `network` is the `brian2.Network`. `sensors` is a NeuronGroup whose members fire regularly at
    their `rate`, whatever reaches their dendrites. `neurons` holds the interneurons and motors,
    with a `spike_count` each. A group is None if it would be empty. `sensor_ids` and `neuron_ids`
    give each member's number in the anatomy, counting on through the anatomies in turn.
    """

    def __init__(self, anatomy: Anatomy | Sequence[Anatomy], neuron: Neuron = LEAKY) -> None:
        anatomies = [anatomy] if isinstance(anatomy, Anatomy) else anatomy
        size = sum(len(one) + len(one.links) for one in anatomies)
        if size > MAX_SIZE:
            raise ValueError(f"over {MAX_SIZE:,} neurons and links: run fewer brains at once")
        sizes = [len(one) for one in anatomies]
        starts = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        links = np.concatenate([one.links + at for one, at in zip(anatomies, starts, strict=True)])
        is_sensor = np.concatenate([one.kinds for one in anatomies]) == SENSOR
        self.sensor_ids, self.neuron_ids = np.flatnonzero(is_sensor), np.flatnonzero(~is_sensor)
        #: For each neuron, the anatomy that it belongs to.
        self.owners = np.repeat(np.arange(len(sizes)), sizes)
        #: The `brian2.Synapses` "sensory" and "internal", where there are any.
        self.synapses: dict[str, Any] = {}
        self.sensors: Any = None
        self.neurons: Any = None
        self._prepared: list[Any] | None = None

        neuron = neuron.checked()
        b2 = brian2()
        with LOCK:
            make_room(size)
            self.clock = b2.Clock(b2.ms, name="bib_clock")
            try:
                self._build(neuron, is_sensor, links)
                self._prepare()
            except Exception as error:
                if neuron == LEAKY or isinstance(error, MemoryError):
                    raise
                for part in self.network.objects:
                    part._network = self.network.id  # or brian2 warns that it was never used
                cause = " ".join(str(error.__cause__ or error).split())
                raise ValueError(f"brian2 refuses the neuron's equations: {cause}") from error
        self._start = self.state()

    def _build(self, neuron: Neuron, is_sensor: np.ndarray, links: np.ndarray) -> None:
        b2 = brian2()
        self.network = b2.Network(name="bib")
        # Fixed names give the same generated code for every brain, so brian2's caches hold.
        shared = {"clock": self.clock, "codeobj_class": code_class(), "namespace": {}}
        if len(self.sensor_ids):
            self.sensors = b2.NeuronGroup(
                len(self.sensor_ids),
                "dphase/dt = rate : 1 \n rate : Hz",
                threshold="phase > 1 - 1e-9",  # five times 0.2 must count as 1
                reset="phase -= 1",
                method="euler",
                name="sensors",
                **shared,
            )
            self.network.add(self.sensors)
        if len(self.neuron_ids):
            self.neurons = b2.NeuronGroup(
                len(self.neuron_ids),
                f"{neuron.model} \n spike_count : integer",
                threshold=neuron.threshold,
                reset=f"{neuron.reset}\nspike_count += 1",
                refractory=neuron.refractory * b2.ms,
                method=neuron.method,
                name="neurons",
                **shared,
            )
            self.network.add(self.neurons)
            for statement in filter(str.strip, re.split("[;\n]", neuron.initial)):
                name, _, value = map(str.strip, statement.partition("="))
                one_of("variable in the neuron's initial", name, self.neurons.equations.names)
                self.neurons.state(name).set_item(slice(None), value, namespace={})

        index = np.where(is_sensor, np.cumsum(is_sensor), np.cumsum(~is_sensor)) - 1
        links = links[~is_sensor[links[:, 1]]]
        sensory = is_sensor[links[:, 0]]
        pathways = ("sensory", self.sensors, sensory), ("internal", self.neurons, ~sensory)
        for name, source, which in pathways:
            if which.any():
                made = b2.Synapses(
                    source, self.neurons, on_pre=neuron.on_spike, name=name, **shared
                )
                made.connect(i=index[links[which, 0]], j=index[links[which, 1]])
                self.synapses[name] = made
                self.network.add(made)

    def _prepare(self) -> list[Any]:
        """The objects that a step runs, in order, with their code generated."""
        objects = [part for part in self.network.sorted_objects if part.active]
        if objects != self._prepared:
            with LOCK:
                self.network._clocks = {part.clock for part in objects}
                self.network.before_run({})
            self._prepared = objects
        return objects

    def advance(self, milliseconds: int) -> None:
        """Do what `network.run` does, but without its 0.1 s of preparation at every call.

        Monitors that have been added to the network take part. Ctrl-C raises KeyboardInterrupt.
        """
        steps = whole("milliseconds", milliseconds, 0, 10**9)
        objects = self._prepare()
        if any(part.clock is not self.clock for part in objects):
            raise ValueError("an added object has its own clock: give it clock=brain.clock")
        b2 = brian2()
        jobs = []
        for part in objects:
            plain = type(part).run is b2.BrianObject.run
            # Calling through brian2's weak proxies takes as long as a small brain's arithmetic.
            jobs += [code.__call__ for code in part.code_objects] if plain else [part.run]
        step, time = (self.clock.variables[name].get_value() for name in ("timestep", "t"))
        dt = self.clock.dt_
        for now in range(step[0] + 1, step[0] + 1 + steps):
            for job in jobs:
                job()
            step[0], time[0] = now, now * dt
        self.network.t_ = float(time[0])

    def record(self) -> Callable[[], Spikes]:
        """Start to monitor all spikes. The function that comes back gives those so far."""
        with LOCK:
            monitors = [
                (brian2().SpikeMonitor(group, codeobj_class=code_class()), ids)
                for group, ids in self._groups()
            ]
        self.network.add([monitor for monitor, _ in monitors])
        self._prepare()

        def so_far() -> Spikes:
            times = np.concatenate([[], *(np.rint(1000 * m.t_[:]) for m, _ in monitors)])
            neurons = np.concatenate([[], *(ids[m.i[:]] for m, ids in monitors)]).astype(int)
            order = np.lexsort((neurons, times))
            return Spikes(times[order], neurons[order])

        return so_far

    def _groups(self) -> list[tuple[Any, np.ndarray]]:
        both = (self.sensors, self.sensor_ids), (self.neurons, self.neuron_ids)
        return [(group, ids) for group, ids in both if group is not None]

    def _variables(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """brian2's own array for each variable, and the neurons that it is about."""
        return {
            f"{group.name}.{name}": (group.variables[name].get_value(), ids)
            for group, ids in self._groups()
            for name in group.equations.diff_eq_names | group.equations.parameter_names
            if not group.variables[name].scalar
        }

    def state(self) -> dict[str, np.ndarray]:
        """A copy of the time and of every neuron's variables."""
        state = {name: values.copy() for name, (values, _) in self._variables().items()}
        return state | {"timestep": self.clock.variables["timestep"].get_value().copy()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Go on from a `state` of this brain or of an equal one."""
        for name, (values, _) in self._variables().items():
            values[:] = state[name]
        self.network.t_ = float(state["timestep"][0] * self.clock.dt_)
        self.clock.variables["timestep"].set_value(state["timestep"])
        self.clock.variables["t"].set_value(self.network.t_)

    def reset(self, mask: np.ndarray | None = None) -> None:
        """Go back to the start; or do so only in the anatomies of `mask`, and keep the time."""
        if mask is None:
            return self.restore(self._start)
        for name, (values, ids) in self._variables().items():
            np.copyto(values, self._start[name], where=mask[self.owners[ids]])
