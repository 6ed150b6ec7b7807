"""The spec of an env that truncates its own episodes."""

from __future__ import annotations

import dataclasses
import sys

from gymnasium.envs.registration import EnvSpec


class KernelSpec(EnvSpec):
    """An EnvSpec whose `max_episode_steps` is the env's own `steps`, unless a TimeLimit set it.

    Gymnasium has one field for two things. It tells wrappers and libraries how long an episode is,
    and it tells `gym.make` to add a TimeLimit, which would cut `gym.make(spec, steps=500)` short.
    So the code that makes envs reads only the limit of a real TimeLimit, which `vars` holds.
    """

    steps: int | None = None

    @classmethod
    def of(cls, spec: EnvSpec, steps: int) -> KernelSpec:
        made = cls(spec.id)
        vars(made).update(vars(spec), steps=steps)
        return made

    @property
    def max_episode_steps(self) -> int | None:
        limit = vars(self)["max_episode_steps"]
        making = sys._getframe(1).f_globals.get("__name__") in (EnvSpec.__module__, "dataclasses")
        return self.steps if limit is None and not making else limit

    @max_episode_steps.setter
    def max_episode_steps(self, limit: int | None) -> None:
        vars(self)["max_episode_steps"] = limit

    def __eq__(self, other: object) -> bool:
        """A spec equals what `from_json` makes of it, which is a plain EnvSpec."""
        if not isinstance(other, EnvSpec):
            return NotImplemented
        return all(vars(self)[f.name] == vars(other)[f.name] for f in dataclasses.fields(EnvSpec))
