"""A variant as compiled code and as the data that this code reads.

Compiling takes seconds for each env. So all variants whose kernels are among those of the thirteen
share one `decode` and one `update`, in which a number in `p` picks the kernel. Any other kernel
gets a `decode` or an `update` of its own.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from animatgym.controllers.gasnet import assembly, genes, mutation, network, phenotype
from animatgym.controllers.gasnet.equations import Changes
from animatgym.controllers.gasnet.parts import EXPONENTIAL, MAX_GASES, RAMP, Cloud
from animatgym.controllers.gasnet.variants import VARIANTS, Variant
from animatgym.controllers.kernels import NetKernels
from animatgym.lanes import Kernel, kernel

_OUTPUTS = tuple(dict.fromkeys(variant.modulation.output for variant in VARIANTS.values()))
_EXPRESSES = tuple(dict.fromkeys(variant.genes.express for variant in VARIANTS.values()))


def _outputs(variant: Variant) -> tuple[Kernel, ...]:
    """The modulations that its `update` chooses among."""
    own = variant.modulation.output
    return _OUTPUTS if own in _OUTPUTS and variant.course.step is RAMP.step else (own,)


def _expresses(variant: Variant) -> tuple[Kernel, ...]:
    """The kinds of extra genes that its `decode` chooses among."""
    own = variant.genes.express
    return (
        _EXPRESSES
        if own in _EXPRESSES and _cloud(variant).profile is EXPONENTIAL.profile
        else (own,)
    )


def _cloud(variant: Variant) -> Cloud:
    """With no plane, genes for each pair overwrite what any cloud gave."""
    return variant.cloud or EXPONENTIAL


def _one_of(first: Kernel, *others: Kernel) -> Kernel:
    """A kernel whose first argument says which of these to call with the rest."""
    if not others:
        return kernel(lambda choice, *arguments: first(*arguments))
    rest = _one_of(*others)

    @kernel
    def choose(choice: int, *arguments: object) -> None:
        if choice == 0:
            first(*arguments)
        else:
            rest(choice - 1, *arguments)

    return choose


@functools.cache
def _decode(profile: Kernel, expresses: tuple[Kernel, ...]) -> Kernel:
    return assembly.decoder(phenotype.from_genes(_one_of(*expresses), profile))


@functools.cache
def _update(step: Kernel, outputs: tuple[Kernel, ...]) -> Kernel:
    return network.updater(_one_of(*map(network.outputs_by, outputs)), step)


@functools.cache
def brain(variant: Variant) -> NetKernels:
    """The kernels of a GasNet that has genes."""
    decode = _decode(_cloud(variant).profile, _expresses(variant))
    update = _update(variant.course.step, _outputs(variant))
    return NetKernels(decode, update, mutation.mutate)


def constants(variant: Variant) -> dict[str, ArrayLike]:
    """The variant's fields of `p`. Their types are the same in every variant."""
    cloud = _cloud(variant)
    changes = [Changes._fields.index(gas.changes) for gas in variant.gases]
    with_options = [*genes.WITH_OPTIONS, *(genes.EXTRA + k for k in variant.genes.with_options)]

    def for_each_gas(values: Iterable[float], otherwise: float) -> np.ndarray:
        return np.array([*values, *[otherwise] * MAX_GASES][:MAX_GASES], type(otherwise))

    return {
        "output": _outputs(variant).index(variant.modulation.output),
        "express": _expresses(variant).index(variant.genes.express),
        "spatial": variant.cloud is not None,
        "peak": float(cloud.peak),
        "scale": np.array([cloud.scale], float),  # as an array, it stays float64
        "reach": float(cloud.reach),
        "rate": float(variant.course.rate or 0),
        "gated": bool(variant.modulation.gated),
        "gases": len(variant.gases),
        "changes": for_each_gas(changes, -1),
        "first_change": min(changes),
        "last_change": max(changes),
        "effects": for_each_gas((gas.effect for gas in variant.gases), 0.0),
        "per_gain": for_each_gas((gas.per_gain for gas in variant.gases), 0.0),
        "with_options": sum(1 << gene for gene in set(with_options)),
    }
