"""Pictures for any env and any controller."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from matplotlib.figure import FigureBase
from PIL import Image

from animatgym.views import traces
from animatgym.views.episode import Panel, Recording, Update
from animatgym.views.style import some_of

MAX_ROWS, MAX_SIDE = 12, 400


def spaced(total: int, most: int = MAX_ROWS) -> np.ndarray:
    """At most so many of the numbers below `total`, evenly spaced."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(int)


def sample(space: gym.Space, value: Any) -> tuple[int, np.ndarray]:
    """How many numbers an observation or action has, and the few of them that get a trace."""
    if isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete):
        numbers = np.ravel(value)
    else:
        numbers = np.asarray(spaces.flatten(space, value) if space.is_np_flattenable else [])
    return len(numbers), numbers[spaced(len(numbers))].astype(float)


def memory(policy: object) -> tuple[int, np.ndarray] | None:
    """As `sample`, for the `memory` of a controller that has one as an array of numbers."""
    values = getattr(policy, "memory", None)
    if not (isinstance(values, np.ndarray) and values.dtype.kind in "biuf" and values.size):
        return None
    return values.size, values.ravel()[spaced(values.size)].astype(float)


def render(env: gym.Env) -> np.ndarray | None:
    """The env's own picture, made small, if it has one."""
    try:
        image = Image.fromarray(np.asarray(env.render()).astype(np.uint8)).convert("RGB")
    except Exception as error:  # such as a missing pygame, or OpenGL with no display
        logging.getLogger("animatgym").warning("The env's own picture is left out: %s", error)
        return None
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    return np.array(image)


def _rendered(part: FigureBase, episode: Recording) -> Update:
    ax = part.add_subplot(title="Environment")
    ax.set_axis_off()
    image = ax.imshow(episode.frames[0], interpolation="antialiased")

    def update(moment: int) -> list[Any]:
        image.set_data(episode.frames[moment])
        return [image]

    return update


def _signals(part: FigureBase, title: str, samples: Sequence[Any]) -> Update:
    """The traces of what `sample` gave at each moment. A moment with other numbers is a gap."""
    ax, (total, last) = part.add_subplot(), samples[-1] or (0, np.zeros(0))
    if total:
        values = [one[1] if one and one[0] == total else last * np.nan for one in samples]
        traces.stack(ax, np.array(values), list(map(str, spaced(total))))
    else:
        ax.set_yticks([])
    ax.set_title(title + (some_of(len(last), total, "elements") if total else " (no numbers)"))
    return traces.timeline(ax, len(samples) - 1)


def _observations(part: FigureBase, episode: Recording) -> Update:
    return _signals(part, "Observation", episode.world)


def _actions_and_return(part: FigureBase, episode: Recording) -> Update:
    samples = [sample(episode.env.action_space, action) for action in episode.actions]
    above, below = part.subfigures(2, squeeze=False, height_ratios=[3 + len(samples[0][1]), 4]).flat
    # An action is drawn at the end of its step, beside the state that it led to.
    actions = _signals(above, "Action", [None, *samples])
    earnings = traces.earnings(below.add_subplot(), episode.rewards, "Return so far")
    return lambda moment: [*actions(moment), *earnings(moment)]


def _memory(part: FigureBase, episode: Recording) -> Update:
    return _signals(part, "The controller's memory", episode.brain)


RENDERED = Panel(_rendered, 2.6, 3.4)
WORLD = [Panel(_observations, 3.6, 3.4), Panel(_actions_and_return, 3.4, 3.4)]
MEMORY = [Panel(_memory, 9.6, 2.8)]
