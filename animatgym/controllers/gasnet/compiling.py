"""A variant as compiled code and as the data that this code reads.

Compiling takes seconds for each env. So every variant whose kernels are among those of the
thirteen shares one piece of code, in which a number in `p` picks the kernel. Any other variant
gets code with its own kernels alone.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from animatgym.controllers.gasnet import assembly, genes, mutation, network, phenotype
from animatgym.controllers.gasnet.equations import Changes
from animatgym.controllers.gasnet.parts import EXPONENTIAL, MAX_GASES
from animatgym.controllers.gasnet.variants import VARIANTS, Variant
from animatgym.controllers.kernels import Brain
from animatgym.lanes import Kernel, kernel


class Menu(NamedTuple):
    """The kernels in one piece of compiled code."""

    profile: Kernel
    step: Kernel
    outputs: tuple[Kernel, ...]
    expresses: tuple[Kernel, ...]


def _menu_of(variants: Iterable[Variant]) -> Menu:
    """For variants with the same profile and step."""
    first, *_ = variants = list(variants)
    return Menu(
        (first.cloud or EXPONENTIAL).profile,
        first.course.step,
        tuple(dict.fromkeys(variant.modulation.output for variant in variants)),
        tuple(dict.fromkeys(variant.genes.express for variant in variants)),
    )


_SHARED = _menu_of(VARIANTS.values())


def _menu(variant: Variant) -> Menu:
    own = _menu_of([variant])
    fits = (
        own.profile is _SHARED.profile
        and own.step is _SHARED.step
        and variant.modulation.output in _SHARED.outputs
        and variant.genes.express in _SHARED.expresses
    )
    return _SHARED if fits else own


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
def brain(variant: Variant) -> Brain:
    """The kernels of a GasNet that has genes."""
    menu = _menu(variant)
    decode = _decode(menu.profile, menu.expresses)
    return Brain(decode, _update(menu.step, menu.outputs), mutation.mutate)


def constants(variant: Variant) -> dict[str, object]:
    """The variant's fields of `p`. Their types are the same in every variant."""
    menu = _menu(variant)
    cloud = variant.cloud or EXPONENTIAL
    changes = [Changes._fields.index(gas.changes) for gas in variant.gases]
    with_options = [*genes.WITH_OPTIONS, *(genes.EXTRA + k for k in variant.genes.with_options)]

    def for_each_gas(values: Iterable[float], otherwise: float) -> np.ndarray:
        return np.array([*values, *[otherwise] * MAX_GASES][:MAX_GASES], type(otherwise))

    return {
        "output": menu.outputs.index(variant.modulation.output),
        "express": menu.expresses.index(variant.genes.express),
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
