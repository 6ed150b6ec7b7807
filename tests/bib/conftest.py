import pytest


@pytest.fixture(autouse=True)
def _no_diagnostics(caplog):
    """pytest would format and keep all the code that brian2 generates."""
    from animatgym.controllers.bib.brian import brian2

    brian2()  # which sets its own level
    caplog.set_level("WARNING", "brian2")
