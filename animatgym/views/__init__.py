"""Pictures of policies, networks and evolution. They need no display, and never use pyplot."""

from animatgym.views.bib import cppn_figure
from animatgym.views.figures import (
    activity_figure,
    episode_figure,
    network_figure,
    show,
    world_figure,
)
from animatgym.views.fitness import fitness_figure

__all__ = [
    "activity_figure",
    "cppn_figure",
    "episode_figure",
    "fitness_figure",
    "network_figure",
    "show",
    "world_figure",
]
