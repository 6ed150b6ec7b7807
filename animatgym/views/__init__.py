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
from animatgym.views.inline import Picture
from animatgym.views.lesions import lesion_figure, lesion_table
from animatgym.views.maps import map_figure
from animatgym.views.phase import phase_figure, phase_table
from animatgym.views.sweeps import map_table

__all__ = [
    "Picture",
    "activity_figure",
    "cppn_figure",
    "episode_figure",
    "fitness_figure",
    "lesion_figure",
    "lesion_table",
    "map_figure",
    "map_table",
    "network_figure",
    "phase_figure",
    "phase_table",
    "show",
    "world_figure",
]
