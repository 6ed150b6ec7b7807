"""`show` beside matplotlib's own way to write the same GIF."""

import tempfile
from pathlib import Path

from matplotlib.animation import FuncAnimation, PillowWriter

import animatgym as ag
from animatgym.views import show
from animatgym.views.figures import scene
from animatgym.views.style import styled
from benchmarks.common import Row, seconds, table

FRAMES = 50


def plain(policy, out):
    """The same episode, figure and frames. The layout is worked out only once, as in `show`."""
    with styled():
        figure, update, episode = scene(policy, None, 0, None)
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
        animation = FuncAnimation(figure, update, episode.moments(FRAMES))
        animation.save(out, PillowWriter(fps=10))


def compare(name, folder):
    policy, ours, theirs = ag.load(name), folder / "ours.gif", folder / "theirs.gif"
    times = seconds(
        lambda: show(policy, out=ours, frames=FRAMES), lambda: plain(policy, theirs), rounds=1
    )
    sizes = [path.stat().st_size / 1e6 for path in (ours, theirs)]
    peer = "FuncAnimation with PillowWriter"
    return [
        Row(f"show {name} as a GIF", times[0], "s", peer, times[1], target=2),
        Row("the size of that GIF", sizes[0], "MB", peer, sizes[1]),
    ]


def measure():
    with tempfile.TemporaryDirectory() as folder:
        return compare("gantry-gasnet", Path(folder))


if __name__ == "__main__":
    print(table(measure()))
