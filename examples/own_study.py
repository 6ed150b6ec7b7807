"""pycma, evosax and PPO in one study, beside our default method. From this folder:

pip install cma evosax stable-baselines3
animatgym bench own_study:study --out results
animatgym report results
"""

import numpy as np

import animatgym as ag
from animatgym.suite import Claim, Condition, Study


def pycma(task, encoding, seed):
    import cma

    options = {"seed": seed + 1, "popsize": 64, "CMA_diagonal": True, "verbose": -9}
    es = cma.CMAEvolutionStrategy(np.zeros(encoding.size), 0.2, options)
    while True:
        genomes = es.ask()
        es.tell(genomes, list(-ag.evaluate(task, encoding, genomes, seed=es.countiter)))
        yield es.result.xfavorite


def snes(task, encoding, seed):
    from evosax.algorithms import SNES
    from jax import random

    es, key = SNES(64, np.zeros(encoding.size)), random.key(seed)
    state = es.init(key, es.solution, params := es.default_params.replace(std_init=0.2))
    for generation in range(10**9):
        genomes, state = es.ask(random.fold_in(key, generation), state, params)
        costs = -ag.evaluate(task, encoding, genomes, seed=generation)
        yield (state := es.tell(key, genomes, costs, state, params)[0]).mean


def ppo(task, seed, steps=1_000_000):
    from stable_baselines3 import PPO

    from animatgym.sb3 import make_vec_env

    envs = make_vec_env(task.env, n_envs=128, seed=seed)
    settings = {"n_steps": 64, "batch_size": 1024, "n_epochs": 4, "learning_rate": 1e-3}
    return PPO("MlpPolicy", envs, seed=seed, **settings).learn(steps)


TASK, CAP = "gantry-retina", 30_000
study = Study(
    "optimisers",
    [
        Condition("default method", TASK, "mlp", method="default", evaluations=CAP),
        Condition("pycma", TASK, "mlp", method=pycma, evaluations=CAP),
        Condition("evosax SNES", TASK, "mlp", method=snes, evaluations=CAP),
        Condition("PPO", TASK, train=ppo, runs=2),
        Condition("random actions", TASK, method="random"),
    ],
    runs=6,
    claims=[Claim("beats", ["pycma", "default method"], measure="unseen return")],
)
