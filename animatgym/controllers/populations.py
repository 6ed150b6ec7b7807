"""Controllers for many genomes at once, in which row i of each batch is genome i's."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import concatenate, create_empty_array

from animatgym.controllers.base import Controller, Encoding, Genome
from animatgym.controllers.spaces import BadObservation
from animatgym.controllers.spaces.parts import Unbatched, at, nested, parts


class Population(Controller):
    """A base for what `build_many` gives. Its `genome` is the tuple of the genomes."""

    def __init__(self, encoding: Encoding, genomes: Sequence[Genome]) -> None:
        super().__init__(encoding, tuple(genomes))
        if not self.genome:
            raise ValueError("a population needs at least one genome")

    @functools.cached_property
    def running(self) -> np.ndarray:
        """A bool for each row. Evaluation clears those whose episodes have ended, whose actions
        are then ignored, so that `act` need not work them out. `reset` sets them again."""
        return np.ones(len(self.genome), bool)

    def rows(self, observations: Any) -> np.ndarray:
        """A batch as a flat, unscaled observation for each genome."""
        rows, batch = self.encoding.observations.rows(observations)
        if not batch or len(rows) != len(self.genome):
            got = len(rows) if batch else "a single one"
            raise BadObservation(
                f"this population takes {len(self.genome)} observations, not {got}"
            )
        return rows

    def chosen(self, mask: np.ndarray | None) -> np.ndarray:
        """What `reset` was given, as a bool for each row."""
        return check_mask(np.ones(len(self.genome)) if mask is None else mask, len(self.genome))

    def save(self, path: str | os.PathLike[str]) -> None:
        raise ValueError("a file holds one policy: save encoding.build(genome) for each genome")


def check_mask(mask: Any, count: int) -> np.ndarray:
    """The `mask` of a `reset`, as bools."""
    if np.size(mask) != count:
        raise ValueError(f"the mask must have shape ({count},), not {np.shape(mask)}")
    return np.ravel(mask).astype(bool)


class Separate(Population):
    """A controller for each row, each acting on its own observation."""

    def __init__(self, encoding: Encoding, genomes: Sequence[Genome]) -> None:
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


def stacked(space: Any, actions: Sequence[Any]) -> Any:
    """Actions as a batch."""
    if nested(space):
        empty: Any = create_empty_array(space, len(actions))
        return concatenate(space, actions, empty)
    return np.array(actions)
