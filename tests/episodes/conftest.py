import pytest

from animatgym.evolve import workers


@pytest.fixture
def eager(monkeypatch):
    """Any job goes to the worker processes, however small."""
    monkeypatch.setattr(workers, "START_SECONDS", 0)
    monkeypatch.setattr(workers, "SEND_SECONDS", 0)
