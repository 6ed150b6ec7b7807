"""Which kernels may depend on how their lanes are laid out."""

from __future__ import annotations

import functools
from types import FunctionType

from numba.core.extending import _Intrinsic

from animatgym.controllers.kernels import NetKernels
from animatgym.envs.dynamics import Dynamics
from animatgym.lanes import Kernel, bits, fields, lane, lane_numbers, mask, rows, slots, transpose
from animatgym.lanes.fingerprint import names_in
from animatgym.lanes.primitive import Primitive
from animatgym.lanes.rebinding import Rebinding

#: These tell one lane from another, or take the layout of an array for granted.
_TELLING = bits, fields, lane, lane_numbers, mask, rows, slots, transpose


class _Search(Rebinding):
    """It meets all that `at_width` would, and the copies are dropped."""

    found = False

    def substitute(self, value: object) -> object:
        if isinstance(value, Primitive):
            self.found |= value in _TELLING
        elif isinstance(value, FunctionType | _Intrinsic):
            # `at_width` cannot reach into an overload or an intrinsic of the user's.
            package = (value.__module__ or "").partition(".")[0]
            self.found |= package not in ("animatgym", "numba", "numpy", "random")
        return value

    def finish(self, original: Kernel, function: FunctionType) -> Kernel:
        self.found |= "WIDTH" in names_in(function.__code__)
        return function


@functools.cache
def needs_usual_lanes(dynamics: Dynamics, brain: NetKernels) -> bool:
    """Whether a kernel could notice anything but 16 lanes whose trials start together."""
    search = _Search({})
    for kernel in (dynamics.start, dynamics.advance, dynamics.sense, dynamics.aim, brain.update):
        search(kernel)
    return search.found
