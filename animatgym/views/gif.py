"""A figure as a GIF. What stands still is drawn once, and only pixels that change are stored."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from animatgym.views.episode import Update

#: Index 0 is transparent: it leaves a pixel as it was in the frame before.
UNCHANGED = 0
COMMON_COLOURS, OTHER_COLOURS = 24, 200
PAUSE = 1500  # ms on the last frame


def _rgb(pixels: np.ndarray) -> np.ndarray:
    return pixels.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3]


class _Palette:
    """One set of colours for all frames, so that nothing flickers."""

    def __init__(self, samples: Sequence[np.ndarray]) -> None:
        later = [sample[sample != samples[0]] for sample in samples[1:]]
        seen, counts = np.unique(np.concatenate([samples[0], *later]), return_counts=True)
        # The commonest colours are kept exactly. The rest count by the root of their area, or
        # small things would get none.
        weighted = _rgb(seen).repeat(np.sqrt(counts).astype(int), axis=0)
        rest = Image.fromarray(weighted[None]).quantize(OTHER_COLOURS).getpalette()
        common = _rgb(seen[np.argsort(-counts)[:COMMON_COLOURS]])
        self.colours = np.unique(np.vstack([common, np.reshape(rest or [], (-1, 3))]), axis=0)
        self._known = np.zeros(2**24, np.uint8)

    def indices(self, pixels: np.ndarray) -> np.ndarray:
        """For each pixel, 1 + the number of the nearest colour."""
        pixels = pixels & 0xFFFFFF
        new, colours = np.unique(pixels[self._known[pixels] == 0]), self.colours.astype(np.float32)
        distances = (colours**2).sum(axis=1) - 2 * np.einsum("ik,jk->ij", _rgb(new), colours)
        self._known[new] = 1 + distances.argmin(axis=1)
        return self._known[pixels]


def animate(figure: Figure, update: Update, moments: Sequence[int], delay: int) -> bytes:
    """A looping GIF with a frame for each moment, `delay` ms apart."""
    canvas: Any = figure.canvas
    for artist in update(moments[-1]):
        artist.set_animated(True)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    width, height = canvas.get_width_height()

    def frame(moment: int) -> np.ndarray:
        canvas.restore_region(background)
        for artist in update(moment):
            figure.draw_artist(artist)
        return np.frombuffer(canvas.buffer_rgba(), "<u4").copy()

    samples = {t: frame(t) for t in [*moments[:: len(moments) // 8 + 1], moments[-1]]}
    palette = _Palette(list(samples.values()))
    table = bytes([255, 0, 255, *palette.colours.ravel().tolist()])  # index 0 is never seen
    before, showing = np.zeros(width * height, "<u4"), np.zeros(width * height, np.uint8)
    images = []
    for moment in moments:
        pixels = samples.pop(moment) if moment in samples else frame(moment)
        where, before = np.flatnonzero(pixels != before), pixels
        indices, changes = palette.indices(pixels[where]), np.zeros_like(showing)
        changes[where] = np.where(indices == showing[where], UNCHANGED, indices)
        showing[where] = indices
        images.append(Image.fromarray(changes.reshape(height, width)))
        images[-1].putpalette(table)

    file = io.BytesIO()
    images[0].save(
        file,
        "GIF",
        save_all=True,
        append_images=images[1:],
        duration=[delay] * (len(images) - 1) + [PAUSE],
        loop=0,
        transparency=UNCHANGED,
        disposal=1,
        optimize=False,
    )
    return file.getvalue()
