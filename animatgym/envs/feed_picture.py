"""The feed plane from above, with x to the right and y upwards."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw

SCALE = 32
BARE = np.array([25, 25, 25])
FULL = np.array([0, 200, 140])
ORANGE = (230, 159, 0)


def draw(field: np.ndarray, position: tuple[float, float], reach: float) -> np.ndarray:
    """Greener cells hold more feed. The square round the organism is what it senses."""
    cells = np.rint(BARE + field.T[::-1, :, None] * (FULL - BARE)).astype(np.uint8)
    picture = Image.fromarray(cells.repeat(SCALE, 0).repeat(SCALE, 1))
    x = SCALE * position[0]
    y = picture.height - SCALE * position[1]

    def square(half: float) -> list[float]:
        return [x - half, y - half, x + half, y + half]

    pen = ImageDraw.Draw(picture)
    pen.rectangle(square(SCALE * reach), outline="white")
    pen.ellipse(square(SCALE / 4), fill=ORANGE, outline="black", width=2)
    return np.array(picture)
