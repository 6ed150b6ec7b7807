"""Which core runs a policy."""

from __future__ import annotations

from animatgym.controllers import MLP, CiTRuS, Controller, VariableCiTRuS, lesions_of
from animatgym.controllers.citrus.full import FullController
from animatgym.controllers.citrus.variable import VariableController
from animatgym.controllers.gasnet import GasNetController, compiling
from animatgym.controllers.kernels import KernelController, KernelEncoding
from animatgym.torch.citrus import CiTRuSCore, CTRNNCore, VariableCore
from animatgym.torch.core import Core
from animatgym.torch.gasnet import GasNetCore
from animatgym.torch.mlp import MLPCore


def core_of(policy: Controller, threshold_width: float) -> Core:
    """The core with this policy's parameters, or a ValueError if none would act as it does."""
    if not isinstance(policy, Controller):
        raise ValueError(
            f"Network takes a policy, such as encoding.build(genome), not a {type(policy).__name__}"
        )
    if lesions_of(policy):
        raise ValueError("Network takes no lesioned or clamped policy: give it policy.intact()")
    if isinstance(policy, KernelController) and not policy.encoding.has_own_controller():
        encoding = policy.encoding
        if isinstance(policy, FullController) and _runs_as(encoding, CiTRuS):
            return CiTRuSCore(policy) if policy.encoding.products else CTRNNCore(policy)
        if isinstance(policy, VariableController) and _runs_as(encoding, VariableCiTRuS):
            return VariableCore(policy)
        if _runs_as(encoding, MLP):
            return MLPCore(policy)
        if (
            isinstance(policy, GasNetController)
            and encoding.brain.update is compiling.brain(policy.variant).update
        ):
            return GasNetCore(policy, threshold_width)
    raise ValueError(
        f"this {type(policy).__name__} of {policy.encoding.name} has no gradients: Network takes "
        "one policy of a CTRNN, CiTRuS, VariableCiTRuS, MLP or GasNet, with their own way of acting"
    )


def _runs_as(encoding: KernelEncoding, family: type[KernelEncoding]) -> bool:
    ours = family.brain
    return encoding.brain.decode is ours.decode and encoding.brain.update is ours.update
