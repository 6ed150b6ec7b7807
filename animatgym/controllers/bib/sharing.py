"""Equations that were written for one brain, rewritten for many that share brian2's groups.

Each name that is added starts with `bib_`. Equations that need none stay as they are.
"""

from __future__ import annotations

import re
from typing import Any

from animatgym.controllers.bib.equations import FLAGGED, Neuron, Synapse, bare

PATHWAYS = ("sensory", "internal")

_NOISE = re.compile(r"\b(xi|xi_\w+|rand|randn|poisson)\b")
_TIME = re.compile(r"\b(t|t_in_timesteps)(_pre|_post)?\b")
_NUMBERS = re.compile(r"\b([iN](_pre|_post)?|j)\b")
#: With these, a neuron that has no path to a motor can still change an action.
_BACKWARDS = re.compile(r"_pre\b|\bN_(incoming|outgoing)\b")
_SUMMED = re.compile(r"^\s*(\w+)_post(?=\s*=[^:]*:.*\bsummed\b)", re.MULTILINE)
_SHARED = re.compile(r"\(\s*shared\s*\)|\bshared\s*,|,\s*shared\b")


class Equations:
    """What a `Brain` gives to brian2, for a checked neuron and synapse."""

    def __init__(self, neuron: Neuron, synapse: Synapse) -> None:
        if synapse.on_pre is None:
            synapse = synapse._replace(on_pre=neuron.on_spike)
        of_neuron = {
            k: bare(getattr(neuron, k)) for k in ("model", "threshold", "reset", "initial")
        }
        of_synapse = {
            k: bare(getattr(synapse, k)) for k in ("model", "on_pre", "on_post", "initial")
        }
        text = "\n".join([*of_neuron.values(), *of_synapse.values()])

        self.noisy = bool(_NOISE.search(text))
        #: Whether they read the time, which a masked reset starts again for some brains only.
        self.timed = bool(_TIME.search(text))
        #: Whether they read the numbers or the sizes of groups, which each brain has its own of.
        self.numbered = bool(_NUMBERS.search(text))
        #: Whether the neurons with no path to a motor can be left out.
        self.prunable = not (self.numbered or _BACKWARDS.search(text))
        if self.noisy and _SHARED.search(text):
            raise ValueError("equations with noise cannot have a shared variable: remove the flag")

        own: dict[str, Any] = {k: self._own(x, "") for k, x in of_neuron.items()}
        self.neuron = neuron._replace(**own)
        self._synapse = synapse._replace(
            **{k: self._own(x, "_post") for k, x in of_synapse.items()}
        )
        # brian2 lets only one group of synapses sum into a variable, so each gets a term.
        for name in _SUMMED.findall(self._synapse.model):
            self.neuron = self.neuron._replace(model=_in_terms(self.neuron.model, name))

    def synapse(self, pathway: str) -> Synapse:
        model = _SUMMED.sub(rf"bib_{pathway}_\1_post", self._synapse.model)
        if self.numbered:
            model += "\nbib_links : integer (constant)"
        return self._synapse._replace(model=model)

    def _own(self, text: str, post: str) -> str:
        """The text with each brain's own time and numbers. `post` is "_post" in a synapse."""
        if self.timed or self.numbered:
            text = FLAGGED.sub(lambda flags: _SHARED.sub("", flags[0]), text)
        if self.timed:
            times = r"\b(t|lastspike|lastupdate)(_pre|_post)?\b"
            text = re.sub(times, rf"(\g<0> - bib_began{post})", text)
            steps = f"timestep(t - bib_began{post}, dt)"
            text = re.sub(r"\bt_in_timesteps(_pre|_post)?\b", steps, text)
        own = {"i": "bib_i_pre", "j": "bib_i_post", "N": "bib_links"} if post else {"j": "j"}
        return _NUMBERS.sub(lambda name: own.get(name[0], f"bib_{name[0]}"), text)


def _in_terms(model: str, name: str) -> str:
    """The model with the parameter `name` as the sum of one for each pathway."""
    terms = [f"bib_{pathway}_{name}" for pathway in PATHWAYS]
    lines = [rf"{name} = {' + '.join(terms)} :\1", *(rf"{term} :\1" for term in terms)]
    model, found = re.subn(rf"^\s*{name}\s*:(.*)", "\n".join(lines), model, flags=re.MULTILINE)
    if not found:
        raise ValueError(f"the summed variable {name}_post needs a parameter {name} in the neuron")
    return model
