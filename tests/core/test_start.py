"""Runs that start from a policy, other people's optimisers, and the count of env steps."""

import copy
import dataclasses
import functools
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import animatgym as ag
from animatgym.evolve import (
    CMAES,
    Generation,
    GridGA,
    Racing,
    Search,
    default_method,
    run_trials,
    spend,
)
from animatgym.evolve.budget import Spending
from animatgym.evolve.choice import make_method
from animatgym.suite import Condition
from animatgym.suite.run import outcome

TASK = ag.get_task("delayed-response")
HARDER = dataclasses.replace(TASK, env_options={"delay": 60})


@pytest.fixture(scope="module")
def policy():
    return ag.load("delayed-response-gasnet")


@pytest.mark.parametrize("kind", [Racing, GridGA, default_method])
def test_a_run_from_a_good_policy_is_good_at_once(kind):
    policy = ag.load("gantry-gasnet")

    def first_score(start):
        best = next(kind("gantry", policy.encoding, workers=1, start=start)).best
        return ag.score("gantry", policy.encoding.build(best), 256).success_rate

    assert first_score(None) < 0.5
    for start in ([policy], [policy.genome], [policy.genome.tolist()]):
        assert first_score(start) > 0.8


def test_the_grid_holds_the_start_and_its_mutants(policy):
    grid = GridGA(HARDER, policy.encoding, start=[policy]).population
    assert np.array_equal(grid[0], policy.genome)
    alike = [(g == policy.genome).mean() for g in grid[1:] if g.shape == policy.genome.shape]
    assert len(alike) > 80 and min(alike) > 0.7 and max(alike) < 1


def test_a_checkpoint_knows_its_start(policy):
    make = functools.partial(Racing, HARDER, policy.encoding, workers=1, population=12)
    first, second = make(start=[policy]), make(start=[policy.genome])
    next(first)
    state = json.loads(json.dumps(first.state()))
    second.restore(state)
    assert next(first)._replace(best=0) == next(second)._replace(best=0)
    other = policy.encoding.mutate(policy.genome, np.random.default_rng(0))
    for method in (make(), make(start=[other])):
        with pytest.raises(ValueError, match=r"another experiment \(start"):
            method.restore(state)


def test_a_start_that_does_not_fit_is_refused(policy):
    encoding = policy.encoding
    for start, message in [
        (policy, "must be a list"),
        (policy.genome, "must be a list"),
        ([], "is empty"),
        ([policy.genome, policy.genome[:, :5]], r"start\[1\] does not fit"),
        ([ag.load("delayed-response-ctrnn")], r"start\[0\] does not fit"),
        ([ag.load("gantry-gasnet")], "observation space"),
    ]:
        with pytest.raises(ValueError, match=message):
            Racing(TASK, encoding, start=start)
    with pytest.raises(ValueError, match="only 100"):
        GridGA(TASK, encoding, start=[policy.genome] * 101)
    with pytest.raises(ValueError, match="acts differently"):
        Racing(TASK, TASK.encoding(motors="paired"), start=[policy])


class Deaf(Search):
    def __next__(self):
        self.best = self.encoding.sample(np.random.default_rng(0))
        spend(16, 123)
        return Generation(0, 1, 0.0, 0.0, self.best, False, {})

    def own_state(self):
        return {}

    def restore_own(self, state):
        pass


class Heir(Deaf):
    def __next__(self):
        spend(1, 7)
        return super().__next__()


def test_a_method_that_ignores_its_start_says_so(policy):
    with pytest.raises(ValueError, match="never reads"):
        next(Deaf(TASK, policy.encoding, start=[policy]))
    with pytest.raises(ValueError, match=r"climb cannot start .* must take `start`"):
        make_method(climb, TASK, policy.encoding, 0, 1, {"start": [policy]})
    with pytest.raises(ValueError, match=r"choose from children, generations$"):
        make_method(climb, TASK, policy.encoding, 0, 1, {"sigma": 1})


def test_steps_are_counted_once_in_a_subclass(policy):
    method = Heir(TASK, policy.encoding)
    assert [next(method).steps, next(method).steps] == [130, 260]


def climb(task, encoding, seed, children=8, generations=10**9):
    rng = np.random.default_rng(seed)
    best = encoding.sample(rng)
    for generation in range(generations):
        genomes = [encoding.mutate(best, rng) for _ in range(children - 1)] + [best]
        best = genomes[ag.evaluate(task, encoding, genomes, seed=generation, workers=1).argmax()]
        yield best


class Counted(gym.Wrapper):
    steps = 0

    def step(self, action):
        Counted.steps += 1
        return super().step(action)


@pytest.mark.parametrize("method", ["racing", "grid", climb])
def test_steps_are_those_that_the_env_took(method):
    task = ag.Task("CartPole-v1", wrappers=[Counted], trials=2, threshold=20)
    search = make_method(method, task, task.encoding("gasnet"), 0, 1)
    before = next(search).steps  # the first also looks at the env
    Counted.steps = 0
    assert next(search).steps - before == Counted.steps > 0


def test_the_compiled_grid_counts_the_same_steps():
    task = ag.get_task("gantry")
    plain = dataclasses.replace(task, fitness=lambda returns, nodes: returns.mean())
    compiled, interpreted = (next(GridGA(t, task.encoding())) for t in (task, plain))
    assert compiled.steps == interpreted.steps
    assert 1600 < compiled.steps < 1600 * 200


def test_a_generator_is_a_method():
    encoding = TASK.encoding()
    never = dataclasses.replace(TASK, has_success=False)
    last = Spending(make_method(climb, never, encoding, 3, 1, {"children": 5}), 22).finish()
    assert (last.generation, last.evaluations) == (3, 20)
    ending = Spending(make_method(climb, never, encoding, 3, 1, {"generations": 2}), 1000)
    assert ending.finish().generation == 1 and ending.ended

    first, second = (make_method(climb, TASK, encoding, 3, 1) for _ in "ab")
    next(first), next(first)
    state = json.loads(json.dumps(first.state()))
    second.restore(copy.deepcopy(state))
    assert next(first)._replace(best=0) == next(second)._replace(best=0)
    with pytest.raises(ValueError, match="children"):
        make_method(climb, TASK, encoding, 3, 1, {"children": 9}).restore(state)
    with pytest.raises(ValueError, match="does not repeat"):
        make_method(climb, TASK, encoding, 4, 1).restore(state)


def test_a_generator_cannot_change_what_it_has_given_or_go_uncounted():
    task = dataclasses.replace(TASK, has_success=False)
    encoding = task.encoding("ctrnn")

    def in_place(task, encoding, seed):
        mean = np.zeros(encoding.size)
        while True:
            mean += 0.1
            yield mean

    method = make_method(in_place, task, encoding, 0, 1)
    first = next(method)
    with pytest.raises(ValueError, match="no trial that could be counted"):
        next(method)
    assert (first.best == 0.1).all()
    with pytest.raises(ValueError, match="must yield its best genome"):
        next(make_method(lambda task, encoding, seed: iter([0.5]), task, encoding, 0, 1))


def test_a_lesioned_start_is_refused_however_little_it_shows(run):
    policy = ag.load("gantry-gasnet")
    cut = policy.lesioned(gases=[1])  # which changes no action on a few random observations
    assert ag.score("gantry", cut, 64) != ag.score("gantry", policy, 64)
    for encoding in (policy.encoding, cut.encoding):
        with pytest.raises(ValueError, match=r"start\[0\] has lesions"):
            Racing("gantry", encoding, start=[cut])
    cut.save("cut.json")
    for flags in ("--start cut.json", "--start gantry-gasnet --start cut.json"):
        code, _, errors = run(f"evolve gantry --generations 1 --workers 1 --out a {flags}")
        assert code == 2 and "has lesions" in errors


@pytest.mark.parametrize("then", [GridGA, climb])
def test_trials_that_are_run_while_a_method_is_made_are_charged(then, policy):
    never = dataclasses.replace(TASK, has_success=False)

    def warmed(task, encoding, seed):
        ag.evaluate(task, encoding, [policy.genome] * 50, workers=1)
        return then(task, encoding, seed=seed)

    plain, warm = (next(make_method(m, never, policy.encoding, 0, 1)) for m in (then, warmed))
    steps = ag.record(never, policy, never.seeds(0)).rows
    assert (warm.evaluations, warm.steps) == (plain.evaluations + 50, plain.steps + 50 * steps)


class Eager(Deaf):
    def __init__(self, task, encoding, seed):
        super().__init__(task, encoding, seed)
        spend(16, 1000)


def test_a_class_is_charged_the_steps_of_its_constructor_and_counts_its_own_evaluations(policy):
    first = next(make_method(Eager, TASK, policy.encoding, 0, 1))
    assert (first.evaluations, first.steps) == (1, 1123)


@pytest.mark.parametrize(
    "peek",
    [
        lambda policy: ag.score(TASK, policy, 4),
        lambda policy: ag.rollout(TASK.make(), policy, [0, TASK.unseen_seeds(900)[-1]]),
        lambda policy: ag.record(TASK, policy, TASK.unseen_seeds(1)),
        lambda policy: run_trials(TASK, policy.encoding, [policy.genome], [TASK.verdict_seed]),
    ],
)
def test_a_method_cannot_run_the_trials_that_judge_it(peek, policy):
    def selecting(task, encoding, seed):
        peek(policy)
        yield policy.genome

    def warming(task, encoding, seed):
        peek(policy)
        return GridGA(task, encoding, seed=seed)

    for method in (selecting, warming):
        with pytest.raises(ValueError, match=r"ag\.evaluate.*changing"):
            next(make_method(method, TASK, policy.encoding, 0, 1))
    row = Condition("peeks", TASK, train=lambda task, seed: (peek(policy), policy)[1], unseen=4)
    assert "ag.evaluate" in outcome(row, 0)["error"]
    peek(policy)  # which is allowed again


def test_a_generator_that_sees_no_fitness_reports_its_returns_and_is_judged(policy):
    def rolling(task, encoding, seed):
        ag.rollout(task.make(), policy, range(8))
        yield policy.genome

    found = outcome(Condition("rolls", TASK, method=rolling, unseen=4), 0)
    expected = ag.rollout(TASK.make(), policy, range(8)).mean()
    assert found["result"]["mean_fitness"] == pytest.approx(expected, abs=1e-6) != 0
    assert found["result"]["solved"] and found["curve"]["unseen_success"] == [1]


def test_the_command_refuses_options_that_change_how_its_start_acts(run):
    command = "evolve gantry --start gantry-gasnet --generations 1 --unseen 4 --workers 1 --out a"
    for flags, named in [("--variant nchem", "variant"), ("--option motors=paired", "motors")]:
        code, _, errors = run(f"{command} {flags}")
        assert code == 2 and "acts differently" in errors and f"in {named} (" in errors
    assert run(f"{command} --option mutation_rate=0.02")[0] == 0


def test_a_start_with_another_normalisation_is_sent_to_its_own_encoding(policy):
    size = policy.encoding.observations.size
    scaled = policy.encoding.normalized(np.full(size, 0.5), np.full(size, 0.1))
    with pytest.raises(ValueError, match=r"in the normalisation .* policy\.encoding") as error:
        Racing(TASK, scaled, start=[policy])
    assert "policy.genome" not in str(error.value)


def test_a_path_or_a_policy_in_place_of_a_genome_is_told_what_to_give(policy):
    encoding = policy.encoding
    with pytest.raises(ValueError, match=r"ag\.load\('a/best.json'\)"):
        Racing(TASK, encoding, start=["a/best.json"])
    for wrong in ([policy.genome, policy], policy, ["a/best.json"]):
        with pytest.raises(ValueError, match=r"give policy\.genome"):
            ag.evaluate(TASK, encoding, wrong)
    with pytest.raises(ValueError, match=r"give policy\.genome"):
        next(make_method(lambda task, encoding, seed: iter([policy]), TASK, encoding, 0, 1))


class Wide(ag.Encoding):
    """Three genes in -10..10, which it does not tell CMA-ES."""

    size = 3

    def sample(self, rng):
        return rng.uniform(-10, 10, 3)

    def mutate(self, genome, rng):
        return genome + rng.normal(size=3)

    def build(self, genome):
        return Still(self, genome)


class Still(ag.Controller):
    def reset(self, mask=None):
        pass

    def act(self, observation):
        return 0


class HalfScaled(Wide):
    def from_vector(self, vector):
        return 10 * vector


class Scaled(HalfScaled):
    def to_vector(self, genome):
        return genome / 10


def test_cma_refuses_genomes_that_its_vectors_cannot_reach():
    task = ag.Task("CartPole-v1")
    small, large = np.array([-0.8, -0.3, 0]), np.array([-8.0, -3, 0])
    for kind, start in [
        (Wide, None),
        (Wide, [large]),
        (HalfScaled, [small]),
        (Scaled, [2 * large]),
    ]:
        with pytest.raises(ValueError, match="define from_vector and to_vector"):
            CMAES(task, kind(task.example), start=start)
    best = next(CMAES(task, Scaled(task.example), start=[large], workers=1)).best
    assert np.allclose(best, large, atol=1)


def test_the_command_starts_from_a_policy_and_resumes_without_its_file(run):
    ag.load("delayed-response-ctrnn").save("start.json")
    command = "evolve delayed-response --env-option delay=300 --out a --unseen 4 --generations"
    assert run(f"{command} 1 --start start.json")[0] == 0
    assert ag.load("a/best.json").encoding.options == ag.load("start.json").encoding.options
    Path("start.json").unlink()
    assert run(f"{command} 2 --resume --method-option step=0.02")[0] == 0
    assert (
        "method_options"
        in run(f"{command} 2 --resume --controller ctrnn --method-option step=0.5")[2]
    )
