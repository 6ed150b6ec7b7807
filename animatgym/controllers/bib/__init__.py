"""Brain in a Box (Pyka et al. 2012): a `CPPN` paints patterns, `grow` turns them into an
`Anatomy`, and a `Brain` runs that in brian2. `BIB` joins the three steps as an Encoding.

brian2 and neat-python load only when they are used. `genetics.neat_config` sets up the latter.
"""

from animatgym.controllers.bib.anatomy import INTERNEURON, MOTOR, SENSOR, Anatomy, Cones, grow
from animatgym.controllers.bib.controller import BIBController
from animatgym.controllers.bib.cppn import CPPN, INPUTS, OUTPUTS, Node
from animatgym.controllers.bib.encoding import BIB
from animatgym.controllers.bib.equations import Neuron, Synapse
from animatgym.controllers.bib.network import Brain, Spikes

__all__ = [
    "BIB",
    "CPPN",
    "INPUTS",
    "INTERNEURON",
    "MOTOR",
    "OUTPUTS",
    "SENSOR",
    "Anatomy",
    "BIBController",
    "Brain",
    "Cones",
    "Neuron",
    "Node",
    "Spikes",
    "Synapse",
    "grow",
]
