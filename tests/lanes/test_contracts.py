"""The checks name a kernel that breaks its contract."""

import gymnasium as gym
import numba
import numpy as np
import pytest
from numba.extending import intrinsic

from animatgym.controllers.flat import FlatEncoding, flat_brain
from animatgym.envs import Dynamics, KernelEnv, register, state
from animatgym.lanes import bits, count_true, kernel, lane, lane_numbers, record, uniform
from animatgym.testing import check_encoding, check_env
from animatgym.testing.kernels import check_dynamics

BOX = gym.spaces.Box(-1, 1, (2,))


def start(p, s, seed):
    s.x = uniform(seed, 0, -1.0, 1.0)


def advance(p, s, action):
    s.x = action[0]
    return s.x, False, False


def sense(p, s, element):
    return s.x


def make(**kernels):
    parts = {"start": start, "advance": advance, "sense": sense} | kernels

    class Env(KernelEnv):
        dynamics = Dynamics(
            state(x="f4", cells=("f4", 2)), **{n: kernel(f) for n, f in parts.items()}
        )

    return Env(record(rate=0.5), BOX, BOX, steps=5)


def start_by_lane(p, s, seed):
    s.x = 0.01 * lane_numbers()


def advance_if_any(p, s, action):
    if bits(action[0] > 0.5):
        s.x += 1
    return s.x, False, False


def advance_by_width(p, s, action):
    return count_true(s.x == s.x), False, False


def advance_outside(p, s, action):
    s.cells[2] = 1
    return s.x, False, False


def advance_into_p(p, s, action):
    p.rate *= 2
    return s.x, False, False


def advance_by_numpy(p, s, action):
    return s.x + np.random.normal(), False, False


def sense_and_count(p, s, element):
    s.x *= 0.5
    return s.x


@pytest.mark.parametrize(
    ("kernels", "promise"),
    [
        ({"start": start_by_lane}, "a lane of `start` depends on no other lane"),
        ({"advance": advance_if_any}, "a lane of `advance` depends on no other lane"),
        ({"advance": advance_by_width}, "`advance` gives the same at a width of 1"),
        ({"advance": advance_outside}, r"`advance` stays inside its rows.*s\.cells\[2\] = 1"),
        ({"advance": advance_into_p}, "`advance` does not write into `p`"),
        ({"sense": sense_and_count}, r"`sense` does not write into .* state, at .*\.py:\d+: s\.x"),
        ({"advance": advance_by_numpy}, "`advance` draws nothing from `np.random`"),
        ({"aim": sense}, "what `aim` gives stays the same"),
    ],
)
def test_a_broken_env_is_named(kernels, promise):
    register("contracts/Broken-v0", lambda: make(**kernels))
    try:
        with pytest.raises(AssertionError, match=promise):
            check_env("contracts/Broken-v0")
    finally:
        del gym.registry["contracts/Broken-v0"]


@intrinsic
def one(typing):
    return numba.int64(), lambda context, *_: context.get_constant(numba.int64, 1)


def test_a_kernel_that_only_numba_can_run_is_passed_over_with_a_warning():
    with pytest.warns(UserWarning, match="`sense` fails as plain Python"):
        check_dynamics(make(sense=lambda p, s, element: s.x * one()))


def update(p, net, inputs, memory, outputs):
    for k in range(2):
        outputs[k] = net.genes[k] * inputs[k]


def learn(p, net, inputs, memory, outputs):
    net.genes[0] += 0.1


def overrun(p, net, inputs, memory, outputs):
    memory[p.memory] = inputs[0]


def idle(p, net, inputs, memory, outputs):
    outputs[0] = inputs[0]


def copy_a_neighbour(p, net, inputs, memory, outputs):
    outputs[0] = outputs[1] = lane(inputs[0], 0)


def decode_on_top(p, genes, net, reads, whole):
    net.genes[0] += genes[0]
    return 1, 2, 1


def decode_too_much(p, genes, net, reads, whole):
    return 1, 2, 9


def decode_no_element(p, genes, net, reads, whole):
    reads[0] = 2
    return 1, 2, 1


@pytest.mark.parametrize(
    ("kernels", "promise"),
    [
        ([learn], r"`update` does not write into `p` or `net`, at .*net\.genes\[0\]"),
        ([overrun], "`update` stays inside its rows and arrays, but row 1 is outside"),
        ([idle], "`update` fills every output"),
        ([copy_a_neighbour], "a lane of `update` depends on no other lane"),
        ([update, decode_on_top], "`decode` leaves nothing of an earlier network"),
        ([update, decode_too_much], "`decode` asks for no more"),
        ([update, decode_no_element], "`decode` lists only elements"),
    ],
)
def test_a_broken_controller_is_named(kernels, promise):
    class Broken(FlatEncoding):
        brain = flat_brain(*map(kernel, kernels))

        def __init__(self, env):
            super().__init__(env)
            self.configure(size=2, nodes=1, memory=1)

    env = make()
    with pytest.raises(AssertionError, match=promise):
        check_encoding(Broken(env), env)
