"""Scripted policies for the gantry, which show what its camera makes possible."""

import numpy as np

BRIGHT = 13.5 / 15  # between the brightest wall and the darkest shape


class Script:
    """Turns on the spot until `target` sees something, and then drives at it."""

    def __init__(self, retina):
        """`retina` is two rows of pixels, in order. In an image, it reads the whole of both."""
        self.pixels = np.array(retina)

    def reset(self):
        self.turning = 1

    def act(self, observation):
        if observation.ndim == 3:
            columns = np.arange(40)
            upper, lower = observation[self.pixels[[0, -1], 0], :, 0] / 255 > BRIGHT
        else:
            columns = self.pixels[: len(self.pixels) // 2, 1]
            upper, lower = observation.reshape(2, -1) > BRIGHT
        column = self.target(columns, upper, lower)
        if column is None:
            return np.array([self.turning, -self.turning], np.float32)
        turn = (column - 19.5) / 20
        self.turning = 1 if turn > 0 else -1
        return np.clip([1 + turn, 1 - turn], -1, 1).astype(np.float32)


class FindsTheTriangle(Script):
    """Only a triangle is lit below and dark above."""

    def target(self, columns, upper, lower):
        sloping = lower & ~upper
        return columns[sloping].mean() if sloping.any() else None


class FindsAnyShape(Script):
    """It reads one row, in which the two shapes look alike."""

    def target(self, columns, upper, lower):
        if not lower.any():
            return None
        lit = columns[lower]
        nearest = lit[abs(lit - 19.5).argmin()]
        return lit[abs(lit - nearest) < 10].mean()
