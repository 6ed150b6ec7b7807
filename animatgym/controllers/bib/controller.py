"""A grown brain as a Controller."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from animatgym.checks import real
from animatgym.controllers.base import Controller
from animatgym.controllers.bib.anatomy import SENSOR
from animatgym.controllers.bib.cppn import CPPN
from animatgym.controllers.bib.network import Brain, Spikes
from animatgym.controllers.bib.organisms import Organisms, named, seen
from animatgym.controllers.lesions import Lesions
from animatgym.controllers.policy import AnyEncoding
from animatgym.fixed import Fixed
from animatgym.overrides import overrides


class BIBController(Fixed, Controller):
    """A grown brain, as `build` of its `encoding` gives it. Its `genome` is the CPPN, and its
    `anatomy` is what grew from that.
    """

    fixed = ("encoding", "genome", "anatomy")
    remedy = "build a new policy, with policy.encoding.build(cppn)"

    def __init__(self, encoding: AnyEncoding, genome: CPPN) -> None:
        super().__init__(encoding, genome)
        self.anatomy = encoding.grow(genome)
        self.nodes = len(self.anatomy)
        self._organisms: Organisms | None = None
        self._batch: int | None = None  # of the episodes under way
        self._batched = False  # whether those came as a batch
        self._held: Any = None  # as for `Brain`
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

    def to_data(self) -> dict[str, Any]:
        self._check_unchanged("storing it")
        return super().to_data()

    def _ready(self, count: int) -> Organisms:
        if self._organisms is None or len(self._organisms.genome) != count:
            self._check_unchanged(f"a batch of {count}")
            self._organisms, self._as_built = self._alike(count, whole=True), None
        return self._organisms

    def _alike(self, count: int, *, whole: bool) -> Organisms:
        genomes = [self.genome] * count
        return Organisms(
            self.encoding, genomes, [self.anatomy] * count, whole=whole, held=self._held
        )

    def reset(self, mask: np.ndarray | None = None) -> None:
        if self._organisms is not None and (mask is None or self._batch):
            self._organisms.reset(mask)
        if mask is None:
            self._batch = None
            self._batched = False

    def act(self, observation: Any) -> Any:
        actions = self.encoding.actions
        rows, batch = self.encoding.observations.rows(seen(self.encoding, observation))
        if len(rows) == 0 or self._batch not in (None, len(rows)):
            raise ValueError(
                f"got {len(rows)} observations, not {self._batch or 'one or more'}: call reset() "
                "before changing the size of the batch"
            )
        values = self._ready(len(rows)).respond(rows)
        self._batch = len(rows)
        self._batched = batch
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
            rows, batch = self.encoding.observations.rows(seen(self.encoding, observation))
            if batch:
                raise ValueError("spikes takes one episode: give one observation for each step")
            organisms.respond(rows)
        return recorded()

    def named_values(self) -> dict[str, np.ndarray]:
        """How often each neuron spiked in the last step, as "spikes_3" for neuron 3."""
        if self._batch is None or self._organisms is None:
            return named(np.zeros(len(self.anatomy), np.int32))
        counts = self._organisms.last_counts()
        return named(counts if self._batched else counts[0])

    def get_state(self) -> dict[str, Any]:
        """The time, each variable of `brain` by a name such as "neurons.V" or "sensory.w", in
        brian2's base units, the spikes under way, and the last step's `spikes`."""
        organisms = self._organisms if self._batch and self._organisms else self._ready(1)
        state = organisms.get_state()
        return state if self._batched else state | {"spikes": state["spikes"][0]}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Go on from a `state` that `get_state` gave, or change only some of its names. One
        number stands for all, and one episode's values for those of each in a batch."""
        count = self._batch or 1
        batched = self._batched
        if not self._batch and np.ndim(state.get("spikes", 0)) == 2:
            count = len(state["spikes"])
            batched = True
        self._ready(count).set_state(state)
        self._batch = count
        self._batched = batched

    def lesionable(self) -> dict[str, list[Any]]:
        """The neurons as `nodes` and the `links`, by their numbers in the anatomy, and the elements
        of the observation as `sensors`. A link that reaches a sensor does nothing anyway."""
        links = self.anatomy.links[self.anatomy.kinds[self.anatomy.links[:, 1]] != SENSOR]
        parts = super().lesionable()
        parts["nodes"] = list(range(len(self.anatomy)))
        parts["links"] = [tuple(link) for link in links.tolist()]
        return parts

    def apply_lesions(self, lesions: Lesions) -> None:
        """A node in the `lesions` fires regularly, so many times in each step; a link is cut."""
        self._check_unchanged("a lesion")
        if any(lesions.links.values()):
            raise ValueError("a BIB's link has no weight of its own to clamp: it can only be cut")
        interval = self.encoding.options["interval"]
        if lesions.nodes:
            self._held = np.full(len(self.anatomy), np.nan)
        for node, count in lesions.nodes.items():
            real(f"the spikes of node {node} in a step", count, 0, interval / self.encoding.dt)
            self._held[node] = 1000 * count / interval
        if lesions.links:
            pairs = [len(self.anatomy), 1]
            cut = np.isin(self.anatomy.links @ pairs, np.array(list(lesions.links)) @ pairs)
            vars(self)["anatomy"] = dataclasses.replace(
                self.anatomy, links=self.anatomy.links[~cut]
            )
        self._organisms = None
        self._as_built = None
