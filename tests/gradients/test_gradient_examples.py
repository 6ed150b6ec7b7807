"""The examples and the manual's code run, on small budgets."""

import re
import runpy
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(path, *arguments):
        """The mean returns that it printed."""
        monkeypatch.setattr(sys, "argv", [path.name, *arguments])
        runpy.run_path(str(path), run_name="__main__")
        return list(map(float, re.findall(r"mean_return=([-.\de]+)", capsys.readouterr().out)))

    return run


def test_backpropagation_solves_the_delayed_response(run):
    citrus_before, citrus, gasnet_before, gasnet = run(ROOT / "examples/backprop.py")
    assert max(citrus_before, gasnet_before) < 0.9
    assert citrus == gasnet == 1


def test_ppo_exports_a_policy_with_the_same_score(run):
    pytest.importorskip("sb3_contrib")
    in_torch, exported = run(ROOT / "examples/ppo_citrus.py", "1000")
    assert in_torch == exported


def test_the_manual(run, tmp_path):
    pytest.importorskip("sb3_contrib")
    page = (ROOT / "docs/gradients.md").read_text("utf-8")
    code = "\n".join(re.findall(r"^```py\n(.*?)^```", page, re.M | re.S))
    (tmp_path / "page.py").write_text(code, "utf-8")
    run(tmp_path / "page.py")
    assert (tmp_path / "trained.json").exists()
