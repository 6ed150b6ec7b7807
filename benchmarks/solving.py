"""How soon `animatgym evolve` has a good policy, with its defaults and on one core.

    python -m benchmarks.solving [TASK[:SOLVER[@SEEDS],...] ...]

A solver is a controller, CONTROLLER/METHOD, or `ars`, which needs the extra `sb3`. With no
arguments it runs every task with the usual solvers and three seeds, which takes about two hours.
"""

import math
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import animatgym as ag
from animatgym.episodes import episodes
from animatgym.evolve import moments
from animatgym.evolve.run import Run
from animatgym.evolve.settings import Settings, Setup


class Aim(NamedTuple):
    target: float  # the mean unseen return
    steps: int  # a run is cut after so many env steps
    unseen: int = 256  # the trials that must show it


#: The defaults were tuned on the first three, and on none of the others.
AIMS = {
    "Pendulum-v1": Aim(-200, 4_000_000, 1024),
    "LunarLander-v3": Aim(200, 2_000_000),
    "Swimmer-v5": Aim(300, 1_500_000, 32),
    "CartPole-v1": Aim(475, 500_000, 128),
    "Acrobot-v1": Aim(-100, 500_000),
    "MountainCarContinuous-v0": Aim(90, 2_000_000),
    "InvertedDoublePendulum-v5": Aim(9100, 500_000, 64),
}
#: The evaluations of a run in a built-in task, which ends sooner if it passes the verdict.
BUDGETS = {"gantry-retina": 50_000, "pattern-10-4": 50_000, "delayed-response": 20_000}
FLAT = "citrus", "ctrnn", "mlp"

#: From hyperparams/ars.yml in RL Baselines3 Zoo, commit c6c209e.
_MLP = {
    "policy": "MlpPolicy",
    "policy_kwargs": {"net_arch": [16]},
    "zero_policy": False,
    "learning_rate": 0.018,
    "delta_std": 0.1,
    "n_delta": 4,
    "n_top": 1,
}
ARS = {
    "Pendulum-v1": _MLP,
    "LunarLander-v3": _MLP | {"n_delta": 6},
    "Swimmer-v5": {"policy": "LinearPolicy", "learning_rate": 0.02, "delta_std": 0.01}
    | {"n_delta": 1, "n_top": 1},
    "Acrobot-v1": _MLP,
    "MountainCarContinuous-v0": _MLP | {"delta_std": 0.2},
}
#: A run of ARS is also cut after so many CPU seconds.
ARS_SECONDS = 60


class Point(NamedTuple):
    """Where a run stands."""

    steps: int
    policy: object  # None if it is the same as before


def ours(task: str, solver: str, seed: int) -> Iterator[Point]:
    controller, _, method = solver.partition("/")
    run = Run(Setup.of(Settings(task, controller, method or None, seed)), workers=1)
    watched = moments.STEPS if run.settings.normalize else 0
    best = None
    with tempfile.TemporaryDirectory() as folder:
        for record in run.into(Path(folder)):
            yield Point(watched + record.steps, None if record.best is best else run.policy())
            best = record.best


def ars(task: str, seed: int) -> Iterator[Point]:
    import sb3_contrib
    import torch
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)
    envs = make_vec_env(task, seed=seed)
    if ARS[task]["policy"] == "MlpPolicy":
        envs = VecNormalize(envs, norm_reward=False)
    model = sb3_contrib.ARS(env=envs, seed=seed, device="cpu", **ARS[task])
    while True:
        model.learn(max(model.num_timesteps // 10, 5000), reset_num_timesteps=False)
        yield Point(model.num_timesteps, model)


def unseen_return(task: ag.Task, policy: object, aim: Aim, *, whole: bool = False) -> float:
    """On fewer trials if it is three standard errors short in those, unless `whole`."""
    returns = np.zeros(0)
    for count in (8, 32, aim.unseen):
        seeds = task.unseen_seeds(count)[len(returns) :]
        returns = np.append(returns, episodes(task.source, policy, seeds).returns)
        short = returns.mean() + 3 * returns.std() / math.sqrt(count) < aim.target
        if short and (count > 8 or not whole):
            break
    return float(returns.mean())


def reach(name: str, solver: str, seed: int) -> tuple[bool, int, float, float]:
    """Whether, at which step and after how many CPU seconds it first reached the target, and its
    unseen return then or at the end. The clock stops while a policy is scored."""
    task = ag.get_task(name)
    aim = AIMS[name]
    seconds = 0.0
    steps = 0
    policy = None
    start = time.process_time()
    for point in ars(name, seed) if solver == "ars" else ours(name, solver, seed):
        if point.steps > aim.steps or (solver == "ars" and seconds > ARS_SECONDS):
            break
        seconds += time.process_time() - start
        steps = point.steps
        if point.policy is not None:
            policy = point.policy
            if (score := unseen_return(task, policy, aim)) >= aim.target:
                return True, steps, seconds, score
        start = time.process_time()
    score = math.nan if policy is None else unseen_return(task, policy, aim, whole=True)
    return False, steps, seconds, score


def outside_row(name: str, solver: str, seeds: int) -> str:
    next(ars(name, 99) if solver == "ars" else ours(name, solver, 99))  # imports and compilation
    runs = [reach(name, solver, seed) for seed in range(seeds)]
    reached = sum(run[0] for run in runs)
    steps = ", ".join(f"{'' if ok else '>'}{n / 1000:.0f}" for ok, n, _, _ in runs)
    seconds = ", ".join(f"{'' if ok else '>'}{t:.1f}" for ok, _, t, _ in runs)
    scores = ", ".join(f"{run[3]:.0f}" for run in runs)
    return f"| {name} | {solver} | {reached} of {seeds} | {steps} | {seconds} | {scores} |"


def built_in_row(name: str, solver: str, seeds: int) -> str:
    controller, _, method = solver.partition("/")
    task = ag.get_task(name)
    cells = []
    for seed in (99, *range(seeds)):  # the first is for compilation
        budget = BUDGETS[name] if seed < seeds else 1
        settings = Settings(name, controller, method or None, seed, evaluations=budget)
        start = time.process_time()
        run = Run(Setup.of(settings), workers=1)
        with tempfile.TemporaryDirectory() as folder:
            *_, last = run.into(Path(folder))
        seconds = time.process_time() - start
        score = ag.score(task, run.policy(), 1 if task.deterministic else 1024)
        cut = "" if last.solved else ">"
        cells.append(
            (
                last.solved,
                f"{cut}{last.steps / 1000:.0f}",
                f"{cut}{seconds:.1f}",
                f"{score.mean_return:.3f} ({score.success_rate:.0%})",
            )
        )
    solved, *columns = zip(*cells[1:], strict=True)
    texts = " | ".join(", ".join(column) for column in columns)
    return f"| {name} | {solver} | {sum(solved)} of {seeds} | {texts} |"


def usual_solvers(name: str) -> list[str]:
    both = [f"{controller}/{method}" for controller in FLAT for method in ("cma", "racing")]
    if name in BUDGETS:
        return [s for s in both if "mlp" not in s or name == "gantry-retina"]  # it has no memory
    return [*FLAT, "gasnet", *["ars"] * (name in ARS), *both[1::2]]


def main(arguments: list[str]) -> None:
    print("| task | solver | reached | thousands of env steps | CPU seconds | unseen return |")
    print("|---|---|---|---|---|---|")
    for argument in arguments or [*AIMS, *BUDGETS]:
        name, _, solvers = argument.partition(":")
        for solver in solvers.split(",") if solvers else usual_solvers(name):
            solver, _, seeds = solver.partition("@")
            row = built_in_row if name in BUDGETS else outside_row
            print(row(name, solver, int(seeds or 3)), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
