"""However trials are put into lanes and shared between threads, each gives what it does alone."""

import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from numba.extending import register_jitable

import animatgym as ag
from animatgym.controllers.flat import FlatEncoding, flat_brain
from animatgym.envs import Dynamics, KernelEnv, state
from animatgym.episodes import episodes
from animatgym.evolve import run_trials
from animatgym.fused.habits import needs_usual_lanes
from animatgym.fused.plan import LaneKind, lanes_for
from animatgym.lanes import WIDTH, bits, cast, count_true, kernel, key, lane, record, rows


def alone(task, encoding, genomes, seeds, measures=(), options=None):
    """By the other loop, in which each trial has an env of its own."""
    envs = gym.Wrapper(task.make())
    return [episodes(envs, encoding.build(g), seeds, measures, options=options) for g in genomes]


def assert_same(result, singles, picked=slice(None)):
    for name in ("returns", "successes", "steps", "measures"):
        if getattr(result, name) is not None:
            expected = np.concatenate([getattr(single, name) for single in singles])
            assert getattr(result, name)[:, picked].tobytes() == expected.tobytes()


@pytest.mark.parametrize(("count", "trials"), [(1, 700), (3, 150), (9, 33), (21, 16), (5, 3)])
def test_refilled_lanes_and_threads_change_no_trial(count, trials, rng):
    policy = ag.load("gantry-gasnet")
    task = ag.get_task(policy.task)
    encoding = policy.encoding
    genomes = encoding.offspring([policy.genome] * count, rng, np.ones(count))
    picked = slice(None, None, -(trials // 6 + 1))
    singles = alone(task, encoding, genomes, range(trials)[picked], ["x", "step"])
    results = [
        run_trials(task, encoding, genomes, range(trials), workers=n, measures=["x", "step"])
        for n in (1, 2, 5)
    ]
    assert len(np.unique(results[0].steps)) > 2
    for result in results:
        assert_same(result, singles, picked)
        np.testing.assert_equal(tuple(result), tuple(results[0]))
        assert result.nodes.tolist() == [len(genome) for genome in genomes]


def test_a_refilled_lane_starts_from_its_own_reset_options():
    policy = ag.load("gantry-gasnet")
    task = ag.get_task(policy.task)
    options = {"x": np.linspace(30, 120, 90)}
    fused = episodes(task.make(), policy, range(90), ["x"], options=options)
    assert_same(fused, alone(task, policy.encoding, [policy.genome], range(90), ["x"], options))


@pytest.mark.parametrize("name", ["ctrnn", "citrus", "mlp"])
def test_a_genome_in_each_lane_gives_what_it_does_alone(name, rng):
    task = dataclasses.replace(ag.get_task("delayed-response"), env_options={"delay": (1, 30)})
    encoding = task.encoding(name)
    genomes = [encoding.sample(rng) for _ in range(45)]
    assert encoding.genome_in_each_lane
    for seeds in ([7], [1, 2, 3]):
        assert lanes_for(len(genomes), len(seeds), True, None).mixed
        result = run_trials(task, encoding, genomes, seeds, workers=1, measures=["arm"])
        assert_same(result, alone(task, encoding, genomes, seeds, ["arm"]))
        assert name == "mlp" or result.returns.std(axis=0).all()


def test_small_calls_compile_no_further_kind_of_lanes():
    assert lanes_for(1, 100, True, None) == lanes_for(10, 1, True, None) == LaneKind(16, False)
    assert lanes_for(100, 16, True, None) == lanes_for(100, 40, True, None) == LaneKind(16, False)
    assert lanes_for(30, 32, True, None) == lanes_for(1, 512, True, None) == LaneKind(32, False)


@kernel
def start(p, s, seed):
    s.end = 1 + key(seed, 0) % 40


@kernel
def advance(p, s, action):
    """Any lane that is past the limit spoils all the rewards."""
    return cast(count_true(s.step > 20) == 0, np.float32), s.step >= s.end, False


@kernel
def sense(p, s, element):
    return cast(0, np.float32)


class Short(KernelEnv):
    dynamics = Dynamics(state(end="u4"), start, advance, sense)

    def __init__(self):
        box = gym.spaces.Box(-1, 1, (2,), np.float32)
        super().__init__(record(unused=0), box, box, steps=20)


@kernel
def choose_input(p, genes, net, reads, whole):
    reads[0] = genes[0] > 0
    return 1, 1, 1


@kernel
def copy_input(p, net, inputs, memory, outputs):
    outputs[0] = outputs[1] = inputs[0]


class Choosy(FlatEncoding):
    name = "choosy"
    brain = flat_brain(copy_input, choose_input)
    genome_in_each_lane = True

    def __init__(self, env):
        super().__init__(env)
        self.configure(size=1, nodes=1, memory=1)


def test_no_lane_runs_past_the_limit_while_it_waits_for_a_refill():
    result = run_trials(ag.Task(Short), Choosy(Short()), np.ones((40, 1)), range(7), workers=1)
    assert (result.returns == result.steps).all()
    assert result.steps.max() == 20 > result.steps.min()


def test_genomes_with_other_inputs_cannot_share_lanes():
    encoding = Choosy(Short())
    genomes = np.linspace(-1, 1, 40)[:, None]
    with pytest.raises(ValueError, match="the same inputs"):
        run_trials(ag.Task(Short), encoding, genomes, [0], workers=1)
    with pytest.raises(ValueError, match="the same inputs"):
        encoding.build_many(genomes).act(np.zeros((40, 2), np.float32))


@kernel
def spread(p, genes, net, reads, whole):
    for row in range(2):
        rows(net[0])[row] = genes[row]
    return 1, 0, 1


@kernel
def read_rows(p, net, inputs, memory, outputs):
    outputs[0] = outputs[1] = rows(net[0])[0]


class Spread(FlatEncoding):
    """It keeps each gene as a row of 16."""

    brain = flat_brain(read_rows, spread)

    def __init__(self, env):
        super().__init__(env)
        self.configure(size=2 * WIDTH, nodes=1, memory=1)


@kernel
def advance_by_lane_0(p, s, action):
    return action[0] * np.float32(lane(s.step, 0)), s.step >= s.end, False


class Clocked(Short):
    dynamics = Short.dynamics._replace(advance=advance_by_lane_0)


def test_kernels_written_for_16_lanes_that_start_together_get_those():
    genome = np.resize([0.5, -1.0], 2 * WIDTH)
    result = run_trials(ag.Task(Clocked), Spread(Clocked()), [genome], range(300), workers=1)
    np.testing.assert_array_equal(result.returns, 0.5 * result.steps * (result.steps + 1) / 2)


@register_jitable
def hidden_zero():
    return cast(0, np.float32)


@kernel
def inner(s):
    return bits(s.end > 3) == 0xFFFF


@pytest.mark.parametrize(
    "telling",
    [lambda p, s, k: s.end + WIDTH, lambda p, s, k: inner(s), lambda p, s, k: hidden_zero()],
)
def test_any_kernel_that_could_notice_its_lanes_is_found(telling):
    assert not needs_usual_lanes(Short.dynamics, Choosy.brain)
    assert needs_usual_lanes(Short.dynamics._replace(sense=kernel(telling)), Choosy.brain)


@pytest.mark.parametrize("controller", ["gasnet", "citrus", "variable-citrus", "ctrnn", "mlp"])
def test_no_built_in_kernel_is_kept_to_the_usual_lanes(controller):
    brain = ag.get_task("delayed-response").encoding(controller).brain
    for task in map(ag.get_task, ["gantry", "gantry-retina", "pattern-7-5", "delayed-response"]):
        assert not needs_usual_lanes(task.example.unwrapped.dynamics, brain)
    assert not needs_usual_lanes(ag.get_task("feed").example.unwrapped.dynamics, brain)
