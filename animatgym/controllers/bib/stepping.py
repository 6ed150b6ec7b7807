"""A `brian2.Network` that can go on without generating its code again, unless that is stale.

Importing this module imports brian2.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from animatgym.controllers.bib import episode
from animatgym.controllers.bib.brian import brian2, own_settings

b2: Any = brian2()
_Pathway = b2.synapses.synapses.SynapticPathway

SCHEDULE = ("start", "groups", "thresholds", "synapses", "resets", "end")
#: Objects that prepare in one of these ways read no more than `SteppingNetwork._inputs` lists.
_KNOWN = {
    kind.before_run
    for kind in (b2.BrianObject, b2.CodeRunner, b2.NeuronGroup, b2.Synapses, _Pathway)
}
#: The attributes from which brian2 generates code.
_TEXTS = {
    *("events", "event_codes", "_refractory", "code", "abstract_code"),
    *("method_choice", "method_options", "codeobj_class"),
}


class SteppingNetwork(b2.Network):
    """Its `run`, `store` and `restore` are brian2's, under `own_settings`."""

    def __init__(self, clock: Any) -> None:
        super().__init__(name="bib")
        self.schedule = SCHEDULE
        self.clock = clock
        self._dt: float = clock.dt_
        self.start = episode.Start()
        self.t_: float = 0.0
        self._parts: list[Any] = []
        self._variables: dict[str, episode.Variable] = {}
        self._prepared: list[Any] | None = None  # the inputs of the present code
        self._names: list[tuple[Any, str]] = []
        self._constants: list[Any] = []

    def add(self, *parts: object) -> None:
        super().add(*parts)
        for part in self.objects:
            part.add_to_magic_network = False  # `brian2.run` would take it, or switch it off

    def parts(self) -> list[Any]:
        """`sorted_objects`."""
        parts = self.sorted_objects
        if parts != self._parts:
            self._parts, self._variables = parts, episode.variables(parts)
        return parts

    def variables(self) -> dict[str, episode.Variable]:
        self.parts()
        return self._variables

    def run(self, *arguments: object, level: int = 0, **options: object) -> None:
        with own_settings(), self._running(self.variables()):
            super().run(*arguments, level=level + 1, **options)

    def before_run(self, run_namespace: Mapping[str, Any]) -> None:
        self._prepared = None
        with own_settings():
            super().before_run(run_namespace)

    def store(self, *arguments: object, **options: object) -> None:
        with own_settings():
            super().store(*arguments, **options)

    def restore(self, *arguments: object, **options: object) -> None:
        self.start.take_edits(self.variables(), midway=True)
        self._prepared = None  # a stored queue may be too short for the delays
        with own_settings():
            super().restore(*arguments, **options)
        if self.t_ > 0:
            self.start.leave(self.variables())
        else:
            self.start = episode.Start()

    def stop(self) -> None:
        self._stopped = True

    @contextlib.contextmanager
    def _running(self, variables: Mapping[str, episode.Variable]) -> Iterator[None]:
        # These flags are shared with any network of the user's that is running around this one.
        flags = b2.Network._globally_running, b2.Network._globally_stopped
        self.start.take_edits(variables, midway=self.t_ > 0)
        try:
            yield
        finally:
            self.t_ = np.asarray(self.t_).item()  # after `stop`, it is a view of the clock
            self.start.leave(variables)
            b2.Network._globally_running, b2.Network._globally_stopped = flags

    def prepare(self, parts: list[Any], namespace: Mapping[str, Any]) -> None:
        """Leave these, the active objects, as `before_run` would."""
        if self._inputs(parts, namespace) == self._prepared:
            for part in parts:
                if type(part).before_run not in _KNOWN:
                    with own_settings():
                        part.before_run(namespace)
            return
        self._clocks = {part.clock for part in parts}
        stopped = b2.Network._globally_stopped
        try:
            self.before_run(namespace)
        finally:
            b2.Network._globally_stopped = stopped
        used = [
            (code.owner, name, variable)
            for part in parts
            for code in part.code_objects
            for name, variable in code.variables.items()
        ]
        outside = b2.core.variables.Constant, b2.Function
        self._names = [
            (owner.namespace, name)
            for owner, name, variable in used
            if isinstance(variable, outside) and name not in owner.variables
        ]
        # brian2 writes a shared constant into the code, and the delays into a queue.
        arrays = (variable.array for variable in self._variables.values())
        self._constants = [array for array in arrays if array.constant and array.scalar]
        self._prepared = self._inputs(parts, namespace)

    def _inputs(self, parts: list[Any], namespace: Mapping[str, Any]) -> list[Any]:
        """What the generated code and the spike queues were made from."""
        inputs: list[Any] = [parts, b2.prefs.prefs["codegen.target"]]
        for part in parts:
            attributes = vars(part)
            inputs += [_snapshot(attributes[name]) for name in _TEXTS if name in attributes]
            inputs.append(id(attributes.get("namespace")))
            if isinstance(part, b2.Synapses):
                inputs.append(len(part))
            elif isinstance(part, _Pathway):
                inputs.append(part.variables["delay"].get_value().tobytes())
        inputs += [array.get_value().tobytes() for array in self._constants]
        inputs += [_snapshot(own.get(name, namespace.get(name))) for own, name in self._names]
        return inputs

    def design(self) -> tuple[list[Any], list[bytes]]:
        """All that a user can change and that bears on the spikes, to compare: the objects with
        their code, and the values that an episode starts from."""
        monitors = b2.EventMonitor, b2.StateMonitor, b2.PopulationRateMonitor
        design: list[Any] = [list(self.schedule), self.clock.dt_]
        for part in self.parts():
            if not isinstance(part, monitors):
                texts = [_snapshot(vars(part)[name]) for name in _TEXTS if name in vars(part)]
                design.append([part.name, part.active, part.when, part.order, texts])
        starts = self.start.edited(self.variables(), midway=self.t_ > 0)
        return design, [x.tobytes() for key, x in starts.items() if key != "sensors.rate"]

    def advance(self, milliseconds: int, namespace: Mapping[str, Any]) -> None:
        """`run`, in the clock's first time step if every clock allows that."""
        parts = self.parts()
        dt = self._dt
        first = round(self.t_ / dt)
        steps = round(milliseconds * 0.001 / dt)
        left_over = abs(self.t_ / dt - first) + abs(milliseconds * 0.001 / dt - steps)
        in_step = self.clock.dt_ == dt and left_over < 1e-4
        if not (in_step and all(part.clock is self.clock for part in parts)):
            self.run(milliseconds * b2.ms, namespace=namespace)
            return
        active = [part for part in parts if part.active]
        step, time = (self.clock.variables[name].get_value() for name in ("timestep", "t"))
        step[0], time[0] = first, first * dt
        end = self.t_ + milliseconds * 0.001
        with self._running(self._variables):
            self.prepare(active, namespace)
            jobs: list[Callable[[], Any]] = []
            for part in active:
                plain = type(part).run is b2.BrianObject.run
                # A call through brian2's weak proxies takes as long as a small brain's arithmetic.
                jobs += [_job(code) for code in part.code_objects] if plain else [part.run]
            may_stop = any(type(part).run is not b2.BrianObject.run for part in active)
            self._stopped = b2.Network._globally_stopped = False
            for now in range(first + 1, first + 1 + steps):
                for job in jobs:
                    job()
                step[0] = now
                self.t_ = time[0] = now * dt
                if may_stop and (self._stopped or b2.Network._globally_stopped):
                    break
            else:
                self.t_ = end
            for part in active:
                part.after_run()
                if isinstance(part, b2.NeuronGroup | b2.Synapses):
                    part._check_for_invalid_states()  # brian2's warning about NaN


def _job(code: Any) -> Callable[[], Any]:
    """What calling a code object does, less an update of its namespace that would do nothing."""
    if isinstance(code, b2.NumpyCodeObject) and not code.nonconstant_values:
        return functools.partial(code.run_block, "run")
    return code.__call__


def _snapshot(value: object) -> Any:
    """Something that `==` can compare, and that an edit to `value` does not change."""
    if isinstance(value, np.ndarray):
        return value.tobytes(), getattr(value, "dim", None)
    if isinstance(value, dict):
        return dict(value)
    return value
