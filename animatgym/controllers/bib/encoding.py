"""Brain in a Box as an Encoding."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from animatgym.checks import real, whole
from animatgym.controllers.base import Controller, Genome, HasSpaces, ScalingEncoding
from animatgym.controllers.bib.anatomy import (
    MAX_LINKS,
    MOTOR,
    SENSOR,
    Anatomy,
    Cones,
    check_growth,
    grow,
)
from animatgym.controllers.bib.controller import BIBController
from animatgym.controllers.bib.cppn import CPPN, as_cppn
from animatgym.controllers.bib.equations import LEAKY, STATIC, Neuron, Synapse, made
from animatgym.controllers.bib.network import MAX_SIZE, Brain, check_dt
from animatgym.controllers.bib.organisms import Organisms
from animatgym.controllers.lesions import Lesions
from animatgym.fixed import Frozen
from animatgym.overrides import overrides


class BIB(ScalingEncoding):
    """Spiking brains grown from CPPNs (Pyka et al. 2012).

    A genome is a `CPPN`, or a neat-python genome with 5 inputs and 12 outputs.

    Args:
        env: only its two spaces are read.
        resolution, max_angle, max_length: as for `grow`.
        neuron: a `Neuron`, or a dict of the fields in which it differs from Eq. 1.
        synapse: a `Synapse`, or a dict of its fields. What it learns lasts until `reset`.
        dt: the time step in milliseconds, which must divide `interval`.
        interval: the milliseconds of spiking behind each action.
        max_rate: a sensor's rate in Hz at an input of 1.
        impulse: what a motor's spike adds to an action whose range is -1..1.
    """

    name = "bib"
    fixed = ("neuron", "synapse", "dt")
    neuron: Neuron
    synapse: Synapse
    dt: float

    def __init__(
        self,
        env: HasSpaces,
        *,
        resolution: int = 5,
        max_angle: float = 60.0,
        max_length: float = 1.0,
        neuron: Neuron | Mapping[str, Any] = LEAKY,
        synapse: Synapse | Mapping[str, Any] = STATIC,
        dt: float = 1.0,
        interval: int = 250,
        max_rate: float = 200.0,
        impulse: float = 0.05,
    ) -> None:
        vars(self).update(
            neuron=made(Neuron, neuron), synapse=made(Synapse, synapse), dt=check_dt(dt)
        )
        self._growth: dict[str, Any] = check_growth(resolution, max_angle, max_length)
        super().__init__(
            env,
            **self._growth,
            neuron=self.neuron._asdict(),
            synapse=self.synapse._asdict(),
            dt=self.dt,
            interval=whole("interval", interval, 1, 100_000),
            max_rate=real("max_rate", max_rate, 0, 1000),
            impulse=real("impulse", impulse, 0, 1000),
        )
        steps = interval / self.dt
        if abs(steps - round(steps)) > 1e-6 or steps < 0.5:
            raise ValueError(f"dt = {dt:g} ms must divide the interval of {interval} ms")
        if max_rate * self.dt > 1000:
            raise ValueError(
                f"a sensor spikes at most once in dt = {dt:g} ms: lower dt, or lower max_rate to "
                f"{1000 / self.dt:g} Hz"
            )
        if self.synapse != STATIC:
            _try_out(self.neuron, self.synapse)
        self.act_seconds = 3e-5 * steps  # brian2's own time for each step

    @classmethod
    def stored_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """The `options` without `synapse` and `dt` at their defaults, which are never written: the
        files and checkpoints that lack them are of the same experiment."""
        unwritten = {"synapse": STATIC._asdict(), "dt": 1}
        return {k: x for k, x in options.items() if k not in unwritten or x != unwritten[k]}

    def _finish(self) -> None:
        vars(self)["options"] = Frozen(BIB.stored_options(self.options))

    def sample(self, rng: np.random.Generator) -> CPPN:
        from animatgym.controllers.bib import genetics  # which loads neat-python

        return genetics.sample(int(rng.integers(2**63)))

    def mutate(self, genome: Genome, rng: np.random.Generator) -> CPPN:
        from animatgym.controllers.bib import genetics

        return genetics.mutate(as_cppn(genome), int(rng.integers(2**63)))

    def grow(self, genome: Genome) -> Anatomy:
        """The genome's anatomy, with this encoding's options."""
        return grow(as_cppn(genome), **self._growth)

    def build(self, genome: Genome) -> BIBController:
        return BIBController(self, as_cppn(genome))

    def build_many(self, genomes: Sequence[Genome]) -> Organisms:
        """The brains of all the `genomes` as one brian2 network."""
        genomes = list(genomes)
        grown = {key: self.grow(genome) for key, genome in {id(g): g for g in genomes}.items()}
        return Organisms(self, genomes, [grown[id(genome)] for genome in genomes], whole=False)

    def with_lesions(self, policy: Controller, lesions: Lesions) -> Controller:
        """The `policy` with these `lesions` as a `BIBController`, which holds its own sensors."""
        wrapped: Any = super().with_lesions(policy, lesions)
        inner = wrapped.inner
        if not isinstance(inner, BIBController) or overrides(inner, BIBController, "act"):
            return wrapped
        vars(inner)["encoding"] = wrapped.encoding  # which carries the lesions
        return inner

    def most_rows(self, genomes: Sequence[Genome]) -> int:
        places = self.options["resolution"] ** 3
        variables = 1 + self.synapse.model.count(":")  # of each link, with its delay
        return max(MAX_SIZE // (places + variables * min(places**2, MAX_LINKS)), 1)

    def to_data(self, genome: Genome) -> dict[str, Any]:
        return as_cppn(genome).to_data()

    def from_data(self, data: Any) -> CPPN:
        try:
            return CPPN(**data)
        except TypeError as error:
            raise ValueError(f"a BIB genome holds the links and nodes of a CPPN: {error}") from None


@functools.lru_cache(32)
def _try_out(neuron: Neuron, synapse: Synapse) -> None:
    """Refuse bad equations now, and not at the first genome that has the links to show it."""
    cones = Cones(np.zeros((3, 3)), np.zeros(3), np.zeros(3), np.zeros(3))
    links = np.array([[0, 1], [1, 2]])
    Brain(
        Anatomy(np.eye(3), np.array([SENSOR, MOTOR, MOTOR]), cones, cones, links), neuron, synapse
    )
