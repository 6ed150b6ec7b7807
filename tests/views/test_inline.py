"""What a notebook would show, as IPython's own formatter gives it."""

import base64
import io
import pickle
import re
from pathlib import Path

import numpy as np
from IPython.core.formatters import DisplayFormatter
from PIL import Image

from animatgym import views
from animatgym.evolve import Generation
from animatgym.recording import ColumnTable


def shown(value):
    return DisplayFormatter().format(value)[0]


def embedded(value):
    return base64.b64decode(re.search(r'base64,([^"]+)', shown(value)["text/html"])[1])


def test_a_figure_is_shown_even_after_a_copy():
    figure = views.fitness_figure([Generation(0, 1, 1.0, 0.5, None, False, {})])
    png = shown(pickle.loads(pickle.dumps(figure)))["image/png"]
    assert Image.open(io.BytesIO(png)).size == (1120, 680)


def test_show_gives_a_path_that_is_shown_or_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture = views.show(lambda seen: np.ones(1), "pattern-7-5", out=None, steps=1)
    assert not list(tmp_path.iterdir()) and len(shown(picture)["text/plain"]) < 80
    path = views.show(lambda seen: np.ones(1), "pattern-7-5", steps=1)
    assert isinstance(path, Path) and {path} == {Path("policy.gif")} and f"{path}" == "policy.gif"
    assert embedded(path) == embedded(picture) == path.read_bytes()
    assert list(shown(path.with_suffix(".png"))) == ["text/plain"]


def test_a_table_is_shown_briefly_and_its_text_stays_text():
    table = ColumnTable({f"output_{i}": np.arange(10**5) / 3 for i in range(300)})
    page = shown(table)["text/html"]
    assert len(page) < 5000 and "100,000 rows" in page and "output_0 .. output_299" in page
    assert "<td>0.3333</td>" in page and "<th>output_299</th>" in page
    odd = ColumnTable({"<b>": np.array(["<script>"]), "seed": np.uint64([2**61 + 1])})
    page = shown(odd)["text/html"]
    assert "<b>" not in page and "&lt;script&gt;" in page and str(2**61 + 1) in page
    assert "0 rows" in shown(odd[:0])["text/html"]
