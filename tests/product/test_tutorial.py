"""The tutorial runs in a real kernel, shows its pictures, and uses only public names."""

import ast
import base64
import importlib
import io
import re
import runpy
import sys
from pathlib import Path

import nbformat
import numpy as np
from jupyter_client import KernelManager
from nbclient import NotebookClient
from PIL import Image

ROOT = Path(__file__).parents[2]
FILE = ROOT / "examples" / "tutorial.ipynb"


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def shown(cells, call):
    """The value of each cell whose last line has this call."""
    last = [cell.outputs[-1] for cell in cells if re.search(call, cell.source.splitlines()[-1])]
    return [output.data for output in last]


def image(text):
    return Image.open(io.BytesIO(base64.b64decode(text)))


def test_it_runs_and_shows_its_pictures_tables_and_report(tmp_path):
    notebook = nbformat.read(FILE, 4)
    cells = code_cells(notebook)
    check = "import sys; assert not {'matplotlib.pyplot', 'brian2', 'tkinter'} & set(sys.modules)"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    manager = KernelManager()
    # This Python, even on a machine that has another kernel of the same name.
    manager.kernel_spec.argv[0] = sys.executable
    client = NotebookClient(notebook, manager, timeout=600)
    client.execute(cwd=tmp_path, cleanup_kc=True)

    figures = shown(cells, r"_figure\(")
    assert len(figures) == 6
    for figure in figures:
        assert np.asarray(image(figure["image/png"]).convert("L")).std() > 10
    (animation,) = shown(cells, r"views\.show\(")
    assert image(re.search(r'image/gif;base64,([^"]+)', animation["text/html"])[1]).n_frames > 1
    steps, failures = (table["text/html"] for table in shown(cells, r"^steps"))
    assert "<th>output_0</th>" in steps and "<th>start_x</th>" in failures and len(steps) < 10_000
    (report,) = (page["text/html"] for page in shown(cells, r"^report\("))
    for part in ("standard", "wide cloud", "hill climber", "Learning curves", "Claims"):
        assert part in report
    assert [path.name for path in tmp_path.iterdir()] == ["tutorial-results"]


def test_it_uses_only_public_names():
    modules = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["MODULES"]
    tree = ast.parse("\n".join(cell.source for cell in code_cells(nbformat.read(FILE, 4))))
    aliases = {"ag": "animatgym", "views": "animatgym.views"}
    used = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            assert (
                "animatgym" not in (line := ast.unparse(node)) or line == "import animatgym as ag"
            )
        elif isinstance(node, ast.ImportFrom):
            used |= {(node.module, alias.name) for alias in node.names}
        elif isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
            if (owner := ast.unparse(node.value)) in aliases:
                used.add((aliases[owner], node.attr))
    assert len(used) > 15
    for module, name in used:
        assert module in modules
        assert name in importlib.import_module(module).__all__ or f"{module}.{name}" in modules


def test_it_is_stored_without_outputs_and_its_links_lead_to_files():
    notebook = nbformat.read(FILE, 4)
    nbformat.validate(notebook)
    assert not any(cell.outputs or cell.execution_count for cell in code_cells(notebook))
    targets = re.findall(r"\]\(([^)#]+)", "\n".join(cell.source for cell in notebook.cells))
    assert targets and all((FILE.parent / target).exists() for target in targets)
