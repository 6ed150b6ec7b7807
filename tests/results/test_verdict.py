"""What counts as solved, and as better."""

import dataclasses
import itertools
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

import animatgym as ag
from animatgym.controllers import BIB
from animatgym.controllers.base import Trials
from animatgym.evolve import NEAT, GridGA, PaperGridGA, Racing, verdict
from animatgym.evolve.behaviour import distinct_episodes
from animatgym.evolve.budget import Spending
from animatgym.suite import Condition, Study, bench, report
from animatgym.suite import run as suite_run

COIN = """
import gymnasium as gym
class Coin(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)
    def __init__(self, shown=False, reports=False):
        self.shown, self.reports = shown, reports
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.side * self.shown, {}
    def step(self, action):
        right = bool(action == self.side)
        return 0, float(right), True, False, {"is_success": right} if self.reports else {}
gym.register("Coin-v0", Coin, reward_threshold=0.95)
gym.register("Reporting-v0", Coin, kwargs={"shown": True, "reports": True})
"""


@pytest.fixture(scope="module")
def coin():
    names = {}
    exec(COIN, names)
    yield names["Coin"]
    del gym.registry["Coin-v0"], gym.registry["Reporting-v0"]


@pytest.mark.parametrize("method", ["racing", "grid", "paper-grid"])
def test_guessing_a_coin_is_not_solved(method, coin, run):
    out = run(f"evolve Coin-v0 --method {method} --generations 12 --controller mlp --workers 1")[1]
    assert out.startswith(
        "Met the paper's rule after 1,000" if method == "paper-grid" else "Budget"
    )


def test_nor_is_it_in_a_suite_or_by_neat(coin):
    condition = Condition("guess", "Coin-v0", "mlp", evaluations=1500, unseen=64)
    assert suite_run.run(suite_run.pack(condition), 0)["result"]["solved"] is False
    encoding = BIB(coin(), resolution=2, interval=5)
    task = ag.Task("Coin-v0", trials=1)
    method = NEAT(task, encoding, population=8)
    assert not any(record.solved for record in itertools.islice(method, 6))
    assert method.judge.evaluations > 0
    easy = dataclasses.replace(task, threshold=0.2)
    assert Spending(NEAT(easy, encoding, population=8), generations=9).finish().solved


@pytest.mark.parametrize("kind", [Racing, GridGA])
def test_the_verdict_is_on_trials_that_nothing_else_has_met(kind, coin):
    seeds = []

    class Spy(coin):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed)

    task = ag.Task(lambda: Spy(True), trials=4, threshold=0.95, copies=1)
    method = kind(task, task.encoding("mlp"), workers=1)
    last = Spending(method, generations=20).finish()
    judged = [seed for seed in seeds if seed >= task.verdict_seed]
    assert last.solved and len(seeds) == 4 * last.evaluations
    assert len(judged) == len(set(judged)) >= 128 and max(seeds) < task.unseen_seeds(1)[0]
    assert ag.score(task, method.encoding.build(last.best), 64).mean_return == 1


@pytest.mark.parametrize(
    ("rate", "fewest", "most"), [(0.5, 0, 0), (0.985, 0, 0), (0.996, 298, 300)]
)
def test_a_genome_that_falls_just_short_does_not_pass_by_being_tried_often(
    rate, fewest, most, rng, monkeypatch
):
    def trials(task, encoding, genomes, seeds, workers):
        succeeded = rng.random((1, len(seeds))) < rate
        return Trials(1.0 * succeeded, succeeded, np.zeros(1))

    monkeypatch.setattr(verdict, "run_trials", trials)
    judge = verdict.Judge(ag.get_task("gantry"), None, 1)
    assert fewest <= sum(judge.solves(None) for _ in range(300)) <= most
    assert rate > 0.9 or judge.evaluations == 300 * 4  # a poor one costs little


def test_a_task_that_is_wrongly_called_deterministic_is_not_solved(coin):
    task = ag.Task(coin, trials=1, deterministic=True, threshold=1)
    with pytest.raises(ValueError, match="deterministic=False"):
        Spending(GridGA(task, task.encoding("mlp")), generations=3).finish()


def test_evolve_and_bench_give_the_same_run(run):
    for method, flag in (("default", "racing"), ("grid", "grid")):
        condition = Condition("a", "gantry", method=method, evaluations=1550)
        result = suite_run.run(suite_run.pack(condition), 3)["result"]
        out = run(f"evolve gantry --method {flag} --seed 3 --evaluations 1550 --out {flag}")[1]
        assert (
            f"after {result['evaluations']:,} evaluations" in out and result["evaluations"] < 1550
        )
        assert ag.load(f"{flag}/best.json").genome.tolist() == result["genome"]
        run(f"evolve gantry --resume --evaluations 3000 --out {flag}")
        run(f"evolve gantry --method {flag} --seed 3 --evaluations 3000 --out whole --overwrite")
        assert Path(flag, "log.csv").read_text() == Path("whole/log.csv").read_text()


@pytest.mark.parametrize("method", ["racing", "grid"])
def test_three_generations_are_three(method, run):
    run(f"evolve gantry --method {method} --generations 3 --out a")
    assert len(Path("a/log.csv").read_text().splitlines()) == 1 + 3


def test_a_foreign_envs_success_is_shown(coin, tmp_path, run):
    assert ag.get_task("Reporting-v0").has_success and not ag.get_task("Pendulum-v1").has_success
    assert "success rate 100.0%" in run("evolve Reporting-v0 --controller mlp --workers 1")[1]
    row = Condition("mlp", "Reporting-v0", "mlp", evaluations=500, unseen=16)
    assert bench(Study("s", [row], runs=1), tmp_path, workers=1) == []
    assert "| mlp | 1 of 1 |" in report(tmp_path / "s")[1].read_text()


def test_an_ids_threshold_holds_only_while_the_env_is_as_registered():
    pole, replace = ag.Task("CartPole-v1", trials=2), dataclasses.replace
    longer = replace(pole, env_options={"max_episode_steps": 5000})
    for task, threshold in [
        (pole, 475),
        (ag.Task(lambda: gym.make("CartPole-v1")), 475),
        (replace(pole, env_options={"max_episode_steps": 500, "sutton_barto_reward": False}), 475),
        (replace(pole, wrappers=["FrameStackObservation(2)", "FlattenObservation"]), 475),
        (replace(longer, env_options={}), 475),
        (replace(pole, env="Acrobot-v1"), -100),
        (replace(longer, threshold=475), 475),
        (replace(replace(pole, threshold=400), env_options={"max_episode_steps": 5000}), 400),
        (replace(pole, threshold=None), None),
        (longer, None),
        (replace(pole, env_options={"sutton_barto_reward": True}), None),
        (replace(pole, wrappers=[wrappers.NormalizeReward]), None),
        (replace(pole, wrappers=["TimeLimit(100)"]), None),
    ]:
        assert task.threshold == threshold, task

    def balance(x):
        return int(0.1 * x[1] + x[2] + x[3] > 0)

    assert ag.score(pole, balance, 3) == (1, 500, 3)


def test_the_command_line_gives_a_changed_env_a_threshold_only_if_asked(run):
    command = "evolve CartPole-v1 --controller mlp --env-option max_episode_steps=30 --unseen 8"
    out = run(f"{command} --generations 2 --workers 1")[1]
    assert "Budget spent" in out and "success" not in out
    out = run(f"{command} --threshold 25 --workers 1 --out a")[1]
    assert "Solved" in out and run("score a/best.json --trials 8")[1] in out


def test_the_users_fitness_alone_decides():
    gantry = ag.get_task("gantry")
    task = dataclasses.replace(gantry, fitness=lambda returns, nodes: -returns.mean() / 10)
    assert task.agrees == () and dataclasses.replace(gantry, trials=4).agrees == gantry.agrees
    assert dataclasses.replace(gantry, wrappers=["ClipReward(0, 1)"]).agrees == ()
    assert dataclasses.replace(task, agrees=["Success"]).agrees == ("success",)
    encoding = task.encoding()
    last = Spending(Racing(task, encoding, validation=256), generations=15).finish()
    score = ag.score(task, encoding.build(last.best))
    assert score.success_rate < 0.01 and score.mean_return < -0.3


def test_racing_polishes_by_a_threshold(coin):
    def cost_of_a_late_generation(**fields):
        task = ag.Task(lambda: coin(True), trials=1, **fields)
        method = Racing(task, task.encoding("mlp"), population=12, workers=1)
        *_, before, last = itertools.islice(method, 14)
        return last.evaluations - before.evaluations

    # 15 genomes run one trial, and then 5 run each heat.
    assert cost_of_a_late_generation(threshold=0.5) == 15 + 5 * (32 + 64)
    assert cost_of_a_late_generation() == 15 + 5 * 16


def test_trials_that_repeat_are_not_called_unseen(run, tmp_path):
    assert "repeat about 42 episodes" in run("score delayed-response-gasnet")[1]
    assert "1,024 unseen trials" in run("score gantry-gasnet")[1]
    for id, options, count in [
        ("FrozenLake-v1", {"is_slippery": False}, 1),
        ("Pendulum-v1", {}, None),
    ]:
        assert distinct_episodes(ag.Task(id, env_options=options).source, range(1024)) == count
    bench(Study("s", [Condition("a", "delayed-response", evaluations=100)], runs=1), tmp_path)
    assert "repeat about 42 episodes" in report(tmp_path / "s")[1].read_text()


def test_the_papers_rule_spends_nothing_on_a_verdict():
    encoding = ag.get_task("delayed-response").encoding()
    paper, ours = (
        Spending(kind("delayed-response", encoding), generations=300).finish()
        for kind in (PaperGridGA, GridGA)
    )
    assert paper.solved and paper.evaluations == 100 * (paper.generation + 1)
    assert ours.solved and ours.evaluations >= 100 * (ours.generation + 1) + 512
    assert ag.score("delayed-response", encoding.build(ours.best)).success_rate == 1


def test_nor_in_a_python_env_in_thousands_of_attempts(rng, monkeypatch):
    def trials(task, encoding, genomes, seeds, workers):
        succeeded = rng.random((1, len(seeds))) < 0.975
        return Trials(1.0 * succeeded, succeeded, np.zeros(1))

    monkeypatch.setattr(verdict, "run_trials", trials)
    for threshold in (None, 0.99):
        judge = verdict.Judge(ag.Task("CartPole-v1", threshold=threshold), None, 1)
        assert not any(judge.solves(None) for _ in range(3000)) and judge.rejections > 10


def test_racing_goes_on_after_a_best_genome_that_was_lucky_in_validation(coin):
    class Trap(coin):
        """Any action is right in validation."""

        def reset(self, *, seed=None, options=None):
            self.lenient = 2**30 <= seed < 2**30 * 3 // 2
            return super().reset(seed=seed)

        def step(self, action):
            return super().step(self.side if self.lenient else action)

    task = ag.Task(lambda: Trap(True, True), trials=1, agrees=["success"])
    method = Racing(task, task.encoding("mlp", hidden=()), population=12, workers=1)
    method._validate(np.zeros(method.encoding.size), 1.0)
    assert method.judge.rejections == 1
    assert Spending(method, generations=10).finish().solved


def test_a_success_beyond_the_cap_does_not_count(tmp_path):
    row = Condition("a", "delayed-response", method="default", evaluations=300)
    bench(Study("s", [row], runs=1), tmp_path, workers=1)
    page = report(tmp_path)[1].read_text()
    assert "| a | 0 of 1 |" in page and "over the cap" in page


def pole_judge(monkeypatch, draw):
    """For CartPole's threshold of 475, with returns from `draw`."""

    def trials(task, encoding, genomes, seeds, workers):
        returns = draw((1, len(seeds)))
        return Trials(returns, np.zeros(returns.shape, bool), np.zeros(1))

    monkeypatch.setattr(verdict, "run_trials", trials)
    return verdict.Judge(ag.Task("CartPole-v1", trials=4), None, 1)


@pytest.mark.parametrize(("level", "trials"), [(500.0, 128), (485.0, 256), (476.0, 1024)])
def test_the_second_test_is_the_shorter_the_wider_the_margin(level, trials, monkeypatch):
    judge = pole_judge(monkeypatch, lambda shape: np.full(shape, level))
    assert judge.solves(None, passed=128)
    assert 4 * judge.evaluations == trials + verdict.RANDOM_TRIALS


@pytest.mark.parametrize("usual", [480, 490, 500, None])
def test_nor_is_it_then_passed_by_rare_falls_that_it_did_not_see(usual, rng, monkeypatch):
    def draw(shape):  # a mean just under the threshold
        if usual is None:
            return rng.normal(474.9, 100, shape)
        return np.where(rng.random(shape) < (usual - 474.9) / (usual - 10), 10.0, usual)

    judge = pole_judge(monkeypatch, draw)
    monkeypatch.setattr(judge, "_floor", lambda: 10.0)
    early = []
    for _ in range(600):
        judge.evaluations = judge.rejections = 0
        early.append(judge.solves(None, passed=128) and judge.evaluations < 256)
    assert np.mean(early) < 0.015
