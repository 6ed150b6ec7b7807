"""Brain in a Box as an Encoding, and its Controller."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from animatgym.checks import one_of, real, whole
from animatgym.controllers.base import Controller, Genome, HasSpaces, ScalingEncoding
from animatgym.controllers.bib.anatomy import MAX_LINKS, Anatomy, check_growth, grow
from animatgym.controllers.bib.cppn import CPPN
from animatgym.controllers.bib.network import LEAKY, MAX_SIZE, Brain, Neuron, Spikes
from animatgym.controllers.bib.organisms import Organisms
from animatgym.fixed import Fixed
from animatgym.overrides import overrides


class BIB(ScalingEncoding):
    """Spiking brains grown from CPPNs (Pyka et al. 2012).

    A genome is a `CPPN`, or a neat-python genome with 5 inputs and 12 outputs.

    Args:
        env: only its two spaces are read.
        resolution, max_angle, max_length: as for `grow`.
        neuron: a `Neuron`, or a dict of the fields in which it differs from Eq. 1.
        interval: the milliseconds of spiking behind each action.
        max_rate: a sensor's rate in Hz at an input of 1.
        impulse: what a motor's spike adds to an action whose range is -1..1.
    """

    name = "bib"
    fixed = ("neuron",)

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
        self.act_seconds = 3e-5 * interval  # brian2's own time for each step of 1 ms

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

    def build_many(self, genomes: Sequence[Genome]) -> Organisms:
        """The brains of all the `genomes` as one brian2 network."""
        genomes = list(genomes)
        grown = {key: self.grow(genome) for key, genome in {id(g): g for g in genomes}.items()}
        return Organisms(self, genomes, [grown[id(genome)] for genome in genomes], whole=False)

    def most_rows(self, genomes: Sequence[Genome]) -> int:
        places = self.options["resolution"] ** 3
        return MAX_SIZE // (places + min(places**2, MAX_LINKS))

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


class BIBController(Fixed, Controller):
    """A grown brain, as `build` of its `encoding` gives it. Its `genome` is the CPPN, and its
    `anatomy` is what grew from that.
    """

    encoding: BIB
    fixed = ("encoding", "genome", "anatomy")
    remedy = "build a new policy, with policy.encoding.build(cppn)"

    def __init__(self, encoding: BIB, genome: CPPN) -> None:
        super().__init__(encoding, genome)
        self.anatomy = encoding.grow(genome)
        self.nodes = len(self.anatomy)
        self._organisms: Organisms | None = None
        self._batch: int | None = None  # of the episodes under way
        self._as_built: Any = None  # the brain's design when it was first handed out

    @property
    def brain(self) -> Brain:
        """The brian2 network behind `act`. Once it is changed, the size of the batch is fixed."""
        brain = (self._organisms or self._ready(1)).brain
        self._as_built = self._as_built or brain.network.design()
        return brain

    @property
    def _changed(self) -> bool:
        return bool(self._as_built) and self._as_built != self.brain.network.design()

    def _check_unchanged(self, what: str) -> None:
        if self._changed:
            raise ValueError(
                f"{what} would lose the changes to policy.brain, which is rebuilt from the genome: "
                "make them again on a new policy"
            )

    def __getstate__(self) -> dict[str, Any]:
        # A copy gets the brain's values, but makes its objects afresh.
        if self._as_built and self._as_built[0] != self.brain.network.design()[0]:
            self._check_unchanged("a copy")
        if self._batch or self._changed:
            return dict(vars(self))
        return vars(self) | {"_as_built": None, "_organisms": None}

    def save(self, path: str | os.PathLike[str]) -> None:
        self._check_unchanged("a file")
        super().save(path)

    def _ready(self, count: int) -> Organisms:
        if self._organisms is None or len(self._organisms.genome) != count:
            self._check_unchanged(f"a batch of {count}")
            self._organisms, self._as_built = self._alike(count, whole=True), None
        return self._organisms

    def _alike(self, count: int, *, whole: bool) -> Organisms:
        return Organisms(self.encoding, [self.genome] * count, [self.anatomy] * count, whole=whole)

    def reset(self, mask: np.ndarray | None = None) -> None:
        if self._organisms is not None and (mask is None or self._batch):
            self._organisms.reset(mask)
        if mask is None:
            self._batch = None

    def act(self, observation: Any) -> Any:
        actions = self.encoding.actions
        rows, batch = self.encoding.observations.rows(observation)
        if len(rows) == 0 or self._batch not in (None, len(rows)):
            raise ValueError(
                f"got {len(rows)} observations, not {self._batch or 'one or more'}: call reset() "
                "before changing the size of the batch"
            )
        values = self._ready(len(rows)).respond(rows)
        self._batch = len(rows)
        return actions.batch(values) if batch else actions.first(values)

    def replicated(self, count: int) -> Organisms | None:
        if self._changed or overrides(self, BIBController, "act", "reset"):
            return None
        return self._alike(count, whole=False)

    def spikes(self, observations: Sequence[Any]) -> Spikes:
        """All spikes of the episode in which `act` was given these observations, one a step.

        It is played again on a new network, so an episode under way is not disturbed.
        """
        self._check_unchanged("playing an episode again")
        organisms = self._alike(1, whole=True)
        recorded = organisms.brain.record()
        for observation in observations:
            rows, batch = self.encoding.observations.rows(observation)
            if batch:
                raise ValueError("spikes takes one episode: give one observation for each step")
            organisms.respond(rows)
        return recorded()
