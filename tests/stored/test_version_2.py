"""A suite's folder with a file for each run."""

import json
import shutil
from pathlib import Path

import pytest

import animatgym as ag
from animatgym.suite import Condition, Results, Study, bench, report

STORED = Path(__file__).parent / "version2"


def test_a_suite_reports_as_it_did_and_moves_whole_into_one_file(tmp_path):
    shutil.copytree(STORED / "suite", tmp_path, dirs_exist_ok=True)
    _, page, _, runs = report(tmp_path)
    assert runs.read_bytes() == (STORED / "runs.csv").read_bytes()
    assert "before learning curves were kept" in page.read_text()
    before = page.read_text()
    with pytest.raises(ValueError, match="same `bench` adds it"):
        Results(tmp_path).policy("gnet", 5)

    rows = [
        Condition(name, "pattern-10-4", options={"variant": name}, evaluations=15_000)
        for name in ("gnet", "nchem")
    ]
    assert bench(Study("old", rows, runs=3, first_seed=5), tmp_path, workers=1) == []
    for path in tmp_path.glob("old/*.json"):
        assert path.read_bytes() == (STORED / "suite/old" / path.name).read_bytes()
        path.unlink()
    assert report(tmp_path)[1].read_text() == before
    assert ag.score("pattern-10-4", Results(tmp_path).policy("gnet", 5), 1).success_rate == 1


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda run: json.dumps(run)[:40], "cut short.*move it away"),
        (lambda run: json.dumps(run | {"version": 99}), "format version 99"),
        (lambda run: json.dumps(run | {"seed": "0"}), "lacks 'seed'"),
        (lambda run: json.dumps(run | {"result": {}}), "not whole"),
        (lambda run: json.dumps(run | {"settings": {"method": "grid"}}), "different settings"),
    ],
)
def test_a_spoilt_or_foreign_run_is_refused(spoil, message, tmp_path):
    shutil.copytree(STORED / "suite", tmp_path, dirs_exist_ok=True)
    file = min(tmp_path.glob("old/*gnet*.run.json"))
    file.write_text(spoil(json.loads(file.read_text())))
    with pytest.raises(ValueError, match=message):
        report(tmp_path)
