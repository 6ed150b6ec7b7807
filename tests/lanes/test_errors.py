"""A kernel that cannot work gets three lines: where, why, and what to write."""

import inspect
import pickle

import gymnasium as gym
import numpy as np
import pytest

import animatgym as ag
from animatgym.controllers import MLP
from animatgym.envs import Dynamics, KernelEnv, state
from animatgym.envs.dynamics import episode
from animatgym.lanes import KernelError, aligned, clip, fields, kernel, record, rows, tanh, uniform
from animatgym.lanes.interpreter import in_python

STATE = state(speed="f4", count="u4", cells=("f4", 3))


def with_if(p, s, action):
    if s.speed > 0:  # here
        s.speed = 0
    return s.speed, False, False


def with_and(p, s, action):
    done = s.speed > 0 and s.count > 3  # here
    return s.speed, done, done


def with_not(p, s, action):
    return s.speed, not s.speed > 0, False  # here


def with_while(p, s, action):
    while s.speed < 1:  # here
        s.speed += 0.1
    return s.speed, False, False


def with_range(p, s, action):
    for _ in range(s.count):  # here
        s.speed += 1
    return s.speed, False, False


def with_int(p, s, action):
    s.count = int(s.speed)  # here
    return s.speed, False, False


def without_brackets(p, s, action):
    return s.speed, s.count > 0 & s.speed, False  # here


def reading_no_field(p, s, action):
    return s.sped, False, False  # here


def writing_no_field(p, s, action):
    s.sped = action[0]  # here
    return s.speed, False, False


def with_no_parameter(p, s, action):
    return p.froce * s.speed, False, False  # here


def with_no_parameter_later(p, s, action):
    size = abs(s.speed) + 1
    return size * p.mass, False, False  # here


def drawing_by_step(p, s, action):
    return uniform(0, s.step, -1, 1), False, False  # here


def storing_a_float(p, s, action):
    s.count += 0.5  # here
    return s.speed, False, False


def indexing_rows(p, s, action):
    return s.cells[s.count], False, False  # here


def with_no_such_function(p, s, action):
    return np.arccos(s.speed), False, False  # here


def returning_two(p, s, action):
    s.speed += 1
    return s.speed, False  # here


@kernel
def helper(x):
    return x if x > 0 else 0.0  # here


def through_a_helper(p, s, action):
    return helper(s.speed), False, False


def through_a_star(p, s, action):
    arguments = (s.speed,)
    return helper(*arguments), False, False


def looping_over_a_mix(p, s, action):
    for count in (s.count, s.count - 1):  # here
        s.speed += count
    return s.speed, False, False


def undecorated(x):
    return 2 * x


def with_a_python_helper(p, s, action):
    return undecorated(s.speed), False, False  # here


def with_all_the_action(p, s, action):
    return clip(action, -1, 1), False, False  # here


def with_print(p, s, action):
    print(s.speed)  # here
    return s.speed, False, False


def with_no_such_name(p, s, action):
    return speed, False, False  # here  # noqa: F821


def returning_rows(p, s, action):
    return action, False, False  # here


def taking_two(p, s):  # here
    return s.speed, False, False


@kernel
def start(p, s, seed):
    pass


@kernel
def sense(p, s, element):
    return s.speed


def one_step(advance, form=lambda function: function):
    step = episode(Dynamics(STATE, start, kernel(advance), sense)).step

    @kernel
    def run(p, memory, action):
        step(p, fields(memory, STATE), rows(action), 9)

    form(run)(record(force=1.0), aligned(6), aligned(1))


def require_three_lines(error, function, cause, remedy):
    lines, first = inspect.getsourcelines(function)
    (line,) = [first + k for k, text in enumerate(lines) if "# here" in text]
    found = str(error).splitlines()
    assert len(found) == 3 and isinstance(error, ValueError)
    assert found[0].startswith(f"{__file__}:{line}: ") and cause in found[1] and remedy in found[2]
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
    assert "pipeline" not in repr(error)


@pytest.mark.parametrize("form", [lambda function: function, in_python], ids=["compiled", "plain"])
@pytest.mark.parametrize(
    ("advance", "cause", "remedy"),
    [
        (with_if, "`if`", "where("),
        (with_and, "`and`", "`&`"),
        (with_not, "`not`", "`~`"),
        (with_while, "`while`", "fixed number of times"),
        (with_range, "`range`", "largest count"),
        (with_int, "one number", "cast("),
        (without_brackets, "`&` does not work on a plain int and float32 lanes", "Bracket"),
        (reading_no_field, "no field `sped`", "Write `speed`"),
        (writing_no_field, "no field `sped`", "Write `speed`"),
        (with_no_parameter, "no field `froce`", "Write `force`"),
        (with_no_parameter_later, "no field `mass`", "The fields are force"),
        (drawing_by_step, "`uniform`", "unit(fold(s.key, s.step))"),
        (through_a_star, "`if`", "where("),
        (storing_a_float, "float32 lanes where uint32 lanes belong", "cast(x, np.uint32)"),
        (indexing_rows, "one index", "gather("),
        (with_no_such_function, "`arccos` does not work on float32 lanes", "animatgym.lanes"),
        (returning_two, "`returning_two` returns", "`reward, terminated, success`"),
        (through_a_helper, "`if`", "where("),
        (with_all_the_action, "does not work on rows", "animatgym.lanes"),
    ],
)
def test_a_slip_gets_three_lines(advance, cause, remedy, form):
    with pytest.raises(KernelError) as caught:
        one_step(advance, form)
    culprit = helper.py_func if advance in (through_a_helper, through_a_star) else advance
    require_three_lines(caught.value, culprit, cause, remedy)


@pytest.mark.parametrize(
    ("advance", "cause", "remedy"),
    [
        (with_print, "cannot print lanes", "NUMBA_DISABLE_JIT=1"),
        (with_no_such_name, "speed", "NUMBA_FULL_TRACEBACKS=1"),
        (returning_rows, "`returning_rows` returns rows", "`reward, terminated, success`"),
        (with_a_python_helper, "`undecorated` is a Python function", "`@kernel`"),
        (looping_over_a_mix, "differ in type", "`cast`"),
        (taking_two, "takes 2 arguments", "advance(p, s, action)"),
    ],
)
def test_so_does_what_only_the_compiler_refuses(advance, cause, remedy):
    with pytest.raises(KernelError) as caught:
        one_step(advance)
    require_three_lines(caught.value, advance, cause, remedy)


def test_the_error_comes_through_an_env_and_the_fused_rollout():
    class Slipping(KernelEnv):
        dynamics = Dynamics(STATE, start, kernel(with_if), sense)

    box = gym.spaces.Box(-1, 1, (1,))
    env = Slipping(record(force=1.0), box, box, steps=3)
    encoding = MLP(env)
    env.reset(seed=0)
    with pytest.raises(KernelError) as stepping:
        env.step([0.0])
    with pytest.raises(KernelError) as fused:
        ag.rollout(env, encoding.build(np.zeros(encoding.size)), [0])
    for caught in (stepping, fused):
        require_three_lines(caught.value, with_if, "`if`", "where(")


def test_a_helper_may_be_tried_on_a_number_that_later_turns_out_to_be_lanes():
    @kernel
    def first(x):
        return rows(x)[0]

    @kernel
    def run(memory):
        total = 0.0
        for _ in range(2):
            total = tanh(total) + first(memory)
        rows(memory)[0] = total

    memory = aligned(1) + 1
    run(memory)
    assert memory == pytest.approx(1 + np.tanh(1))
