"""Environments, controllers and evolution for evolutionary robotics."""

from animatgym import envs
from animatgym.controllers import Controller, Encoding
from animatgym.controllers.store import load
from animatgym.evolve import Task, evaluate, get_task, score
from animatgym.rollout import rollout

__version__ = "0.1.0"

__all__ = [
    "Controller",
    "Encoding",
    "Task",
    "envs",
    "evaluate",
    "get_task",
    "load",
    "rollout",
    "score",
]
