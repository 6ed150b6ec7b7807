"""Which panels a policy and an env get, and the figures and files that are made of them."""

from __future__ import annotations

import contextlib
import copy
import io
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, overload

import gymnasium as gym
from matplotlib.figure import Figure, FigureBase
from matplotlib.text import Text

from animatgym import checks, files
from animatgym.controllers import Encoding, lesions_of
from animatgym.controllers.bib import BIBController
from animatgym.controllers.citrus import CiTRuSController
from animatgym.controllers.gasnet import GasNetController
from animatgym.envs.feed import FeedGrid
from animatgym.envs.gantry import Gantry
from animatgym.envs.pattern import Pattern
from animatgym.episodes.players import AnyPolicy, Function, Model, Policy, as_policy, check_policy
from animatgym.evolve import Task
from animatgym.views import bib, citrus, gasnet, generic, gif, style, worlds
from animatgym.views.episode import MAX_FRAMES, Panel, Probes, Recording, Update, record
from animatgym.views.inline import Picture, PicturePath
from animatgym.views.scores import task_for
from animatgym.views.style import blank, styled

STEPS, MAX_STEPS = 2000, 100_000
WIDTH, HEADING = 9.6, 0.35  # inches
PNG_DPI = 200

Where = Task | str | gym.Env | None
Strip = Sequence[Panel]


class _World(NamedTuple):
    probe: Callable[[Any], Any]
    row: Strip
    frame: Callable[[], Any] = lambda: None


class _Brain(NamedTuple):
    probe: Callable[[Any], Any]
    rows: Sequence[Strip]  # the network's panel comes first
    activity: Strip
    network: Callable[[FigureBase, Any], None] | None = None
    steps: int = STEPS


def _world(env: gym.Env) -> _World:
    inner = env.unwrapped
    if isinstance(inner, Gantry):
        return _World(lambda _: (inner.state, inner.camera()), worlds.GANTRY)
    if isinstance(inner, FeedGrid):
        return _World(lambda _: (inner.field, inner.position), worlds.FEED)
    if isinstance(inner, Pattern):
        return _World(lambda _: inner.state["recent"] & 1, worlds.PATTERN)
    plain = _World(lambda seen: generic.sample(env.observation_space, seen), generic.WORLD)
    if env.render_mode != "rgb_array":
        return plain
    return plain._replace(frame=lambda: generic.render(env))


def _brain(policy: Policy) -> _Brain:
    if isinstance(policy, GasNetController):
        rows = [[gasnet.NETWORK, *gasnet.ACTIVITY]]
        return _Brain(lambda _: gasnet.probe(policy), rows, gasnet.ACTIVITY, gasnet.network)
    if isinstance(policy, CiTRuSController):
        rows = [[citrus.NETWORK], citrus.ACTIVITY]
        return _Brain(lambda _: citrus.probe(policy), rows, citrus.ACTIVITY, citrus.network)
    if isinstance(policy, BIBController):
        rows = [[bib.NETWORK, *bib.ACTIVITY], bib.SLICES]
        return _Brain(copy.deepcopy, rows, bib.ACTIVITY, bib.network, bib.most_steps(policy))
    return _Brain(lambda _: generic.memory(policy), [generic.MEMORY], generic.MEMORY)


@contextlib.contextmanager
def opened(policy: Policy, task: Where) -> Iterator[tuple[gym.Env, str]]:
    """The env, able to render if it can be made so, and its name."""
    with contextlib.ExitStack() as stack:
        if isinstance(task, gym.Env):
            env, name = task, None
        else:
            task = task_for(policy, task)
            if task.vector_env:
                raise ValueError("a vector env cannot be drawn: give an env that is like one copy")
            source, name = task.source, task.name
            modes = source.example.metadata.get("render_modes", ())
            drawn = None
            if source.example.render_mode is None and "rgb_array" in modes and not source.shared:
                with contextlib.suppress(TypeError):  # a function that takes no render_mode
                    drawn = task.make(render_mode="rgb_array")
            env = drawn or source.new()
            stack.callback(source.close, env)
        yield env, name or (env.spec.id if env.spec else type(env.unwrapped).__name__)


class Scene(NamedTuple):
    """An episode as a figure, which stands at the last moment until `update` moves it."""

    figure: Figure
    update: Update
    episode: Recording


def scene(
    policy: AnyPolicy, task: Where, seed: int, steps: int | None, only: str | None = None
) -> Scene:
    """Play an episode and draw it: all of it, or `only` the "world" or the "activity"."""
    policy = as_policy(policy)
    brain, seed = _brain(policy), checks.whole("seed", seed, 0, 2**64 - 1)
    steps = brain.steps if steps is None else checks.whole("steps", steps, 1, MAX_STEPS)
    with opened(policy, task) as (env, name):
        check_policy(env, policy)
        world = _world(env)
        episode = record(env, policy, seed, steps, Probes(world.probe, brain.probe, world.frame))
        if all(frame is not None for frame in episode.frames.values()):
            world = world._replace(row=[generic.RENDERED, *world.row])
        if episode.brain[-1] is None:
            if only == "activity":
                raise ValueError(
                    "this controller has no activity to draw: give it a `memory` array"
                )
            brain = brain._replace(rows=[])
        rows = {None: [world.row, *brain.rows], "world": [world.row], "activity": [brain.activity]}
        return _draw(episode, rows[only], None if only else _heading(episode, name, seed))


def _heading(episode: Recording, task: str, seed: int) -> str:
    encoding = getattr(episode.policy, "encoding", None)
    name = (
        episode.policy.name
        if isinstance(episode.policy, Function | Model)
        else type(episode.policy).__name__
    )
    if isinstance(encoding, Encoding):
        variant = encoding.options.get("variant")
        name = type(encoding).__name__ + (f" ({variant})" if variant else "")
        name = f"Lesioned {name}" if lesions_of(encoding) else name
    who = textwrap.shorten(f"{name:.40} on {task:.40}", 60, placeholder="\N{HORIZONTAL ELLIPSIS}")
    end = ", success" if episode.success else "" if episode.ended else " so far"
    return f"{who}, seed {seed}: return {round(sum(episode.rewards), 3):g}{end}"


def _draw(episode: Recording, rows: Sequence[Strip], heading: str | None) -> Scene:
    heights = [max(panel.height for panel in row) for row in rows]
    width = WIDTH if heading else sum(panel.width for panel in rows[0])
    figure = blank(width, sum(heights) + (HEADING if heading else 0))
    updates = []
    strips = figure.subfigures(len(rows), squeeze=False, height_ratios=heights)
    for strip, row in zip(strips.flat, rows, strict=True):
        parts = strip.subfigures(1, len(row), squeeze=False, width_ratios=[p.width for p in row])
        updates += [panel.draw(part, episode) for panel, part in zip(row, parts.flat, strict=True)]
    if heading:
        style.heading(figure, heading)
        clock = figure.text(0.99, 1 - 0.09 / figure.get_figheight(), "", ha="right", va="top")
        updates.append(lambda moment: _tick(clock, moment, episode))

    def update(moment: int) -> list[Any]:
        return [artist for one in updates for artist in one(moment)]

    update(episode.steps)
    return Scene(figure, update, episode)


def _tick(clock: Text, moment: int, episode: Recording) -> list[Any]:
    clock.set_text(f"step {moment:,} of {'' if episode.ended else 'the first '}{episode.steps:,}")
    return [clock]


@overload
def show(
    policy: AnyPolicy,
    task: Where = None,
    out: files.StrPath = "policy.gif",
    seed: int = 0,
    *,
    steps: int | None = None,
    frames: int = 100,
) -> Path: ...


@overload
def show(
    policy: AnyPolicy,
    task: Where = None,
    *,
    out: None,
    seed: int = 0,
    steps: int | None = None,
    frames: int = 100,
) -> Picture: ...


@styled()
def show(
    policy: AnyPolicy,
    task: Where = None,
    out: files.StrPath | None = "policy.gif",
    seed: int = 0,
    *,
    steps: int | None = None,
    frames: int = 100,
) -> Path | Picture:
    """Write one episode to `out`: animated in a .gif, or at its last step in a .png.

    It returns the path, which a notebook shows as the picture. With `out=None` it writes nothing,
    and returns the animation as a `Picture`.

    Args:
        policy: anything that `animatgym.rollout` takes. It is reset and run.
        task: a Task, a task's name, a Gymnasium id or an env; by default the policy's own.
        seed: the episode's, as in `env.reset`.
        steps: stop after so many. By default 2,000, or for a BIB at most 25 s of spiking.
        frames: the most in a GIF, after its first. A longer episode skips steps evenly.
    """
    suffix = ".gif" if out is None else Path(out).suffix.lower()
    if suffix not in (".gif", ".png"):
        raise ValueError(f"cannot write a picture to {out}: end its name in .gif or .png")
    frames = checks.whole("frames", frames, 1, MAX_FRAMES)
    figure, update, episode = scene(policy, task, seed, steps)
    if suffix == ".gif":
        moments = episode.moments(frames)
        # About 7 s in all, in the hundredths of a second that a GIF counts in.
        content = gif.animate(figure, update, moments, 10 * min(700 // len(moments), 40))
    else:
        figure.savefig(file := io.BytesIO(), format="png", dpi=PNG_DPI)
        content = file.getvalue()
    picture = Picture(content, suffix[1:], round(figure.bbox.width))
    if out is None:
        return picture
    files.write_atomically(out, content)
    path = PicturePath(out)
    path.picture = picture
    return path


@styled()
def episode_figure(
    policy: AnyPolicy, task: Where = None, seed: int = 0, *, steps: int | None = None
) -> Figure:
    """All that `show` draws, at the last step.

    Args:
        policy, task, seed, steps: as for `show`.
    """
    return scene(policy, task, seed, steps).figure


@styled()
def world_figure(
    policy: AnyPolicy, task: Where = None, seed: int = 0, *, steps: int | None = None
) -> Figure:
    """The env alone: the arena and the camera, the path over the feed, or a pattern and its
    target. For any other env, its own picture and the observations, actions and return.

    Args:
        policy, task, seed, steps: as for `show`.
    """
    return scene(policy, task, seed, steps, "world").figure


@styled()
def activity_figure(
    policy: AnyPolicy, task: Where = None, seed: int = 0, *, steps: int | None = None
) -> Figure:
    """The controller over time: a GasNet's outputs and gases, y and g of CiTRuS, a BIB's spikes,
    or the `memory` of any other.

    Args:
        policy, task, seed, steps: as for `show`.
    """
    return scene(policy, task, seed, steps, "activity").figure


@styled()
def network_figure(policy: AnyPolicy) -> Figure:
    """The network of a `policy`: a GasNet on its plane with every cloud at full strength, a CiTRuS
    graph, or a BIB in 3D.
    """
    brain = _brain(as_policy(policy))
    if brain.network is None:
        raise ValueError(
            f"there is no picture of a {type(policy).__name__}'s network: use episode_figure"
        )
    panel = brain.rows[0][0]
    figure = blank(panel.width, panel.height + 0.2)
    brain.network(figure, policy)
    return figure
