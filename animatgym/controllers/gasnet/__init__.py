"""GasNets: recurrent networks whose nodes also signal through diffusing gases."""

from animatgym.controllers.gasnet.controller import GasNetController
from animatgym.controllers.gasnet.encoding import GasNet
from animatgym.controllers.gasnet.explicit import ExplicitGasNet
from animatgym.controllers.gasnet.variants import VARIANTS

__all__ = ["VARIANTS", "ExplicitGasNet", "GasNet", "GasNetController"]
