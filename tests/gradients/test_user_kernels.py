"""A user's kernel means on tensors what it does on lanes, or it is refused."""

import math

import numpy as np
import pytest
from gymnasium.spaces import Box

from animatgym import lanes as ln
from animatgym.controllers import GasNet
from animatgym.controllers.gasnet import VARIANTS, Course, Modulation, Variant
from animatgym.controllers.gasnet.equations import if_above
from animatgym.controllers.spaces import Spaces
from animatgym.lanes import cast, clip, kernel, sqrt, tanh, where
from animatgym.lanes.interpreter import in_python
from animatgym.lanes.plain import PlainLanes

torch = pytest.importorskip("torch")

from animatgym.torch import Network, language, variants  # noqa: E402

ENV = Spaces(Box(-1, 1, (3,)), Box(-1, 1, (1,)))
LEVELS = np.array([-1, -0.3, 0.3, 1])
MOVES = np.array([-1, 0, 1])
WALLS = np.array([[True, False, False], [False, True, True]])
A, B = np.float32(np.meshgrid([-3.3, -1, -0.1, 0, 0.3, 1, 2, 7.6], [-2, 0, 0.7, 3])).reshape(2, -1)


@kernel
def whole(x):
    return cast(abs(x), np.uint32)


EXPRESSIONS = {
    "masks": [
        lambda a, b: 0.5 * ((a > -0.2) + (a > 0.2)),
        lambda a, b: tanh(a) * (1 - (a > 0.9)),
        lambda a, b: (a > 0) - (b > 0) - (a == b) / 2 + -(a != 1) + abs(a <= b),
        lambda a, b: where(~((a > 0) * (b > 0)) ^ (a >= 2) | (a < 0) & (b < 0), a, 2),
        lambda a, b: where(a, b, 5) + np.where(b, 1, a) + where(1, a, b) + max(a > 0, b > 0),
    ],
    "numbers": [
        lambda a, b: a * clip(0.5, 0, 1) + ln.exp(1.0) + math.log2(10) + np.float32(0.5) * b,
        lambda a, b: a // 2 + a % 1 + where(b != 0, a // b + a % b + 7 % b + 7 // b, 0),
        lambda a, b: a**2 + a**3 + a**0 + 2**a + np.multiply(a, b) + ln.fma(2, a, 1),
        lambda a, b: min(a, b) + max(a, b, 1) + np.minimum(1, a) + np.clip(a, b, 4),
        lambda a, b: math.floor(a) + np.ceil(a) + round(a) + math.copysign(b, a) + np.abs(a),
        lambda a, b: np.exp(b) + math.sin(a) + np.cos(a) + ln.exp2(b) + ln.cos_sin(b)[1],
        lambda a, b: 0.25,
    ],
    "integers": [
        lambda a, b: whole(a) / 4 + whole(a) // 2 + whole(a) % 3 + (whole(a) - 3) * 1.0,
        lambda a, b: (whole(a) << 2 | 1) + (whole(a) >> 1) + (whole(b) & 1) + (a > 0),
        lambda a, b: where(whole(a) < 2.5, whole(a), b) + cast(b, np.bool_) + -whole(a) * 0.5,
    ],
    "tables": [
        lambda a, b: LEVELS[cast(3 * a, np.uint32)] + LEVELS[b] + LEVELS[a > 0],
        lambda a, b: a * MOVES[whole(b) % 3] + LEVELS[-1] + len(LEVELS),
        lambda a, b: where(WALLS[whole(b) & 1, a], 1, 0) + WALLS[1, b] + WALLS[1][a],
    ],
    "singular": [
        lambda a, b: where(a > 0, b * sqrt(a), 0.0) + sqrt(max(a, 0)) + max(sqrt(b), 0),
        lambda a, b: where(a > 0, tanh(b * math.log(a)) + np.log2(a), 0.0),
        lambda a, b: where(a > 0, a**b, 0.0) + abs(a) ** 0.5,
        lambda a, b: math.hypot(a, b) + math.atan2(a, b),
        lambda a, b: where(b != 0, a / b + b**-1 + ln.exp(-1 / abs(b)), 0.0),
        lambda a, b: if_above(a, 0.0, sqrt(a), b) + if_above(ln.log(b), 0, 1, 0),
    ],
}


def on_tensors(function, width=0.25):
    return language.on_tensors(kernel(function), {if_above: language.if_above(width)})


@pytest.mark.parametrize("group", EXPRESSIONS)
def test_operators_agree_with_lanes_and_have_finite_gradients(group):
    for function in EXPRESSIONS[group]:
        line = f"line {function.__code__.co_firstlineno}"
        run = in_python(ln.at_width(kernel(function), 32))
        expected = run(PlainLanes(A), PlainLanes(B))
        given = torch.tensor(np.array([A, B]), requires_grad=True)
        found = on_tensors(function)(*given)
        expected = getattr(expected, "values", expected)
        np.testing.assert_allclose(found.detach(), expected, 1e-5, 1e-5, False, line)
        (found + given).sum().backward()
        assert given.grad.isfinite().all(), line


def test_slopes_are_true_where_they_are_finite_and_else_0():
    a = torch.tensor([-1.0, 0, 4], requires_grad=True)
    for function, slopes in [
        (lambda a, b: where(a > 0, sqrt(a), 3 * a), [3, 3, 0.25]),
        (lambda a, b: where(a > 0, b * ln.log(a), a), [1, 1, 1 + math.log(4)]),
        (lambda a, b: math.hypot(a, 0) + a // 2, [-1, 0, 1]),
        (lambda a, b: if_above(a, 0, 1, 0), [0.08, 2, 2 / 17**2]),
    ]:
        (found,) = torch.autograd.grad(on_tensors(function)(a, a).sum(), a)
        np.testing.assert_allclose(found, slopes, rtol=1e-5)


@kernel
def awkward(node, total, gas, previous):
    x = (node.gain + gas.gain) * total + node.bias
    steps = (x > -0.2) + (x > 0.2) + LEVELS[cast(3 * x, np.uint32)] + x // 2
    return tanh(0.2 * steps + where(x > 0, sqrt(x), 0.0) + x * math.hypot(total, previous))


def policy_of(variant):
    return GasNet.from_parameters(ENV, weights=[[0.5]], sensor=0, variant=variant, motors="direct")


def test_a_network_of_such_a_kernel_acts_as_its_policy():
    policy = policy_of(Variant("awkward", modulation=Modulation(awkward)))
    with torch.no_grad():
        net = Network(policy)
    steps = np.float32(np.random.default_rng(0).uniform(-1, 1, (4, 8, 3)))
    steps[0] = 0
    actions, _ = net.unroll(steps)
    np.testing.assert_allclose(actions.detach(), [policy.act(x) for x in steps], atol=1e-5)
    actions.sum().backward()
    assert all(x.grad.isfinite().all() for x in net.parameters() if x.grad is not None)
    compiled = torch.compile(net, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(torch.tensor(steps[1]))[0], net(steps[1])[0])


@kernel
def from_the_end(course, emitting, rate):
    return emitting * abs(LEVELS[math.floor(-rate) - 1])  # a plain index counts from the end


def test_a_part_that_would_differ_is_refused():
    policy = policy_of(Variant("from-the-end", course=Course(from_the_end)))
    message = "time course of the variant from-the-end gives 1 on tensors but 0.3 when compiled"
    with pytest.raises(ValueError, match=message):
        Network(policy)


def test_the_check_passes_built_in_parts_and_refuses_a_gradient_of_nan():
    variant = VARIANTS["power"]
    kernels = variants.Kernels(variant, 0.25)
    variants.check(variant, kernels)
    output = kernels.output
    kernels.output = lambda node, *rest: output(node, *rest) + (0 * node.bias).sqrt()
    with pytest.raises(ValueError, match="modulation of the variant power has no finite gradient"):
        variants.check(variant, kernels)
