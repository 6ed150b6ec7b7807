"""brian2's groups, made to work under `own_settings` and to stay out of `brian2.run`.

brian2 sends every read and write of a variable to the device that is active at the time. These
send them to the device that holds the variable. Each passes on a `level`, which tells brian2 how
far up the stack the user's names are. Importing this module imports brian2.
"""

from __future__ import annotations

from typing import Any

from animatgym.controllers.bib.brian import brian2, own_settings

b2: Any = brian2()


def _as(kind: type, made: Any) -> Any:
    """An object that brian2 has made, as our subclass of its class."""
    object.__setattr__(made, "__class__", kind)
    return made


class View(b2.core.variables.VariableView):
    def get_item(
        self, item: object, level: int = 0, namespace: dict[str, object] | None = None
    ) -> Any:
        with own_settings():
            return super().get_item(item, level + 1, namespace)

    def set_item(
        self,
        item: object,
        value: object,
        level: int = 0,
        namespace: dict[str, object] | None = None,
    ) -> None:
        with own_settings():
            super().set_item(item, value, level + 1, namespace)


class Isolated(b2.Group):
    add_to_magic_network = False

    def __del__(self) -> None:
        """brian2 would warn that a group whose equations it refused was never used."""

    def state(self, name: str, use_units: bool = True, level: int = 0) -> View:
        return _as(View, super().state(name, use_units, level + 1))

    def __setattr__(self, name: str, value: object, level: int = 0) -> None:
        with own_settings():
            super().__setattr__(name, value, level + 1)


class Subgroup(Isolated, b2.Subgroup):
    pass


class NeuronGroup(Isolated, b2.NeuronGroup):
    def __getitem__(self, item: object) -> Subgroup:
        with own_settings():
            return _as(Subgroup, super().__getitem__(item))


class Pathway(Isolated, b2.synapses.synapses.SynapticPathway):
    pass


class Synapses(Isolated, b2.Synapses):
    def __init__(self, *arguments: object, **options: object) -> None:
        super().__init__(*arguments, **options)
        for pathway in self._pathways:
            _as(Pathway, pathway)

    def __setattr__(self, name: str, value: object, level: int = 0) -> None:
        if name in ("delay", "delay_"):
            getattr(self, name).set_item(slice(None), value, level + 1)
        else:
            super().__setattr__(name, value, level + 1)

    @property
    def delay(self) -> View:
        return self.pre.delay

    @property
    def delay_(self) -> View:
        return self.pre.delay_

    def connect(self, *arguments: object, level: int = 0, **options: object) -> None:
        with own_settings():
            super().connect(*arguments, level=level + 1, **options)
