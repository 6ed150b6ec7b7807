"""Reset options must give what `env.reset(seed=s, options=o)` and a loop by hand give."""

import copy
import dataclasses
import json

import gymnasium as gym
import numpy as np
import pytest

import animatgym as ag
from animatgym.envs.gantry import Gantry
from animatgym.envs.options import all_read
from animatgym.episodes import episodes, step_by_step
from animatgym.evolve import GridGA, Racing, description, run_trials
from animatgym.lanes import kernel
from animatgym.lanes.reading import fields_read

TASK = ag.get_task("gantry")
POLICY = ag.load("gantry-gasnet")
SEEDS = range(5, 42)
XS = np.linspace(20, 130, len(SEEDS))


def by_hand(env, policy, seeds, settings):
    returns = []
    for seed, setting in zip(seeds, settings, strict=True):
        observation, _ = env.reset(seed=int(seed), options=setting)
        getattr(policy, "reset", lambda: None)()
        total, ended = 0.0, False
        while not ended:
            observation, reward, *ends, _ = env.step(getattr(policy, "act", policy)(observation))
            total += float(reward)
            ended = any(ends)
        returns.append(total)
    return returns


class Slippery(Gantry):
    """It has an option that its kernels read at every step."""

    def reset_params(self, options):
        params = super().reset_params({k: x for k, x in options.items() if k != "slip"})
        params["wheel_noise"] = options.get("slip", params["wheel_noise"])
        return params


MIXED = [[{}, {"x": 40}, {"heading": -2.0, "triangle_x": 100}][i % 3] for i in SEEDS]
CASES = {
    "one": (TASK.make, {"x": 75, "heading": 7}, [{"x": 75, "heading": 7}] * len(SEEDS)),
    "arrays": (
        TASK.make,
        {"x": XS, "heading": -XS, "y": 30},
        [{"x": x, "heading": -x, "y": 30} for x in XS],
    ),
    "dicts": (TASK.make, *[[{"x": x} for x in XS.tolist()]] * 2),
    "mixed": (TASK.make, MIXED, MIXED),
    "later": (Slippery, *[[{"slip": i % 2 / 2} for i in SEEDS]] * 2),
    "both": (Slippery, *[[{"slip": i % 3 / 4, "x": 20 + i} for i in SEEDS]] * 2),
}


@pytest.mark.parametrize("case", CASES)
def test_both_loops_equal_a_loop_by_hand(case):
    make, options, settings = CASES[case]
    expected = by_hand(make(), POLICY, SEEDS, settings)
    fused = episodes(make(), POLICY, SEEDS, ["step", "x"], options=options)
    assert fused.returns[0].tolist() == expected != ag.rollout(make(), POLICY, SEEDS).tolist()
    assert (fused.steps == fused.measures[..., 0]).all()
    for where in (make(), ag.Task(make).source):
        other = step_by_step(where, POLICY, SEEDS, ["step", "x"], options=options)
        np.testing.assert_equal(other, fused)


def lean(observation):
    return int(observation[2] + observation[3] / 9 > 0)


@pytest.mark.parametrize("vector", [False, True])
def test_they_reach_python_envs_and_vector_envs(vector):
    env = gym.make("CartPole-v1")
    settings = [{"low": -0.2, "high": -0.15}, {"low": 0.0, "high": 0.1}]
    make = (lambda n: gym.make_vec("CartPole-v1", n, "sync")) if vector else None
    task = ag.Task("CartPole-v1", vector_env=make, reset_options=settings, trials=4)
    assert task.threshold is None
    expected = by_hand(env, lean, range(3, 9), settings[::-1] * 3)
    assert episodes(task.source, lean, range(3, 9)).returns[0].tolist() == expected
    assert ag.rollout(env, lean, range(3, 9), options=settings[::-1] * 3).tolist() == expected

    encoding = task.encoding("mlp")
    genomes = [encoding.sample(np.random.default_rng(seed)) for seed in range(3)]
    expected = [by_hand(env, encoding.build(g), range(4), settings * 2) for g in genomes]
    assert run_trials(task, encoding, genomes, range(4), workers=1).returns.tolist() == expected


def test_a_calls_options_go_over_the_tasks():
    task = dataclasses.replace(TASK, reset_options={"x": [30, 120], "y": 20})
    seeds = task.unseen_seeds(6)
    ys = np.arange(30, 36)
    settings = [{"x": [30, 120][seed % 2], "y": y} for seed, y in zip(seeds, ys, strict=True)]
    expected = by_hand(TASK.make(), POLICY, seeds, settings)
    assert ag.score(task, POLICY, 6, options={"y": ys}).mean_return == np.mean(expected)
    assert ag.rollout(task.make(), POLICY, seeds, options={"y": ys}).tolist() == expected
    assert by_hand(task.make(), POLICY, seeds, [{"y": y} for y in ys]) == expected


def far_right(returns, nodes, ends):
    return ends["x"][1] + ends["step"][0] / 1e4 + returns[2]


@pytest.mark.parametrize("function", [far_right, kernel(far_right)])
def test_a_fitness_gets_the_tasks_measures(function):
    task = dataclasses.replace(TASK, measures=["step", "x"], fitness=function)
    genomes = [POLICY.genome, POLICY.encoding.sample(np.random.default_rng(0))]
    plain = run_trials(TASK, POLICY.encoding, genomes, TASK.seeds(0), measures=["x", "step", "y"])
    x, step, y = np.moveaxis(plain.measures, -1, 0)
    wrapped = dataclasses.replace(task, wrappers=[gym.Wrapper])
    for one in (task, wrapped):
        fitness, ends = ag.evaluate(one, POLICY.encoding, genomes, measures=["y"], workers=1)
        assert fitness.tolist() == (x[:, 1] + step[:, 0] / 1e4 + plain.returns[:, 2]).tolist()
        assert ends[:, 0].tolist() == y.mean(axis=1).tolist()


@kernel
def triangle_place(returns, nodes, ends):
    return ends["triangle_x"].sum() / len(returns)


@pytest.mark.parametrize("method", [GridGA, Racing])
@pytest.mark.parametrize("place", [33, [30, 36]])
def test_methods_keep_to_the_options_and_use_the_measures(method, place):
    task = dataclasses.replace(
        ag.get_task("gantry-retina"),
        reset_options={"triangle_x": place},
        measures=["triangle_x"],
        fitness=triangle_place,
    )
    generation = next(method(task, task.encoding("mlp"), workers=1))
    assert generation.best_fitness == generation.mean_fitness == 33


def test_a_stored_policy_finds_its_reset_options_again():
    policy = ag.load("gantry-gasnet")
    policy.notes = {"reset_options": [{"x": 30}, {"x": 60}, {"x": 90}]}
    starts = ag.record(ag.evolve.task_of(policy), policy, range(4)).trials["start_x"]
    assert starts.tolist() == [30, 60, 90, 30]


def test_a_description_notices_a_change():
    def described(**changes):
        return description.of_task(dataclasses.replace(TASK, **changes))

    one, other = (described(reset_options={"x": x}) for x in (30, 31))
    assert description.difference(one, other).startswith("reset_options x is 30")
    assert "reset_options" in description.difference(described(), one)
    assert described(reset_options={"x": [30, 40]}) == described(
        reset_options=[{"x": 30}, {"x": 40}]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"z": 1}, "unknown option 'z': choose from x, y, heading"),
        ([{"z": 1}, {"z": 2}], "unknown option 'z': choose from x, y, heading"),
        ({"x": [30, np.nan]}, "x must be a number in 5..145"),
        ({"x": [30, 200]}, "x must be a number in 5..145"),
        ({"x": [True, False]}, "x must be a number"),
        ({"x": [30, 40, 50]}, "reset options for 3 trials"),
        ({"x": [30, 40], "y": [30]}, "different numbers of values"),
        ("x=3", "must be a dict"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ag.rollout(TASK.make(), POLICY, range(2), options=options)
    with pytest.raises(ValueError, match=message):
        ag.score(dataclasses.replace(TASK, reset_options=options), POLICY, 2)


def test_a_fitness_must_take_what_its_task_gives():
    with pytest.raises(ValueError, match=r"with measures must take \(returns, nodes, ends\)"):
        dataclasses.replace(TASK, measures=["x"])
    with pytest.raises(ValueError, match=r"without measures must take \(returns, nodes\)"):
        dataclasses.replace(TASK, fitness=far_right)


def test_the_fields_that_a_kernel_reads_are_found_or_else_all_count():
    inner = kernel(lambda s, q: q.b + s.z)

    def known(p, s):
        alias = p
        return alias.a + inner(s, p) + p["c"] + s.x

    def boxed(p, s):
        return (p, s)[0].a

    def nested(p, s):
        return (lambda: p.a)()

    assert fields_read(kernel(known), 0) == {"a", "b", "c"}
    assert fields_read(kernel(boxed), 0) is None
    assert fields_read(kernel(nested), 0) in (None, {"a"})
    gantry = Gantry.dynamics
    assert fields_read(gantry.advance, 0) == {"top_speed", "wheel_noise", "reach"}


def test_a_stored_policy_may_have_any_number_of_settings():
    policy = ag.load("gantry-gasnet")
    policy.notes["reset_options"] = [{"x": 30 + i / 8} for i in range(257)]
    starts = ag.record(ag.evolve.task_of(policy), policy, [0, 256]).trials["start_x"]
    assert starts.tolist() == [30, 62]


class Asking(Gantry):
    def reset_params(self, options):
        return super().reset_params({"x": options.get("left", 50)})


def test_an_option_that_a_users_env_never_asks_for_is_refused():
    env = Asking()
    env.reset(seed=0, options={"left": 40})
    assert env.state["x"] == 40
    with pytest.raises(ValueError, match="unknown option 'lift': choose from left"):
        env.reset(options={"left": 40, "lift": 1})
    with pytest.raises(ValueError, match="unknown option 'lift'"):
        ag.rollout(env, POLICY, range(2), options=[{"left": 40}, {"lift": 1}])


@pytest.mark.parametrize(
    "reader",
    [
        *(dict, list, copy.copy, copy.deepcopy, json.dumps),
        *(lambda o: o.copy(), lambda o: {**o}, lambda o: {"b": 2} | o, lambda o: o | {"b": 2}),
        *(lambda o: (lambda a: a)(**o), lambda o: "a" in o, lambda o: o.pop("a")),
    ],
)
def test_every_way_of_reading_an_option_counts(reader):
    assert all_read(reader, {"a": 1}) == reader({"a": 1})
