import pytest

from animatgym.suite import Condition, Study, bench


@pytest.fixture(scope="session")
def study():
    """Short runs of one compiled pair, so that the tests compile little."""
    rows = [
        Condition(name, "pattern-10-4", options={"variant": name}, evaluations=15_000)
        for name in ("gnet", "nchem")
    ]
    blind = Condition("constant", "pattern-10-4", method="constant")
    return Study("small", [*rows, blind], runs=8, first_seed=5)


@pytest.fixture(scope="session")
def finished(study, tmp_path_factory):
    """The folder that one worker leaves. Copy it before changing it."""
    out = tmp_path_factory.mktemp("finished")
    assert bench(study, out, workers=1) == []
    return out
