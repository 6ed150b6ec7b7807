"""The environments that have pictures of their own: the gantry, the feed plane and patterns."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import FigureBase
from matplotlib.patches import Circle, Patch, Polygon, Rectangle, Wedge

from animatgym.controllers.gasnet import GasNetController
from animatgym.controllers.gasnet.structure import wiring
from animatgym.envs import feed, gantry_picture
from animatgym.envs.gantry_kernels import BREADTH, FIELD_OF_VIEW, LENGTH, RADIUS, SIDE, WALL_HEIGHT
from animatgym.views import traces
from animatgym.views.episode import Panel, Recording, Update
from animatgym.views.gif import Overlay
from animatgym.views.style import BLUE, GREY, INK, ORANGE, RED, SKY, key, legend, legend_below

MAX_PIXEL_LABELS = 20


def _arena(part: FigureBase, episode: Recording) -> Update:
    """From above, with the shapes' wall folded flat."""
    env: Any = episode.env.unwrapped
    states = np.array([state for state, _ in episode.world])
    x, y, ax = states["x"], states["y"], part.add_subplot(aspect="equal")
    floor: Any = ax.add_artist(
        Rectangle((0, 0), LENGTH, BREADTH, fc="#F3F3F3", ec=INK, clip_on=False)
    )
    ax.add_artist(Rectangle((0, BREADTH), LENGTH, WALL_HEIGHT, color=INK, clip_on=False))
    for corners in gantry_picture.shapes(states[0]):
        ax.add_artist(Polygon(corners, fc="white"))
    goal = states["triangle_x"][0], BREADTH
    ax.add_artist(Wedge(goal, float(env.params["reach"]), 180, 360, fc="white", ec=INK, ls=":"))
    ax.plot(x[0], y[0], "x", color=INK)
    (path,) = ax.plot([], [], color=BLUE, linewidth=1.6)
    view, body = Wedge((0, 0), 30, 0, 0, fc=SKY, alpha=0.45), Circle((0, 0), RADIUS, fc=ORANGE)
    for patch in (view, body):
        ax.add_artist(patch).set(zorder=3, in_layout=False)
    body.set_edgecolor(INK)
    view.set_clip_path(floor)
    ax.set(xlim=(0, LENGTH), ylim=(0, BREADTH + WALL_HEIGHT), xlabel="x (cm)", ylabel="y (cm)")
    ax.set(xticks=[0, 50, 100, 150], yticks=[0, 50, 100], title="Arena")
    keys = [
        key("robot", marker="o", mfc=ORANGE, ms=8),
        Patch(fc=SKY, alpha=0.45, label="view"),
        key("path", BLUE, linewidth=1.6),
        key("start", marker="x"),
        key("goal", linestyle=":"),
    ]
    legend(ax, keys)

    def update(moment: int) -> list[Any]:
        path.set_data(x[: moment + 1], y[: moment + 1])
        here, heading = (x[moment], y[moment]), 360 * states["heading"][moment]
        half = math.degrees(FIELD_OF_VIEW) / 2
        view.set(center=here, theta1=heading - half, theta2=heading + half)
        body.set_center(here)
        return [path, view, body]

    return update


def _pixels(episode: Recording) -> dict[int, list[int]]:
    """The pixels that the policy reads, each with the live GasNet nodes that read it."""
    env: Any = episode.env.unwrapped
    policy = episode.policy
    if episode.env.observation_space != env.observation_space:
        return {}  # a wrapper has changed what the elements are
    if not isinstance(policy, GasNetController):
        observed = env.elements[: env.observation_space.low.size]
        return {} if env.params["whole_image"] else {pixel: [] for pixel in observed.tolist()}
    sensors, readers = policy.parameters["sensor"], dict[int, list[int]]()
    for node in np.flatnonzero((sensors >= 0) & wiring(policy).live).tolist():
        readers.setdefault(int(env.elements[sensors[node]]), []).append(node)
    return readers


def _camera(part: FigureBase, episode: Recording) -> Update:
    ax, pixels = part.add_subplot(), _pixels(episode)
    # The camera's 16 greys. Finer ones cannot be seen, and would double the size of a GIF.
    image = ax.imshow(episode.world[0][1], colormaps["gray"].resampled(16), vmin=-8.5, vmax=263.5)
    rows, columns = np.divmod(list(pixels), SIDE)
    size = 42 if len(pixels) <= MAX_PIXEL_LABELS else 22
    marks: list[Any] = [
        ax.scatter(columns, rows, size, "none", marker="s", edgecolors=ORANGE, lw=size / 24)
    ]
    for row, column, nodes in zip(rows, columns, pixels.values(), strict=True):
        if nodes and len(pixels) <= MAX_PIXEL_LABELS:
            side = 1 if column < SIDE * 0.8 else -1
            text = ", ".join(map(str, nodes[:3])) + (", \N{HORIZONTAL ELLIPSIS}" * (len(nodes) > 3))
            look: Any = {"ha": "left" if side > 0 else "right", "va": "center", "size": 8}
            box = {"fc": ORANGE, "ec": "none", "pad": 1}
            place = column + 1.9 * side, np.clip(row, 1, SIDE - 2)
            marks.append(ax.text(*place, text, weight="bold", bbox=box, zorder=4, **look))
    ticks = [0, SIDE // 2, SIDE - 1]
    ax.set(xlabel="column", ylabel="row", xticks=ticks, yticks=ticks)
    ax.spines[:].set(visible=True, color=GREY)
    named = "the sensors' pixels" if any(pixels.values()) else "the observed pixels"
    ax.set_title(f"Camera, with {named}" if pixels else "Camera")
    fixed = Overlay([*ax.spines.values(), *marks])

    def update(moment: int) -> list[Any]:
        image.set_data(episode.world[moment][1])
        return [image, fixed]

    return update


def _feed(part: FigureBase, episode: Recording) -> Update:
    fields, places = (np.array(column) for column in zip(*episode.world, strict=True))
    before, now = part.subplots(1, 2, sharey=True)
    for ax, title in ((before, "Feed at the start"), (now, "Feed left, and the path")):
        extent = (0, feed.SIDE, 0, feed.SIDE)
        image = ax.imshow(fields[0].T, "Greens", vmin=0, vmax=1, origin="lower", extent=extent)
        ax.set(title=title, xlabel="x (cells)", xlim=extent[:2], ylim=extent[2:])
        ax.spines[:].set(visible=True, color=GREY)
    before.set_ylabel("y (cells)")
    part.colorbar(image, now.inset_axes((1.04, 0, 0.05, 1)), label="feed in a cell")
    # A dark line on a white one shows over any amount of feed.
    under, over = now.plot([], [], "w-", [], [], ".-", mec=INK, mfc=INK, ms=4)
    under.set_linewidth(3)
    over.set_color(INK)
    (start,) = now.plot(*places[0], "X", mec=INK, mfc="white", ms=8)
    (body,) = now.plot([], [], "o", mec=INK, mfc=ORANGE, ms=9)
    for line in (under, over, start, body):
        line.set(clip_on=False, in_layout=False, zorder=3)  # the path can run along an edge
    keys = [key("start", marker="X", mfc="white"), key("organism", marker="o", mfc=ORANGE)]
    legend_below(part, [*keys, key("path, with a dot for each step", marker=".", linestyle="-")])

    def update(moment: int) -> list[Any]:
        image.set_data(fields[moment].T)
        for line in (under, over):
            line.set_data(*places[: moment + 1].T)
        body.set_data(*places[moment : moment + 1].T)
        return [image, *now.spines.values(), under, over, start, body]

    return update


def _harvest(part: FigureBase, episode: Recording) -> Update:
    ax = part.add_subplot(ylabel="feed")
    return traces.earnings(ax, episode.rewards, "Harvest so far")


def _pattern(part: FigureBase, episode: Recording) -> Update:
    env: Any = episode.env.unwrapped
    ax, edges = part.add_subplot(), np.arange(episode.steps + 1)
    target, output = env.target[: episode.steps], np.array(episode.world[1:], bool)
    rows = {"target": (target, GREY), "output": (output, BLUE), "wrong": (output != target, RED)}
    for row, (bits, colour) in enumerate(rows.values()):
        floor = float(traces.height(row, np.zeros(())))
        ax.stairs(traces.height(row, bits), edges, baseline=floor, fill=True, color=colour, lw=0)
        ax.axhline(floor, color=colour, linewidth=0.8)
    ax.set_yticks(-np.arange(3), list(rows))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ones, matches = env.params["ones"], (output == target).sum()
    wanted = f"{ones}:{env.params['period'] - ones}"
    ax.set(ylim=(-2.6, 0.5), title=f"Pattern {wanted}: {matches:,} of {len(target):,} steps match")
    return traces.timeline(ax, episode.steps)


GANTRY = [Panel(_arena, 5.2, 3.2), Panel(_camera, 4.4, 3.2)]
FEED = [Panel(_feed, 6.4, 3.4), Panel(_harvest, 3.2, 3.4)]
PATTERN = [Panel(_pattern, 9.6, 1.8)]
