import numpy as np
import pytest
from gymnasium.spaces import Box

from animatgym.controllers.store import Spaces


@pytest.fixture(scope="session")
def spaces():
    """Spaces whose inputs reach the network unscaled."""

    def make(inputs, outputs=1):
        return Spaces(Box(-np.inf, np.inf, (inputs,)), Box(-1, 1, (outputs,)))

    return make
