import copy
import dataclasses
import itertools
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import animatgym as ag
from animatgym.evolve import CMAES
from animatgym.evolve.budget import Spending
from animatgym.evolve.gaussian import Gaussian, folded


class Target(gym.Env):
    """One step, whose reward is how near the action is to a point that moves with the seed."""

    observation_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, at=(0.3, -0.5, 0.1), noise=0.0, within=np.inf, seeds=None):
        self.action_space = gym.spaces.Box(-9, 9, (len(at),))
        self.at, self.noise, self.within, self.seeds = np.array(at), noise, within, seeds

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point = self.at + self.noise * self.np_random.normal(size=len(self.at))
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if self.seeds:
            self.seeds(self.np_random_seed)
        miss = min(float(np.sum((action - self.point) ** 2)), self.within)
        return np.zeros(1, np.float32), -miss, True, False, {"miss": miss}


class Constant(ag.Encoding):
    """A user's encoding, whose genome is its action."""

    def __init__(self, env):
        super().__init__(env)
        self.size = self.actions.size

    def sample(self, rng):
        return rng.uniform(-0.1, 0.1, self.size)

    def mutate(self, genome, rng):
        return genome + self.sample(rng)

    def build(self, genome):
        return ConstantPolicy(self, genome)


class ConstantPolicy(ag.Controller):
    def reset(self, mask=None):
        pass

    def act(self, observation):
        return np.ravel(self.genome)


class Column(Constant):
    """Its genomes have another shape and range."""

    def sample(self, rng):
        return super().sample(rng)[:, None]

    def from_vector(self, vector):
        return 5 * vector[:, None]

    def to_vector(self, genome):
        return genome[:, 0] / 5


def search(env={}, task={}, kind=Constant, **options):  # noqa: B006
    made = ag.Task(Target, env_options=env, copies=1, **{"trials": 4, **task})
    return CMAES(made, kind(made.example), workers=1, **{"population": 8, **options})


def records(method, count):
    return [(*r[:4], r.best.tolist(), *r[5:]) for r in itertools.islice(method, count)]


def after(method, generations):
    return Spending(method, generations=generations).finish()


@pytest.mark.parametrize("diagonal", [False, True])
def test_it_finds_an_optimum_and_keeps_to_the_bounds(diagonal):
    last = after(search({"at": (0.3, -0.5, 1.5)}, diagonal=diagonal), 45)
    assert last.best == pytest.approx([0.3, -0.5, 1], abs=0.03) and last.best.max() <= 1


def test_an_encoding_may_turn_vectors_into_genomes_of_its_own():
    best = after(search({"at": (3, -4)}, kind=Column), 40).best
    assert best.shape == (2, 1) and best.ravel() == pytest.approx([3, -4], abs=0.1)


@pytest.mark.parametrize("diagonal", [False, True])
def test_a_population_far_larger_than_the_genome_still_converges(diagonal, rng):
    gaussian = Gaussian(np.ones(6), 0.3, 400, diagonal)
    for _ in range(20):
        points = gaussian.ask(rng)
        gaussian.tell(points, -(points**2).sum(axis=1))
    assert np.abs(gaussian.mean).max() < 1e-3 and gaussian.step < 1e-2


def test_points_are_mirrored_into_the_bounds():
    points = np.array([0.1, -1, 1.25, -1.5, 3.5, -7])
    assert folded(points).tolist() == [0.1, -1, 0.75, -0.5, -0.5, 1]


def test_noise_brings_more_trials_and_the_best_is_not_a_lucky_genome():
    misses = []
    for seed in range(3):
        run = list(itertools.islice(search({"noise": 0.5}, seed=seed), 130))
        assert run[0].details["trials"] == 1 < max(record.details["trials"] for record in run)
        misses.append(np.sum((run[-1].best - [0.3, -0.5, 0.1]) ** 2))
    assert np.mean(misses) < 0.15  # a genome that is perfect in one trial misses by 0.75


def test_without_noise_a_stalled_search_starts_again_with_more_genomes_and_keeps_its_best():
    method = search(task={"trials": 1, "deterministic": True})
    run = list(itertools.islice(method, 70))
    assert run[-1].details["restarts"] == 1 and run[-1].evaluations - run[-2].evaluations == 16
    misses = [np.sum((record.best - [0.3, -0.5, 0.1]) ** 2) for record in run]
    assert (np.diff(misses) <= 0).all() and misses[-1] < 1e-4


def test_on_a_plateau_it_looks_further():
    last = after(search({"at": (0.8, -0.8), "within": 0.1}, step=0.01), 28)
    assert last.details["validation_return"] > -0.1 and last.details["restarts"] == 0


@pytest.mark.parametrize("diagonal", [False, True])
def test_a_run_that_is_restored_at_every_generation_is_the_same(diagonal, monkeypatch):
    for name, value in {"PATIENCE": 2, "GAIN": 100}.items():  # for more trials, and restarts
        monkeypatch.setattr(f"animatgym.evolve.cma.{name}", value)
    whole, broken = (
        search({"noise": 0.3}, diagonal=diagonal, start=[np.zeros(3)], validation=8, seed=3)
        for _ in range(2)
    )
    expected = records(whole, 30)
    assert expected[-1][6]["restarts"] > 0 and max(r[6]["trials"] for r in expected) > 1
    blank = copy.copy(broken)
    for record in expected:
        state = json.loads(json.dumps(broken.own_state(), allow_nan=False))
        broken = copy.copy(blank)
        broken.restore_own(state)
        assert records(broken, 1)[0][:-1] == record[:-1]


def test_it_depends_on_its_seed_alone_and_leaves_no_trace(tmp_path, monkeypatch, capsys):
    def run(seed, workers):
        encoding = ag.get_task("delayed-response").encoding("citrus")
        return records(CMAES("delayed-response", encoding, seed=seed, workers=workers), 4)

    monkeypatch.chdir(tmp_path)
    before = np.random.get_state()[1].tolist(), np.random.get_state()[2]
    assert run(1, 1) == run(1, 3) != run(2, 1)
    assert before == (np.random.get_state()[1].tolist(), np.random.get_state()[2])
    assert not list(tmp_path.iterdir()) and capsys.readouterr().out == ""


def test_the_command_resumes_to_the_same_files(run):
    command = "evolve delayed-response --controller citrus --method cma --env-option delay=40"
    run(f"{command} --generations 2 --out a")
    run(f"{command} --generations 60 --out a --resume")
    assert "Solved" in run(f"{command} --generations 60 --out b")[1]
    for name in ("log.csv", "best.json", "checkpoint.json"):
        assert Path("a", name).read_text() == Path("b", name).read_text()
    assert ag.score("delayed-response", ag.load("a/best.json")).trials == 1024


def test_every_trial_is_counted_and_the_verdict_has_fresh_ones():
    seeds = []
    method = search({"noise": 0.1, "seeds": lambda s: seeds.append(s)}, {"threshold": -0.06})
    task = method.task
    last = after(method, 60)
    assert last.solved and 0 <= 4 * last.evaluations - len(seeds) < 4 and last.steps == len(seeds)
    judged = [seed for seed in seeds if seed >= task.verdict_seed]
    assert len(judged) == len(set(judged)) >= 256 and max(seeds) < task.unseen_seeds(1)[0]
    assert {seed % 4 for seed in seeds if seed < task.validation_seed} == {0, 1, 2, 3}
    assert ag.score(task, method.encoding.build(last.best), 256).mean_return > -0.06


def test_a_fitness_of_several_trials_gets_them_all():
    def fitness(returns, nodes, ends):
        assert len(returns) == 4
        return -abs(ends["miss"].max() - 1)

    method = search(task={"fitness": fitness, "measures": ["miss"]})
    best = after(method, 25).best
    assert np.sum((best - [0.3, -0.5, 0.1]) ** 2) == pytest.approx(1, abs=0.05)
    with pytest.raises(ValueError, match="multiple of the 4"):
        CMAES(method.task, method.encoding, trials=6)


def test_it_begins_at_the_best_start_and_is_never_worse():
    good = np.array([0.3, -0.5, 0.1])
    first = next(search(start=[np.ones(3), good, -np.ones(3)]))
    assert first.best.tolist() == good.tolist() and first.mean_fitness > -0.01


def test_a_fully_wired_gasnet_keeps_its_own_genes(rng):
    encoding = ag.get_task("pattern-7-5").encoding()
    genome = encoding.sample(rng)
    assert (encoding.from_vector(encoding.to_vector(genome)) == genome).all()
    best = next(CMAES("pattern-7-5", encoding, start=[genome])).best
    assert best.shape == genome.shape and best.dtype == genome.dtype


def test_a_large_genome_has_a_diagonal_matrix_and_a_small_checkpoint():
    method = search({"at": [0.0] * 2000})
    next(method)
    assert method.diagonal and not search().diagonal
    assert len(json.dumps(method.own_state())) < 100 * 2000


def test_what_it_cannot_do_is_refused():
    class Matrix(Constant):
        def sample(self, rng):
            return np.zeros((3, 1))

    for make, message in [
        (lambda: CMAES("gantry", ag.get_task("gantry").encoding()), "fixed size.*racing"),
        (lambda: search(kind=Matrix), "to_vector"),
        (lambda: search({"at": [0.0] * 2000}, diagonal=False), "up to 1,000 genes"),
        (lambda: search({"at": [0.0] * 5000}, population=10**5), "smaller"),
        (lambda: search(step=0), "step"),
        (lambda: search(diagonal="no"), "diagonal"),
        (lambda: search(task={"deterministic": True}, trials=2), "no effect"),
        (lambda: search(task={"threshold": 0}, goal=0.5), "no effect"),
    ]:
        with pytest.raises(ValueError, match=message):
            make()
    with pytest.raises(AttributeError, match="fixed"):
        search().population = 12


def test_a_damaged_or_foreign_checkpoint_is_refused():
    method = search()
    next(method)
    state = method.state()
    with pytest.raises(ValueError, match="another experiment"):
        CMAES(dataclasses.replace(method.task), method.encoding, population=9).restore(state)
    state["gaussian"]["C"] = state["gaussian"]["m"]
    with pytest.raises(ValueError, match="damaged"):
        search().restore(state)
