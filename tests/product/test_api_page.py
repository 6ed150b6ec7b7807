"""docs/api.md, and the docstrings that it is made from."""

import re
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def maker():
    pytest.importorskip("sb3_contrib")
    return runpy.run_path(str(DOCS / "make_api.py"))


def test_the_page_is_up_to_date(maker):
    assert (DOCS / "api.md").read_text("utf-8") == maker["page"](), "run `make api`"


def test_each_docstring_explains_its_arguments(maker):
    entries = list(maker["entries"]())
    unexplained = [
        (name, argument.name)
        for _, name, thing, _ in entries
        for argument in maker["parameters"](thing)
        if not re.search(rf"\b{argument.name}s?\b", thing.__doc__ or "")
    ]
    assert len(entries) > 100 and unexplained == []
    assert [name for _, name, thing, _ in entries if not thing.__doc__] == []
