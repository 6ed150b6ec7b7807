"""A figure as a GIF. What stands still is drawn once, and only pixels that change are stored."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from PIL import Image

from animatgym.views.episode import Update

#: Index 0 is transparent: it leaves a pixel as it was in the frame before.
UNCHANGED = 0
COLOURS, CANDIDATES = 160, 20_000
PAUSE = 1500  # ms on the last frame


def _rgb(pixels: np.ndarray) -> np.ndarray:
    return pixels.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3]


class Overlay(Artist):
    """Artists that stand still above moving ones. They are drawn once, and then pasted."""

    def __init__(self, artists: Iterable[Artist]) -> None:
        super().__init__()
        self._artists = sorted(artists, key=Artist.get_zorder)
        self._pasted: tuple[int, int, np.ndarray] | None = None

    def set_animated(self, b: bool) -> None:
        for artist in self._artists:
            artist.set_animated(b)

    def draw(self, renderer: Any) -> None:
        if self._pasted is None:
            layer = RendererAgg(renderer.width, renderer.height, renderer.dpi)
            for artist in self._artists:
                artist.draw(layer)
            image = Image.fromarray(np.asarray(layer.buffer_rgba())[::-1])
            box = image.getbbox() or (0, 0, 1, 1)
            self._pasted = box[0], box[1], np.array(image.crop(box))
        renderer.draw_image(renderer.new_gc(), *self._pasted)


class _Palette:
    """One set of colours for all frames, so that nothing flickers."""

    def __init__(self, samples: Sequence[np.ndarray]) -> None:
        later = [sample[sample != samples[0]] for sample in samples[1:]]
        seen, counts = np.unique(np.concatenate([samples[0], *later]), return_counts=True)
        commonest = np.argsort(-counts)[:CANDIDATES]
        colours, weights = _rgb(seen[commonest]).astype(np.int32), np.sqrt(counts[commonest])
        # Take the worst served colour again and again. By the root of its area, a thin line counts.
        chosen: list[np.ndarray] = []
        errors = np.full(len(colours), 3 * 255**2)
        while len(chosen) < COLOURS and errors.any():
            chosen.append(colours[(errors * weights).argmax()])
            errors = np.minimum(errors, ((colours - chosen[-1]) ** 2).sum(axis=1))
        self.colours = np.array(chosen)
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
        palette=table,
        transparency=UNCHANGED,
        disposal=1,
        optimize=False,
    )
    return file.getvalue()
