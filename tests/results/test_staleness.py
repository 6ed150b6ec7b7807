"""Nothing stale is trusted, copies behave as the original, and no work is lost."""

import copy
import dataclasses
import importlib
import itertools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import cloudpickle
import joblib
import numpy as np
import pytest
from plain import toys

import animatgym as ag
from animatgym import files, views
from animatgym.controllers import BIB, ENCODINGS, MLP
from animatgym.controllers.store import check_storable
from animatgym.evolve import METHODS, GridGA, Racing
from animatgym.suite import Condition, Results, Study, bench

MINE = """
import gymnasium as gym, numpy as np
from animatgym.controllers.flat import FlatEncoding, flat_brain
from animatgym.lanes import kernel, tanh

STEP_PAY, GOAL_PAY = 0.1, 1.0
GOAL = [12]

class Mine(gym.Env):
    '''Only a policy that holds its action high for 12 steps reaches the goal.'''
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))
    def reset(self, *, seed=None, options=None):
        self.age = self.held = 0
        return np.ones(1, "f4"), {}
    def step(self, action):
        self.age, self.held = self.age + 1, self.held + (action[0] > 0.5)
        reward = STEP_PAY * float(action[0]) + GOAL_PAY * (self.held == 12)
        return np.ones(1, "f4"), reward, self.age == 12, False, {"is_success": self.held >= GOAL[0]}

gym.registry.pop("Mine-v0", None)
gym.register("Mine-v0", Mine)

@kernel
def update(p, net, inputs, memory, outputs):
    outputs[0] = tanh(2 * net[0][0] * inputs[0])

class Tiny(FlatEncoding):
    brain = flat_brain(update)
    def __init__(self, env):
        super().__init__(env)
        self.configure(size=500, nodes=1, memory=0)
"""
EDITS = {
    "reward": ("0.1, 1.0", "0.2, 1.0"),
    "a reward that random actions never see": ("0.1, 1.0", "0.1, 5.0"),
    "what counts as success": ("[12]", "[13]"),
    "kernel": ("tanh(2 *", "tanh(3 *"),
    "comment": ("        self.age = self.held = 0", "        self.age = self.held = 0  # anew"),
}


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """Writes the module, with an edit or none, and imports it afresh."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def write(edit=("", "")):
        (tmp_path / "mine.py").write_text(MINE.replace(*edit))
        sys.modules.pop("mine", None)
        importlib.invalidate_caches()
        return importlib.import_module("mine")

    yield write
    del sys.modules["mine"]


@pytest.mark.parametrize("method", ["racing", "grid"])
@pytest.mark.parametrize("edit", EDITS)
def test_resuming_after_an_edit(edit, method, mine, run):
    mine()
    flags = "--controller Tiny --trials 1 --unseen 2 --workers 1 --out a"
    command = f"evolve mine:Mine-v0 --method {method} {flags}"
    assert run(f"{command} --generations 1")[0] == 0
    before = Path("a/checkpoint.json").read_bytes()
    mine(EDITS[edit])
    code, _, error = run(f"{command} --generations 2 --resume")
    assert (code, "another experiment" in error) == ((0, False) if edit == "comment" else (2, True))
    assert (Path("a/checkpoint.json").read_bytes() == before) == (edit != "comment")


def study(module):
    task = ag.Task("Mine-v0", name="mine", trials=1)
    return Study("s", [Condition("a", task, module.Tiny, evaluations=100, unseen=2)], runs=1)


def test_extending_a_suite_after_an_edit(mine, tmp_path):
    assert bench(study(mine()), tmp_path, workers=1) == []
    for name, edit in EDITS.items():
        if name == "comment":
            assert bench(study(mine(edit)), tmp_path, workers=1, runs=2) == []
        else:
            with pytest.raises(ValueError, match="use another folder"):
                bench(study(mine(edit)), tmp_path, workers=1, runs=2)


def test_a_suites_workers_get_a_constant_that_was_set_at_run_time(mine, tmp_path):
    module = mine()
    module.GOAL_PAY = 50.0
    assert bench(study(module), tmp_path, workers=1) == []
    assert Results(tmp_path).runs[0]["unseen_return"] > 50


@pytest.mark.parametrize("kind", [Racing, GridGA])
def test_restoring_into_a_harder_task_is_refused(kind):
    easy = ag.get_task("gantry")
    hard = dataclasses.replace(easy, env_options={"pixel_noise": 12})
    method = kind(easy, easy.encoding(), seed=1)
    next(method)
    with pytest.raises(ValueError, match=r"pixel_noise is 1\.0 in one and 12"):
        kind(hard, easy.encoding(), seed=1).restore(method.state())
    other_seed = kind(easy, easy.encoding(), seed=2)
    other_seed.restore(method.state())
    assert next(other_seed)[:4] == next(method)[:4]


def test_a_second_bench_in_one_folder_is_refused(tmp_path):
    one = Study("s", [Condition("a", "pattern-7-5", evaluations=100)], runs=1)

    def progress(done, total):
        with pytest.raises(ValueError, match="another bench is using"):
            bench(one, tmp_path)

    assert bench(one, tmp_path, workers=1, progress=progress) == []
    assert bench(one, tmp_path) == []


def through_joblib(mode):
    def duplicate(original, folder):
        path = folder / f"{id(original)}.joblib"
        joblib.dump(original, path)
        STORED[path] = path.read_bytes()
        return joblib.load(path, mmap_mode=mode)

    return duplicate


STORED = {}
COPIES = {
    "deepcopy": lambda original, folder: copy.deepcopy(original),
    "pickle": lambda original, folder: pickle.loads(pickle.dumps(original)),
    "cloudpickle": lambda original, folder: pickle.loads(cloudpickle.dumps(original)),
    **{f"joblib {mode}": through_joblib(mode) for mode in (None, "r", "r+")},
}


@pytest.fixture(params=COPIES)
def duplicate(request, tmp_path):
    yield lambda original: COPIES[request.param](original, tmp_path)
    while STORED:
        path, content = STORED.popitem()
        assert path.read_bytes() == content


@pytest.mark.parametrize("name", ENCODINGS)
def test_a_copy_of_a_policy_acts_forgets_and_is_scored_as_the_original(name, duplicate, rng):
    task = ag.get_task("feed" if name == "bib" else "gantry-retina")
    if name == "mlp":
        policy = MLP(task.example).build(rng.uniform(-0.3, 0.3, MLP(task.example).size))
    else:
        policy = ag.load(f"{task.name}-{name}")
    seen = rng.random((4, *task.example.observation_space.shape), "f4")
    expected = [policy.act(x).tolist() for x in seen]
    policy.reset()
    policy.act(seen[0])
    twin = duplicate(policy)
    assert [twin.act(x).tolist() for x in seen[1:]] == expected[1:]
    twin.reset()
    assert [twin.act(x).tolist() for x in seen] == expected
    if name != "bib":
        assert ag.score(duplicate(task), twin, 16) == ag.score(task, policy, 16)
        encoding, genomes = duplicate(policy.encoding), duplicate([policy.genome])
        assert ag.evaluate(task, encoding, genomes) == ag.evaluate(task, policy.encoding, genomes)
        assert encoding.build_many(genomes).act(seen[:1]).tolist() == expected[:1]


@pytest.mark.parametrize("name", METHODS)
def test_a_copy_of_a_method_goes_on_as_the_original(name, duplicate):
    if name == "neat":
        task = ag.Task("animatgym/FeedGrid-v0", env_options={"steps": 2}, trials=1)
        method = METHODS[name](task, BIB(task.example, resolution=2, interval=5), population=8)
    elif name == "cma":
        task = ag.get_task("delayed-response")
        method = METHODS[name](task, task.encoding("citrus"))
    else:
        method = METHODS[name]("gantry", ag.get_task("gantry").encoding())
    next(method)
    twin = duplicate(method)
    ours, theirs = ([r[:4] for r in itertools.islice(one, 2)] for one in (twin, method))
    assert ours == theirs and twin.state() == method.state()


def test_a_copy_of_a_task_or_a_study_means_the_same(duplicate):
    pole = duplicate(ag.Task("CartPole-v1"))
    assert pole.threshold == 475 and pole.success_agrees
    assert dataclasses.replace(pole, env_options={"max_episode_steps": 9}).threshold is None
    row = duplicate(Study("s", [Condition("a", ag.get_task("gantry"))])).conditions[0]
    assert dataclasses.replace(row.task, trials=4).agrees == ("success", "speed")


def test_a_shallow_copy_of_a_policy_has_its_own_memory():
    policy, seen = ag.load("gantry-retina-ctrnn"), np.full(32, 0.5)
    twin = copy.copy(policy)
    assert policy.act(seen).tolist() == twin.act(seen).tolist()


def test_what_a_user_assigns_takes_effect_or_raises(rng, tmp_path):
    policy, brain = ag.load("gantry-retina-ctrnn"), ag.load("feed-bib")
    encoding, task = policy.encoding, ag.get_task("pattern-7-5")
    method = Racing("gantry-retina", encoding)
    for target, name in [
        *((policy, name) for name in ("genome", "encoding", "nodes", "memory", "net", "reads")),
        *((brain, name) for name in ("genome", "anatomy", "encoding")),
        *(
            (encoding, name)
            for name in ("options", "params", "dt", "mutation_rate", "action_space")
        ),
        *((brain.encoding, name) for name in ("interval", "neuron")),
        *((method, name) for name in ("task", "encoding", "seed", "validation")),
        *((task, name) for name in ("trials", "threshold")),
    ]:
        with pytest.raises(AttributeError):
            setattr(target, name, 1)
    for target, key in [
        *(
            (array, 0)
            for array in (policy.genome, policy.memory, policy.y, policy.net[2], policy.reads)
        ),
        *((encoding.params, "dt"), (encoding.options, "dt"), (encoding.observations.scale, 0)),
        *((task.env_options, "ones"), (task.options["gasnet"], "nodes")),
    ]:
        with pytest.raises((TypeError, ValueError)):
            target[key] = 1
    method.population = 24
    assert next(method).best_fitness and method.describe()["method_options"]["population"] == 24

    class Annealed(toys.Leaky):
        def __init__(self, env, sigma=1.0):
            super().__init__(env)
            self.sigma = sigma

    annealed = Annealed(toys.Toy())
    annealed.sigma = 0.5
    annealed.build(annealed.sample(rng)).save(tmp_path / "policy.json")
    assert ag.load(tmp_path / "policy.json").encoding.sigma == 0.5


def test_a_changed_brain_is_never_lost_unnoticed(tmp_path):
    policy, seen = ag.load("feed-bib"), np.ones((5, 5))
    assert policy.brain.neurons is not None  # to look changes nothing
    policy.act(seen), policy.reset(), policy.act([seen] * 2), policy.reset()
    policy.save(tmp_path / "policy.json")
    policy.brain.synapses["sensory"].active = False
    for use in (
        lambda: policy.save(tmp_path / "policy.json"),
        lambda: copy.deepcopy(policy),
        lambda: policy.act([seen] * 3),
        lambda: policy.spikes([seen]),
    ):
        with pytest.raises(ValueError, match=r"would lose the changes"):
            use()


def test_a_checkpoint_that_could_not_be_read_is_refused_at_the_start(run, monkeypatch):
    command = "evolve gantry-retina --controller citrus --method grid --generations 1 --out a"
    monkeypatch.setitem(files.MAX_BYTES, "checkpoint", 7_000_000)
    assert run(command)[0] == run(f"{command} --resume")[0] == 0
    assert Path("a/checkpoint.json").stat().st_size < 104 * 5640 * 11
    monkeypatch.setitem(files.MAX_BYTES, "checkpoint", 6_000_000)
    code, _, error = run(command.replace("--out a", "--out b"))
    assert code == 2 and "smaller network" in error and not Path("b").exists()


def test_the_largest_built_in_genomes_fit_a_checkpoint():
    check_storable(ag.get_task("gantry-retina").encoding("citrus", nodes=95), GridGA.kept + 2)


def test_an_encoding_whose_policies_could_not_be_read_back_is_refused_at_the_start(run):
    class Sets(toys.Leaky):
        def sample(self, rng):
            return {"weights": super().sample(rng)}

    class Squashing(toys.Leaky):
        def __init__(self, env, squash=None):
            super().__init__(env)

    assert "to_data" in run("evolve CartPole-v1 --controller Sets")[2] and not os.listdir()
    with pytest.raises(ValueError, match="must be JSON data"):
        check_storable(Squashing(toys.Toy(), np.tanh), 1)


def test_show_after_a_batch():
    policy = ag.load("gantry-retina-citrus")
    policy.act(np.zeros((3, 32)))
    assert "gantry-retina" in views.episode_figure(policy, steps=2).get_suptitle()


def test_no_module_hides_behind_a_function():
    modules = {path.stem for path in Path(ag.__file__).parent.iterdir()}
    assert [name for name in ag.__all__ if name in modules and callable(getattr(ag, name))] == []


def test_the_default_number_of_workers_heeds_a_quota():
    """loky reads a container's quota, and this variable stands in for one."""
    code = "from animatgym.evolve import workers; print(workers.count(None))"
    limited = os.environ | {"LOKY_MAX_CPU_COUNT": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=limited).strip() == b"1"


def test_a_new_row_cannot_join_a_table_whose_env_has_another_constant(mine, tmp_path):
    assert bench(study(mine()), tmp_path, workers=1) == []
    later = study(mine(EDITS["a reward that random actions never see"])).for_controller("b", "mlp")
    with pytest.raises(ValueError, match=r"GOAL_PAY is 1\.0 in one and 5\.0"):
        bench(later, tmp_path)


def test_a_shallow_copy_of_a_method_has_its_own_population():
    method = Racing("gantry", ag.get_task("gantry").encoding())
    twin = copy.copy(method)
    assert next(method)[:4] == next(twin)[:4]
