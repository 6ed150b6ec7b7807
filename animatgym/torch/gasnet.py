"""The GasNet, of any variant. The state is O and then T, and the equations are the kernels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from animatgym.controllers.gasnet import Changes, ExplicitGasNet, GasNetController, equations
from animatgym.controllers.gasnet.layout import EFFECTS, NEVER, WHEN_ACTIVE, names
from animatgym.controllers.gasnet.parts import OWN_PARAMETERS
from animatgym.torch.core import Core, array, floats, indices, parameter, reflected
from animatgym.torch.variants import Kernels, NodeTensors, check

MAX_GAIN = 4.0
#: A policy's rate must be above 0.
MIN_RATE = 1e-30


class _Shared(NamedTuple):
    node: NodeTensors
    rate: Tensor
    sensitivity: Tensor
    weights: Tensor
    #: From T to each field of `Changes`, and then to the concentration that a node waits for.
    gas: Tensor
    when_active: Tensor
    emission_threshold: Tensor


class GasNetCore(Core[_Shared]):
    """Its parameters have the names that `GasNet.from_parameters` takes. Those that are not
    trained are buffers, as are the links and the paths of gas, which stay as they are."""

    reads: Tensor
    linked: Tensor
    #: The sign of each element of the spread, whose size is the parameter.
    reached: Tensor
    gain: Tensor
    bias: Tensor
    a0: Tensor
    b0: Tensor
    rate: Tensor
    sensor: Tensor
    threshold: Tensor
    sensitivity: Tensor
    emits: Tensor
    gas: Tensor
    spread: Tensor

    def __init__(self, policy: GasNetController, threshold_width: float) -> None:
        super().__init__()
        given = policy.parameters
        variant = policy.variant
        self.encoding = ExplicitGasNet(
            policy.encoding, variant=variant, motors=policy.encoding.options["motors"]
        )
        self.kernels = Kernels(variant, threshold_width)
        if not variant.built_in:
            check(variant, self.kernels)
        self.state_size = 2 * policy.nodes
        self.motors = self.encoding.motors
        self.paired = self.encoding.options["motors"] == "paired"
        self.changes = [gas.changes for gas in variant.gases]

        trained = {"sensitivity", *OWN_PARAMETERS} - {*variant.modulation.ignores}
        if variant.has_gas:
            trained |= {"spread", *EFFECTS[: len(variant.gases)]}
            trained |= {"rate"} if variant.course.rate is None else set()
        self.register_buffer("reads", indices(given["sensor"].clip(0)))
        self.register_buffer("linked", floats(given["weights"] != 0))
        self.register_buffer("reached", floats(np.sign(given["spread"])))
        given["spread"] = np.abs(given["spread"])
        self.weights = parameter(given["weights"])
        for name in (*names(len(variant.gases)), "spread"):
            if name in trained:
                self.register_parameter(name, parameter(given[name]))
            else:
                self.register_buffer(name, floats(given[name]))

    def _effective(self) -> dict[str, Tensor]:
        """Those parameters that the equations do not take just as they are."""
        return {
            "weights": self.weights * self.linked,
            "spread": reflected(self.spread) * self.reached,
            "gain": reflected(self.gain, -MAX_GAIN, MAX_GAIN),
            "rate": reflected(self.rate, MIN_RATE, 1.0),
        }

    def shared(self) -> _Shared:
        effective = self._effective()
        weights = effective["weights"]
        spread = effective["spread"]
        has_sensor = self.sensor >= 0
        inputs = (weights != 0).sum(1) + has_sensor
        share = 1 / (inputs.to(weights.dtype) + 1)

        to_field = {field: torch.zeros_like(spread) for field in Changes._fields}
        for k, field in enumerate(self.changes):
            effect = getattr(self, EFFECTS[k]).unsqueeze(1)
            to_field[field] = to_field[field] + effect * spread * (self.gas == k + 1)
        awaited = (self.emits - WHEN_ACTIVE).unsqueeze(1)
        to_nearby = spread * (self.gas == awaited)

        when_active = self.emits == WHEN_ACTIVE
        threshold = torch.full_like(share, equations.GAS_THRESHOLD)
        return _Shared(
            node=NodeTensors(effective["gain"], self.bias, self.a0, self.b0, share),
            rate=effective["rate"],
            sensitivity=self.sensitivity * has_sensor,
            weights=weights,
            gas=torch.cat([*to_field.values(), to_nearby]),
            when_active=when_active,
            emission_threshold=threshold.masked_fill(when_active, equations.OUTPUT_THRESHOLD),
        )

    def step(self, shared: _Shared, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        kernels = self.kernels
        previous, course = state.chunk(2, 1)
        *changes, nearby = linear(course, shared.gas).chunk(len(Changes._fields) + 1, 1)
        # A node with no sensor is given element 0, which may be NaN.
        sensed = kernels.sensed(inputs.masked_fill(self.sensor < 0, 0), self.threshold)
        total = linear(previous, shared.weights) + shared.sensitivity * sensed
        output = kernels.output(shared.node, total, Changes._make(changes), previous)

        signal = torch.where(shared.when_active, output, nearby)
        emitting = kernels.emitting(signal, shared.emission_threshold) * (self.emits != NEVER)
        # Both outcomes, since the clip of T at 0 would hide from the gradient what emitting does.
        idle = kernels.course(course, torch.zeros_like(course), shared.rate)
        active = kernels.course(course, torch.ones_like(course), shared.rate)
        course = emitting * active + (1 - emitting) * idle

        motors = output[:, : self.motors]
        if self.paired:
            motors = kernels.paired(motors[:, 0::2], motors[:, 1::2])
        return motors, torch.cat([output, course], 1)

    def policy(self) -> GasNetController:
        effective = self._effective()
        columns = (*names(len(self.changes)), "weights", "spread")
        values = [array(effective.get(name, getattr(self, name))) for name in columns]
        return self.encoding.build(np.column_stack(values))
