"""Controllers that are made of others, which give any encoding its defaults."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from animatgym.controllers.lesions import Lesions, lesions_of
from animatgym.controllers.policy import AnyEncoding, Controller, Genome, Population
from animatgym.controllers.spaces import BadObservation
from animatgym.controllers.spaces.parts import Unbatched, at, nested, parts, stacked

T = TypeVar("T")


class Separate(Population):
    """A controller for each row, each acting on its own observation."""

    def __init__(self, encoding: AnyEncoding, genomes: Sequence[Genome]) -> None:
        super().__init__(encoding, genomes)
        self.controllers = [encoding.build(genome) for genome in self.genome]
        self.nodes = np.array([getattr(one, "nodes", 0) for one in self.controllers])
        self._actions: list[Any] = []
        self.reset()

    def reset(self, mask: np.ndarray | None = None) -> None:
        for i in np.flatnonzero(self.chosen(mask)).tolist():
            self.controllers[i].reset()
            self.running[i] = True

    def act(self, observation: Any) -> Any:
        space, count = self.encoding.observation_space, len(self.controllers)
        if len(at(observation, parts(space)[0][0])) != count:
            raise BadObservation(f"this population takes a batch of {count} observations")
        each = Unbatched(space, observation) if nested(space) else observation
        actions, controllers = self._actions, self.controllers
        if not actions:
            self._check_apart([each[i] for i in range(min(count, 16))])
            actions.extend(controllers[i].act(each[i]) for i in range(count))
        else:
            for i in np.flatnonzero(self.running).tolist():
                actions[i] = controllers[i].act(each[i])
        return stacked(self.encoding.action_space, actions)

    def _check_apart(self, observations: list[Any]) -> None:
        """It is common to load each genome into one shared network, which rows cannot do."""

        def actions(controller: Controller) -> list[Any]:
            controller.reset()
            taken = [stacked(self.encoding.action_space, [controller.act(o)]) for o in observations]
            controller.reset()
            return taken

        shared = len(set(map(id, self.controllers))) < len(self.controllers)
        if not shared and self.genome[0] is not self.genome[-1]:
            first = actions(self.controllers[0])
            again, once_more = (actions(self.encoding.build(self.genome[0])) for _ in range(2))
            repeats = data_equivalence(again, once_more, exact=True)
            shared = repeats and not data_equivalence(first, again, exact=True)
        if shared:
            raise ValueError(
                f"the controllers of {self.encoding.name} share one network, so they cannot run "
                "side by side: let `build` give each its own, or define `build_many`"
            )


class Forwarding(Controller):
    """Passes everything on to another controller, once a subclass has changed the observation."""

    def __init__(self, encoding: AnyEncoding, inner: Controller) -> None:
        super().__init__(encoding, inner.genome)
        self.inner = inner
        self.nodes = inner.nodes

    def __getattr__(self, name: str) -> Any:
        if name == "inner" or name.startswith(("__", "_lesions")):  # "inner" while it is copied
            raise AttributeError(name)
        return getattr(self.inner, name)

    def reset(self, mask: np.ndarray | None = None) -> None:
        return self.inner.reset() if mask is None else self.inner.reset(mask)

    def named_values(self) -> dict[str, np.ndarray]:
        return self.inner.named_values()

    def get_state(self) -> dict[str, Any]:
        return self.inner.get_state()

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.inner.set_state(state)

    def lesionable(self) -> dict[str, list[Any]]:
        return self.inner.lesionable()

    def apply_lesions(self, lesions: Lesions) -> None:
        self.inner.apply_lesions(lesions)


class Normalizing(Forwarding):
    """Gives another controller each Box of the observation normalised."""

    @classmethod
    def around(
        cls, encoding: AnyEncoding, build: Callable[[T], Controller], genes: T
    ) -> Controller:
        return cls(encoding, build(genes))

    def act(self, observation: Any) -> Any:
        return self.inner.act(self.encoding.observations.normalize_boxes(observation))


class Lesioned(Forwarding):
    """Gives another controller the observation with the encoding's sensors held."""

    def __init__(self, encoding: AnyEncoding, inner: Controller) -> None:
        super().__init__(encoding, inner)
        self.task = inner.task
        self.notes = inner.notes
        self._holder = encoding.observations.holder(lesions_of(encoding).sensors)

    def act(self, observation: Any) -> Any:
        return self.inner.act(self._holder(observation))

    def replicated(self, count: int) -> Controller | None:
        rows = self.inner.replicated(count)
        return None if rows is None else Lesioned(self.encoding, rows)
