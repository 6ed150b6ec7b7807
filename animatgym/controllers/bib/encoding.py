"""Brain in a Box as an Encoding, and its Controller."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from animatgym.checks import one_of, real, whole
from animatgym.controllers.base import Controller, Encoding, Genome, HasSpaces, Trials
from animatgym.controllers.bib.anatomy import Anatomy, check_growth, grow
from animatgym.controllers.bib.cppn import CPPN
from animatgym.controllers.bib.network import LEAKY, Brain, Neuron, Spikes
from animatgym.controllers.bib.organisms import Organisms, run_population


class BIB(Encoding):
    """Spiking brains grown from CPPNs (Pyka et al. 2012).

    A genome is a `CPPN`, or a neat-python genome with 5 inputs and 12 outputs.

    Args:
        resolution, max_angle, max_length: as for `grow`.
        neuron: a `Neuron`, or a dict of the fields in which it differs from Eq. 1.
        interval: the milliseconds of spiking behind each action.
        max_rate: a sensor's rate in Hz at an input of 1.
        impulse: what a motor's spike adds to an action whose range is -1..1.
    """

    name = "bib"

    def __init__(
        self,
        env: HasSpaces,
        *,
        resolution: int = 5,
        max_angle: float = 60.0,
        max_length: float = 1.0,
        neuron: Neuron | Mapping[str, Any] = LEAKY,
        interval: int = 250,
        max_rate: float = 200.0,
        impulse: float = 0.05,
    ) -> None:
        if isinstance(neuron, Mapping):
            neuron = Neuron(
                **{one_of("neuron field", k, Neuron._fields): neuron[k] for k in neuron}
            )
        if not isinstance(neuron, Neuron):
            raise ValueError(f"neuron must be a Neuron or a dict of its fields, not {neuron!r}")
        self.neuron = neuron.checked()
        self._growth: dict[str, Any] = check_growth(resolution, max_angle, max_length)
        super().__init__(
            env,
            **self._growth,
            neuron=self.neuron._asdict(),
            interval=whole("interval", interval, 1, 100_000),
            max_rate=real("max_rate", max_rate, 0, 1000),
            impulse=real("impulse", impulse, 0, 1000),
        )

    def sample(self, rng: np.random.Generator) -> CPPN:
        from animatgym.controllers.bib import genetics  # which loads neat-python

        return genetics.sample(int(rng.integers(2**63)))

    def mutate(self, genome: Genome, rng: np.random.Generator) -> CPPN:
        from animatgym.controllers.bib import genetics

        return genetics.mutate(_cppn(genome), int(rng.integers(2**63)))

    def grow(self, genome: Genome) -> Anatomy:
        """The genome's anatomy, with this encoding's options."""
        return grow(_cppn(genome), **self._growth)

    def build(self, genome: Genome) -> BIBController:
        return BIBController(self, _cppn(genome))

    def run_population(  # type: ignore[override]
        self, genomes: Sequence[Genome], make_env: Callable[[], gym.Env], seeds: Sequence[int]
    ) -> Trials:
        """Every genome on every seed, as one brian2 network."""
        return run_population(self, [self.grow(genome) for genome in genomes], make_env, seeds)

    def to_data(self, genome: Genome) -> dict[str, Any]:
        return _cppn(genome).to_data()

    def from_data(self, data: Any) -> CPPN:
        try:
            return CPPN(**data)
        except TypeError as error:
            raise ValueError(f"a BIB genome holds the links and nodes of a CPPN: {error}") from None


def _cppn(genome: Genome) -> CPPN:
    if isinstance(genome, CPPN):
        return genome
    if hasattr(genome, "nodes") and hasattr(genome, "connections"):
        return CPPN.from_neat(genome)
    raise ValueError(f"a BIB genome is a CPPN or a NEAT genome, not a {type(genome).__name__}")


class BIBController(Controller):
    """A grown brain. Its `genome` is the CPPN, and its `anatomy` what grew from that."""

    encoding: BIB

    def __init__(self, encoding: BIB, genome: CPPN) -> None:
        super().__init__(encoding, genome)
        self.anatomy = encoding.grow(genome)
        self.nodes = len(self.anatomy)
        self._organisms: Organisms | None = None
        self._batch: int | None = None  # of the episodes under way

    @property
    def brain(self) -> Brain:
        """The brian2 network behind `act`. It lasts until the size of the batch changes."""
        return self._ready(self._batch or 1).brain

    def _ready(self, count: int) -> Organisms:
        if self._organisms is None or self._organisms.count != count:
            self._organisms = Organisms(self.encoding, [self.anatomy] * count)
        return self._organisms

    def reset(self, mask: np.ndarray | None = None) -> None:
        if mask is None:
            if self._organisms is not None:
                self._organisms.brain.reset()
            self._batch = None
        elif self._batch is not None:
            if np.shape(mask) != (self._batch,):
                raise ValueError(f"mask must have shape ({self._batch},), not {np.shape(mask)}")
            self.brain.reset(np.asarray(mask, bool))

    def act(self, observation: Any) -> Any:
        rows, batch = self.encoding.observations.rows(observation)
        if len(rows) == 0 or self._batch not in (None, len(rows)):
            raise ValueError(
                f"got {len(rows)} observations, not {self._batch or 'one or more'}: call reset() "
                "before changing the size of the batch"
            )
        actions = self._ready(len(rows)).act(rows)
        self._batch = len(rows)
        return actions if batch else actions[0]

    def spikes(self, observations: Sequence[Any]) -> Spikes:
        """All spikes of the episode in which `act` was given these observations, one a step.

        It is played again on a new network, so an episode under way is not disturbed.
        """
        organisms = Organisms(self.encoding, [self.anatomy])
        recorded = organisms.brain.record()
        for observation in observations:
            rows, batch = self.encoding.observations.rows(observation)
            if batch:
                raise ValueError("spikes takes one episode: give one observation for each step")
            organisms.act(rows)
        return recorded()

    def __getstate__(self) -> dict[str, Any]:
        # brian2's objects cannot be pickled, but they can be built again.
        return vars(self) | {"_organisms": self.brain.state() if self._batch else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _organisms=None)
        if self._batch:
            self.brain.restore(state["_organisms"])
