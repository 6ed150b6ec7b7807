"""What lesions and clamps change in a GasNet while it is decoded."""

from __future__ import annotations

import numpy as np

from animatgym.controllers.gasnet.layout import OWN_SENSOR, Net
from animatgym.lanes import Params, kernel


@kernel
def set_links(net: Net) -> None:
    """A link whose weight is 0 is no link, so it does not count in a node's `share` either."""
    for k in range(len(net.links)):
        link = net.links[k]
        if link.source != OWN_SENSOR:
            net.weights[link.target, link.source] = link.weight
        elif link.weight == 0:
            net.nodes[link.target].sensor = -1
        else:
            net.nodes[link.target].sensitivity = link.weight


@kernel
def is_held(net: Net, gas: int) -> bool:
    """For a gas that is counted from 0."""
    return bool(np.int64(net.counts[0].held_gases) >> gas & 1)


@kernel
def held_change(p: Params, net: Net, node: Params, change: int) -> float:
    """What the held gases add to one field of a node's Changes. A free gas's level is 0."""
    levels = net.counts[0].levels
    total = 0.0
    for gas, effect in enumerate((node.effect1, node.effect2, node.effect3, node.effect4)):
        if p.changes[gas] == change:
            total += effect * levels[gas]
    return total
