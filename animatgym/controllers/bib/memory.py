"""The state of a controller: the part of a `Brain`'s that an episode changes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from animatgym.checks import exactly, real
from animatgym.controllers.bib.network import Brain


def of(brain: Brain) -> dict[str, np.ndarray]:
    """Without its constants, such as its lesions, and without what `reset` goes back to."""
    variables = brain.network.variables()
    constant = {key for key, variable in variables.items() if variable.array.constant}
    state = brain.state()
    return {k: x for k, x in state.items() if k not in constant and not k.endswith("at the start")}


def fitted(
    given: Mapping[str, Any], present: Mapping[str, np.ndarray], episodes: int
) -> dict[str, np.ndarray]:
    """The `present` state of so many episodes, with the `given` values in their places."""
    state = dict(present)
    for name, value in given.items():
        old = present[exactly("name in the state", name, present)]
        new = np.asarray(value)
        if new.dtype.kind not in "biuf" or not np.isfinite(new).all():
            raise ValueError(f"the state's {name} must be finite numbers, not {value!r:.60}")
        if name.endswith(" queue"):
            state[name] = new.astype(old.dtype)
        elif new.size in (1, old.size, old.size / episodes):
            state[name] = np.resize(new, old.shape).astype(old.dtype)
        else:
            raise ValueError(f"the state's {name} must have shape {old.shape}, not {new.shape}")
    real("the state's time", state["time"].item(), 0, 1e9)
    return state


def queues_for_each(brain: Brain, state: Mapping[str, Any], episodes: int) -> dict[str, np.ndarray]:
    """The spikes under way in the `state` of one episode, repeated for each in the brain."""
    queues = {}
    for name, synapses in brain.synapses.items():
        each = len(synapses) // episodes
        for key in {f"{name}_pre queue", f"{name}_post queue"} & state.keys():
            spikes = np.asarray(state[key])
            if spikes.shape[1:] == (2,):  # `restore` refuses any other
                queues[key] = np.vstack([np.add(spikes, (0, i * each)) for i in range(episodes)])
    return queues
