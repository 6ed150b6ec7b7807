import itertools
import json

import gymnasium as gym
import numpy as np
import pytest

import animatgym as ag
from animatgym.evolve import Racing, default_method
from animatgym.evolve.lineages import KEPT, PATIENCE, Lineages


def records(method, count):
    return [(*r[:4], r.best.tolist(), *r[5:]) for r in itertools.islice(method, count)]


def racing(task="gantry", **options):
    return Racing(task, ag.get_task(task).encoding(), **options)


def test_a_seed_gives_the_same_run_for_any_number_of_workers():
    one, three = (records(racing(seed=4, workers=n), 6) for n in (1, 3))
    assert one == three
    assert one != records(racing(seed=5, workers=1), 6)


@pytest.mark.parametrize(("task", "before"), [("gantry", 3), ("delayed-response", 15)])
def test_a_restored_run_continues_exactly(task, before):
    whole = racing(task, seed=1)
    records(whole, before)
    resumed = racing(task, seed=1)
    resumed.restore(json.loads(json.dumps(whole.state(), allow_nan=False)))
    assert records(resumed, 4) == records(whole, 4)


@pytest.mark.parametrize("controller", ["gasnet", "citrus", "variable-citrus"])
def test_it_solves_the_delayed_response_on_unseen_trials(controller):
    encoding = ag.get_task("delayed-response").encoding(controller)
    method = default_method("delayed-response", encoding, seed=0)
    solved = next(r for r in itertools.islice(method, 100) if r.solved)
    assert ag.score("delayed-response", encoding.build(solved.best)).success_rate >= 0.95


def test_every_trial_is_counted_and_none_is_an_unseen_one():
    seeds = []

    class Spy(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed, options=options)

    task = ag.Task(lambda: Spy(gym.make("animatgym/DelayedResponse-v0", delay=1)), trials=4)
    method = Racing(task, task.encoding(), population=12, validation=32, workers=1)
    *_, last = itertools.islice(method, 3)
    assert len(seeds) == 4 * last.evaluations
    assert min(seeds) < task.validation_seed <= max(seeds) < task.unseen_seeds(1)[0]


def test_a_stalled_run_starts_afresh_and_keeps_its_best():
    task = ag.Task("animatgym/Pattern-v0", trials=1, deterministic=True, env_options={"ones": 60})
    encoding = task.encoding(wiring="full", motors="direct", nodes=1)  # too small to succeed
    run = list(itertools.islice(Racing(task, encoding, population=24), 200))
    assert run[-1].details["restarts"] >= 2
    assert not run[-1].solved
    best = ag.evaluate(task, encoding, [record.best for record in run])
    assert (np.diff(best) >= 0).all()


def test_a_threshold_is_met_by_the_mean_return():
    def solved(threshold):
        task = ag.Task("animatgym/Pattern-v0", trials=1, deterministic=True, threshold=threshold)
        return next(Racing(task, task.encoding(), population=24)).solved

    assert solved(0.6)  # a constant output reaches 0.72
    assert not solved(1.1)


def live(lineages, success, generations):
    """Give the lineage that is due so many generations of 100 evaluations at a steady rate."""
    lineage = lineages.next([])
    for count in range(generations):
        if lineages.next([]) is not lineage:
            return lineage, count
        lineage.take_in(success, success)
        lineages.charge(100)
    return lineage, generations


def test_the_better_a_lineage_is_the_longer_it_runs():
    lasted = [live(Lineages(guess=5000), rate, 2000)[1] for rate in (0.8, 0.95, 0.99, 1.0)]
    assert lasted == sorted(set(lasted)) and lasted[-1] == 2000


def test_a_lineage_that_stalls_is_dropped_and_a_slow_one_is_taken_up_again():
    lineages = Lineages(guess=700)
    stalled, count = live(lineages, 0.0, 2000)
    assert count == PATIENCE + 1 and all(one is not stalled for one in lineages.alive)
    slow, _ = live(lineages, 0.97, 2000)
    assert lineages.alive[1] is slow
    later = [live(lineages, 0.8, 2000)[0] for _ in range(200)]
    assert any(one is slow for one in later) and len(lineages.alive) == KEPT


def test_a_checkpoint_from_before_the_editions_is_resumed():
    method = racing(seed=1)
    records(method, 2)
    state = method.state()
    (lineage,) = state.pop("lineages")["alive"]
    state |= {"parents": lineage["parents"], "lineage": {"failed": lineage["failed"]}}
    state["counts"]["restarts"] = 0
    del state["experiment"]["edition"]
    resumed = racing(seed=1)
    resumed.restore(state)
    np.testing.assert_array_equal(resumed.best, method.best)
    assert next(resumed).generation == 2
