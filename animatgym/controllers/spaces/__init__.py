"""Any observation as a row of numbers, and outputs in -1..1 as any action."""

from animatgym.controllers.spaces.actions import Actions, to_action, unload
from animatgym.controllers.spaces.observations import BadObservation, Observations, scaled
from animatgym.controllers.spaces.parts import HasSpaces, Spaces, spaces_of

__all__ = [
    "Actions",
    "BadObservation",
    "HasSpaces",
    "Observations",
    "Spaces",
    "scaled",
    "spaces_of",
    "to_action",
    "unload",
]
