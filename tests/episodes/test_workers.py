"""Scripts that work in one process still work, and give the same, once workers have started."""

import os
import subprocess
import sys

import pytest

MODULE = """
import colorsys, os
import gymnasium as gym
import numpy as np

PAY = 1.0

class Toy(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))
    bonus = 0.0

    def reset(self, *, seed=None, options=None):
        self.late = seed == 1003
        return np.zeros(1, "f4"), {}

    def step(self, action):
        reward = PAY + self.bonus * self.late + colorsys.ONE_THIRD // 1
        reward += self.late * float(os.environ.get("BONUS", 0))
        return np.zeros(1, "f4"), reward, True, False, {"process": os.getpid()}

gym.register("Toy-v0", "mine:Toy")
"""
START = """
import os, threading
import gymnasium as gym, numpy as np
import animatgym as ag, mine
from animatgym.evolve import workers
workers.START_SECONDS = workers.SEND_SECONDS = 0

def run(env):
    task = ag.Task(env, trials=4)
    encoding = task.encoding("mlp", hidden=())
    genomes = np.zeros((8, 2))
    fitness, where = ag.evaluate(task, encoding, genomes, seed=250, workers=2, measures=["process"])
    print(*set(fitness.tolist()), "here" if (where == os.getpid()).all() else "away", flush=True)
"""
SCRIPTS = {
    "constants": (
        'run("Toy-v0"); mine.PAY = 5.0; run("Toy-v0"); mine.Toy.bonus = 4.0; run("Toy-v0")',
        "1.0 away 5.0 away 6.0 away",
    ),
    "the environment": (
        'run("Toy-v0"); os.environ["BONUS"] = "8"; run("Toy-v0")',
        "1.0 away 3.0 away",
    ),
    "a constant of an installed env": (
        """
from gymnasium.envs.classic_control import pendulum
class Late(mine.Toy, pendulum.PendulumEnv):
    def __init__(self):
        self.screen = None
    def step(self, action):
        self.bonus = pendulum.DEFAULT_Y
        return super().step(action)
pendulum.DEFAULT_Y = 12.0
run(Late)""",
        "4.0 away",
    ),
    "workers that die while idle": (
        """
import multiprocessing, time
run("Toy-v0")
for child in multiprocessing.active_children():
    os.kill(child.pid, 9)
time.sleep(0.3)
run("Toy-v0")""",
        "1.0 away 1.0 away",
    ),
    "a patched method": (
        """
run("Toy-v0")
step = mine.Toy.step
mine.Toy.step = lambda self, a: (np.zeros(1, "f4"), 1.0 + 4 * self.late, *step(self, a)[2:])
run("Toy-v0")""",
        "1.0 away 2.0 here",
    ),
    "a patched library": ('mine.colorsys.ONE_THIRD = 2.0; run("Toy-v0")', "3.0 here"),
    "a module that is edited and loaded again": (
        """
import importlib, pathlib
run("Toy-v0")
path = pathlib.Path(mine.__file__)
path.write_text(path.read_text().replace("self.bonus * self.late", "4 * self.late"))
importlib.reload(mine)
run("Toy-v0")""",
        "1.0 away 2.0 away",
    ),
    "an id of the script, in a lambda": (
        """
class Mine(mine.Toy): pass
gym.register("Mine-v0", Mine)
gym.register("Named-v0", "__main__:Mine")
run(lambda: gym.wrappers.ClipReward(gym.make("Mine-v0"), 0, 0.5))
run("Named-v0")""",
        "0.5 away 1.0 away",
    ),
    "a factory that cannot be pickled": (
        "lock = threading.Lock(); run(lambda: lock and mine.Toy())",
        "1.0 here",
    ),
    "an env that only this process can make": (
        "pid = os.getpid(); run(lambda: mine.Toy() if os.getpid() == pid else 1 / 0)",
        "1.0 here",
    ),
    "inside a pool": (
        """
import multiprocessing
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply(run, ["Toy-v0"])""",
        "1.0 here",
    ),
    "beside the user's executor": (
        """
import loky
theirs = loky.get_reusable_executor(1)
before = theirs.submit(os.getpid).result()
run("Toy-v0")
print(theirs.submit(os.getpid).result() == before)""",
        "1.0 away True",
    ),
    "faults in a worker": (
        """
def faulty(fault):
    class Faulty(mine.Toy):
        def step(self, action):
            return fault() if self.late else super().step(action)
    try:
        run(Faulty)
    except ag.EnvError as error:
        print(*str(error).split()[:2], "gear" in str(error))
faulty(lambda: {}["gear"])
faulty(lambda: os._exit(3))
run("Toy-v0")""",
        "Faulty failed True Faulty crashed False 1.0 away",
    ),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script(name, tmp_path):
    code, expected = SCRIPTS[name]
    (tmp_path / "mine.py").write_text(MODULE)
    (tmp_path / "script.py").write_text(START + code)
    done = subprocess.run(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.stdout.split() == expected.split(), done.stderr
    assert done.returncode == 0


def test_in_a_dask_worker(tmp_path):
    code = """
import distributed
if __name__ == "__main__":
    quiet = {"host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(n_workers=1, threads_per_worker=1, **quiet) as client:
        def job():
            workers.START_SECONDS = workers.SEND_SECONDS = 0
            task = ag.Task(mine.Toy, trials=4)
            return ag.evaluate(task, task.encoding("mlp", hidden=()), np.zeros((8, 2)), workers=2)
        print(client.submit(job).result().sum())
"""
    (tmp_path / "mine.py").write_text(MODULE)
    (tmp_path / "script.py").write_text(START + code)
    output = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, timeout=240)
    assert output.split() == [b"8.0"]
