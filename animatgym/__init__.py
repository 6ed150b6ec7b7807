"""Environments, controllers and evolution for evolutionary robotics."""

from animatgym import envs
from animatgym.controllers import Controller, Encoding
from animatgym.controllers.store import load
from animatgym.episodes import EnvError, rollout
from animatgym.evolve import Task, evaluate, get_task, normalize, score
from animatgym.recording import record

__version__ = "0.2.0"

__all__ = [
    "Controller",
    "Encoding",
    "EnvError",
    "Task",
    "envs",
    "evaluate",
    "get_task",
    "load",
    "normalize",
    "record",
    "rollout",
    "score",
]
