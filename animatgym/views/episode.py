"""One episode, recorded for drawing, and the panels that draw it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym
from matplotlib.artist import Artist
from matplotlib.figure import FigureBase

from animatgym.episodes import loop
from animatgym.episodes.copies import Copies
from animatgym.episodes.players import Policy
from animatgym.episodes.source import Given

MAX_FRAMES = 256


@dataclass
class Recording:
    """Lists by moment have an entry for the start, and then one after each step."""

    env: gym.Env
    policy: Any
    world: list[Any] = field(default_factory=list)  # by moment
    brain: list[Any] = field(default_factory=list)  # by moment
    actions: list[Any] = field(default_factory=list)  # by step
    rewards: list[float] = field(default_factory=list)  # by step
    #: The moments that an animation can show, each with what `Probes.frame` gave.
    frames: dict[int, Any] = field(default_factory=dict)
    ended: bool = False
    success: bool = False

    @property
    def steps(self) -> int:
        return len(self.rewards)

    def moments(self, most: int) -> list[int]:
        """At most so many evenly spaced frames from the start, and then the last one."""
        *earlier, last = self.frames
        return [*earlier[:: -(-len(earlier) // most)], last]


#: Sets a panel's moving parts to a moment and returns them, always the same ones, lowest first.
Update = Callable[[int], Sequence[Artist]]


class Panel(NamedTuple):
    """`draw` fills a part of a figure. The size is in inches."""

    draw: Callable[[FigureBase, Recording], Update]
    width: float
    height: float


def still(moment: int) -> Sequence[Artist]:
    """The update of a panel in which nothing moves."""
    return ()


class Probes(NamedTuple):
    """What to record. The first two get the observation; `frame` is for what is slow or large."""

    world: Callable[[Any], Any]
    brain: Callable[[Any], Any]
    frame: Callable[[], Any]


def record(env: gym.Env, policy: Policy, seed: int, steps: int, probes: Probes) -> Recording:
    """Play at most `steps` steps of the episode that `rollout` plays for this seed."""
    episode, stride = Recording(env, policy), 1
    world = Copies(Given(env), env, 1, (), batched=False, repeats=False)
    for moment, (observation, action) in enumerate(loop.steps(world, policy, [seed])):
        if moment:
            episode.actions.append(copy.deepcopy(action))
            episode.rewards.append(float(world.reward))
        episode.ended, episode.success = not world.left, world.successes[0]
        episode.world.append(probes.world(observation))
        episode.brain.append(probes.brain(observation))
        last = episode.ended or moment == steps
        # The length is not known in advance, so the frames are thinned as they come.
        if len(episode.frames) == MAX_FRAMES and (last or moment % stride == 0):
            stride *= 2
            episode.frames = {t: x for t, x in episode.frames.items() if t % stride == 0}
        if last or moment % stride == 0:
            # If there was no frame at first, there is no use in asking again.
            blank = moment > 0 and episode.frames[0] is None
            episode.frames[moment] = None if blank else probes.frame()
        if last:
            break
    return episode
