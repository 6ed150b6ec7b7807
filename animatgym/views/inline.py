"""What makes a picture appear as the value of a notebook's cell."""

from __future__ import annotations

import base64
import io
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

#: Image pixels for each pixel of the page, so that a picture is sharp on a dense screen.
DENSITY = 2


class InlineFigure(Figure):
    """A notebook shows a plain Figure only once pyplot has loaded its backend."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=DENSITY * self.dpi)
        return file.getvalue(), {"width": round(self.bbox.width)}


class Picture(NamedTuple):
    """An image that is in no file. A notebook shows it.

    Attributes:
        content: the bytes that a file would have.
        format: "gif" or "png".
        width: on a page, in pixels.
    """

    content: bytes
    format: str
    width: int

    def __repr__(self) -> str:
        return f"<a {self.format.upper()} of {len(self.content):,} bytes>"

    def _repr_html_(self) -> str:
        # Not every viewer of notebooks takes an output of the type image/gif.
        source = f"data:image/{self.format};base64,{base64.b64encode(self.content).decode()}"
        return f'<img alt="An episode" width="{self.width}" src="{source}">'


class PicturePath(type(Path())):  # type: ignore[misc]  # before Python 3.12, Path has no subclasses
    """The path of a picture that has been written. A notebook shows the picture."""

    picture: Picture | None = None  # a path that is made from this one, as its parent, has none

    def _repr_html_(self) -> str | None:
        return self.picture._repr_html_() if self.picture else None
