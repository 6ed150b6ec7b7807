"""`build_many`, the MLP, and normalisation."""

import copy
import pickle
import types

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces as sp
from plain import toys
from plain.toys import plain_returns

import animatgym as ag
from animatgym.controllers import BIB, ENCODINGS, MLP
from animatgym.controllers.gasnet import VARIANTS
from animatgym.controllers.spaces import Spaces
from animatgym.envs import KernelEnv
from animatgym.evolve import Racing, run_trials
from animatgym.testing import check_encoding, require_equal

RETINA = ag.Task("animatgym/GantryRetina-v0", env_options={"steps": 20}, trials=5)
KINDS = [(name, {}) for name in ENCODINGS if name not in ("gasnet", "bib")]
KINDS += [("gasnet", {"variant": variant, "motors": "direct"}) for variant in VARIANTS]
KINDS += [("mlp", {"hidden": ()}), ("bib", {"interval": 40})]


@pytest.mark.parametrize(("name", "options"), KINDS)
@pytest.mark.parametrize("counts", [[1] * 21, [16, 3, 1, 20]], ids=["single", "repeated"])
def test_a_population_equals_its_single_policies_bit_for_bit(name, options, counts, rng):
    encoding = RETINA.encoding(name, **options)
    counts = counts[1:4] if name == "bib" else counts
    genomes = [encoding.sample(rng) for _ in counts]
    if name == "bib":  # random brains are mostly idle
        genomes[0] = ag.load("feed-bib").genome
    for _ in range(0 if name == "bib" else 20):  # so that their sizes differ, where they can
        genomes = encoding.offspring(genomes, rng, np.ones(len(counts)))
    rows = [genome for genome, count in zip(genomes, counts, strict=True) for _ in range(count)]
    population, policies = encoding.build_many(rows), list(map(encoding.build, genomes))
    assert isinstance(population, ag.Controller)
    assert population.nodes.tolist() == np.repeat([p.nodes for p in policies], counts).tolist()
    cuts, taken = np.cumsum(counts)[:-1], []
    for step in range(6):
        seen, mask = rng.random((len(rows), 32), "f4"), rng.random(len(rows)) < step / 10
        if step == 3:
            population = pickle.loads(pickle.dumps(copy.deepcopy(population)))
        population.reset(mask)
        for policy, part in zip(policies, np.split(mask, cuts), strict=True):
            policy.reset(part)
        alone = [policy.act(x) for policy, x in zip(policies, np.split(seen, cuts), strict=True)]
        taken.append(population.act(seen))
        require_equal(taken[-1], np.concatenate(alone), "the same actions")
    assert len(np.unique(taken)) > 2


@pytest.mark.parametrize("kind", [MLP, toys.Leaky, toys.LeakyMany])
def test_mistakes_with_a_population_are_named(kind, rng, tmp_path):
    encoding = kind(RETINA.example)
    population = encoding.build_many([encoding.sample(rng) for _ in range(3)])
    for cause, mistake in [
        ("3 observations", lambda: population.act(np.zeros((2, 32)))),
        ("3 observations", lambda: population.act(np.zeros(32))),
        ("mask", lambda: population.reset(np.ones(2, bool))),
        ("one policy", lambda: population.save(tmp_path / "all.json")),
        ("one genome", lambda: encoding.build_many([])),
    ]:
        with pytest.raises(ValueError, match=cause):
            mistake()


@pytest.mark.parametrize("kind", [toys.Leaky, toys.LeakyMany])
def test_our_native_vector_env_serves_a_users_encoding(kind, rng, monkeypatch):
    encoding = kind(RETINA.example)
    check_encoding(encoding, RETINA.make())
    genomes = [encoding.sample(rng) for _ in range(3)]
    expected = plain_returns(RETINA.make, encoding, genomes, range(5))
    monkeypatch.setattr(KernelEnv, "step", lambda *_: pytest.fail("a single env was stepped"))
    found = run_trials(RETINA, encoding, genomes, range(5), workers=1, measures=["step"])
    assert (found.returns == expected).all() and (found.measures == 20).all()
    assert found.nodes.tolist() == [5] * 3  # which the population itself does not know


def test_a_subclass_that_changes_build_does_not_inherit_build_many(rng):
    class Flipped(toys.LeakyMany):
        def build(self, genome):
            return super().build(-genome)

    class Loud(MLP):
        def build_many(self, genomes):
            return super().build_many([2 * genome for genome in genomes])

    for kind, parent, factor in ((Flipped, toys.Leaky, -1), (Loud, MLP, 2)):
        encoding = kind(RETINA.example)
        genomes = np.array([encoding.sample(rng) for _ in range(3)])
        expected = ag.evaluate(RETINA, parent(RETINA.example), factor * genomes)
        assert (ag.evaluate(RETINA, encoding, genomes) == expected).all()


@pytest.mark.parametrize("one_controller", [False, True])
def test_an_encoding_that_loads_genomes_into_one_network(one_controller, rng):
    class Loading(toys.Leaky):
        def __init__(self, env):
            super().__init__(env)
            self.weights = np.zeros(self.shape)
            self.policy = super().build(self.weights)

        def build(self, genome):
            self.weights[:] = genome
            return self.policy if one_controller else super().build(self.weights)

    for task in (RETINA, ag.Task(toys.Toy, trials=5)):
        encoding = Loading(task.example)
        genomes = [encoding.sample(rng) for _ in range(4)]
        expected = ag.evaluate(task, toys.Leaky(task.example), genomes, workers=1)
        assert (ag.evaluate(task, encoding, genomes, workers=1) == expected).all()
    with pytest.raises(ValueError, match="share one network"):
        encoding.build_many(genomes).act(rng.random((4, 3)))


def test_a_torch_tensor_of_genomes(rng):
    torch = pytest.importorskip("torch")
    for task in (RETINA, ag.get_task("CartPole-v1")):
        encoding = task.encoding("ctrnn")
        genomes = rng.uniform(-1, 1, (5, encoding.size)).astype("f4")
        expected, tensor = ag.evaluate(task, encoding, genomes), torch.tensor(genomes)
        for form in (tensor, list(tensor), tensor.clone().requires_grad_()):
            assert (ag.evaluate(task, encoding, form) == expected).all()
            assert (encoding.build(form[0]).genome == genomes[0]).all()


@pytest.mark.parametrize("hidden", [(), (1,), (5, 3), (16,)])
def test_the_mlp_against_its_equations(hidden, rng):
    encoding = MLP(
        Spaces(sp.Box(-2, 2, (7,)), sp.Box(-1, 1, (3,))), hidden=hidden, weight_range=1.5
    )
    genome, seen = encoding.sample(rng), rng.uniform(-2, 2, (40, 7))
    x, genes = seen / 2, list(genome)
    for layer, units in enumerate([*hidden, 3]):
        rows = 1 + x.shape[1]
        weights = np.reshape([genes.pop(0) for _ in range(rows * units)], (rows, units))
        x = (weights[0] + x @ weights[1:]) * 1.5 / np.sqrt(rows)
        x = np.tanh(x) if layer < len(hidden) else x.clip(-1, 1)
    policy = encoding.build(genome)
    assert not genes and policy.nodes == sum(hidden) + 3
    for _ in range(2):  # it has no memory
        assert policy.act(seen) == pytest.approx(x, abs=1e-5)


def test_bad_layers_are_refused():
    for hidden in ([0], "wide", [2.5], [2] * 40, [10_000, 10_000]):
        with pytest.raises(ValueError, match="hidden"):
            MLP(RETINA.example, hidden=hidden)


OFFSET = sp.Box(np.float32([-np.inf, 100, 7]), np.float32([np.inf, 102, 7]))


@pytest.mark.parametrize("kind", [MLP, toys.Leaky, toys.LeakyMany])
def test_normalisation_standardises_what_the_policy_sees_and_is_saved(kind, rng, tmp_path):
    task = ag.Task(lambda: toys.Toy(OFFSET, steps=400), trials=2)
    plain = kind(task.example)
    encoding = ag.normalize(task, plain, [plain.sample(rng) for _ in range(10)])
    mean, std = encoding.observations.normalization.values()
    assert plain.observations.normalization is None
    assert mean == pytest.approx([0, 101, 7], abs=0.1)
    assert std == pytest.approx([1, 3**-0.5, 0], abs=0.05) and std[2] == 0

    genome, seen = 0.1 * encoding.sample(rng), np.float32([0.5, 101.5, 7])
    unscaled = kind(Spaces(sp.Box(-np.inf, np.inf, (3,)), toys.BOX)).build(genome)
    encoding.build(genome).save(tmp_path / "policy.json")
    for policy in (encoding.build(genome), ag.load(tmp_path / "policy.json")):
        policy.reset(), unscaled.reset()
        expected = unscaled.act((seen - mean) / [*std[:2], 1])
        assert policy.act(seen) == pytest.approx(expected, abs=1e-4)
    short = ag.Task(lambda: toys.Toy(OFFSET), trials=2)
    expected = plain_returns(short.make, encoding, [genome], range(2))
    assert (run_trials(short, encoding, [genome], range(2)).returns == expected).all()


@pytest.mark.parametrize("name", ["gasnet", "citrus", "bib"])
def test_a_normalised_encoding_keeps_the_contract_and_stays_fused(name, rng):
    small = {"resolution": 3, "interval": 10} if name == "bib" else {}
    plain = RETINA.encoding(name, **small)
    encoding = ag.normalize(RETINA, plain)
    assert type(encoding) is type(plain) and bool(RETINA.source.fused(encoding)) == (name != "bib")
    check_encoding(encoding, RETINA.make(steps=4), batch=3, steps=4)
    genomes = [encoding.sample(rng) for _ in range(20)]
    assert (ag.evaluate(RETINA, encoding, genomes) != ag.evaluate(RETINA, plain, genomes)).any()


def test_bad_statistics_are_refused():
    for mean, std in (([0], [1]), ([np.nan] * 3, [1] * 3), ([0] * 3, [-1] * 3), ("abc", None)):
        with pytest.raises(ValueError, match=r"mean|std"):
            MLP(toys.Toy()).normalized(mean, std)


def feed_policy(kind=BIB):
    return kind(gym.make("animatgym/FeedGrid-v0")).build(ag.load("feed-bib").genome)


class Mirrored(BIB):
    def build(self, genome):
        policy = super().build(genome)
        act = policy.act
        policy.act = lambda observation: -act(observation)
        return policy


@pytest.mark.parametrize("change", ["brain", "build"])
def test_a_changed_bib_is_scored_as_it_is(change):
    task = ag.Task("animatgym/FeedGrid-v0", env_options={"steps": 4})
    policy = feed_policy(Mirrored if change == "build" else BIB)
    if change == "brain":
        policy.brain.synapses["sensory"].active = False
    expected = ag.rollout(task.make(), policy, task.unseen_seeds(3))
    assert ag.score(task, policy, 3).mean_return == expected.mean()
    assert ag.score(task, feed_policy(), 3).mean_return != expected.mean()
    if change == "build":
        found = run_trials(task, policy.encoding, [policy.genome], task.unseen_seeds(3))
        assert (found.returns == expected).all()


def test_a_bib_copes_with_an_info_whose_length_varies(rng):
    class Chatty(toys.Toy):
        def step(self, action):
            *result, info = super().step(action)
            return *result, info | {"contacts": np.zeros(self.left)}

    encoding = BIB(Chatty(), resolution=3, interval=10)
    genomes = [encoding.sample(rng) for _ in range(2)]
    found = run_trials(ag.Task(Chatty), encoding, genomes, range(3)).returns
    assert (found == plain_returns(Chatty, encoding, genomes, range(3))).all()


def test_racing_runs_bibs_in_batches(monkeypatch):
    task = ag.Task("animatgym/FeedGrid-v0", env_options={"steps": 2}, trials=2)
    encoding, rows, build_many = BIB(task.example, resolution=3, interval=10), [], BIB.build_many
    monkeypatch.setattr(BIB, "build_many", lambda e, g: rows.append(len(g)) or build_many(e, g))
    record = next(Racing(task, encoding, population=12, validation=4, workers=2))
    assert sum(rows) == 2 * record.evaluations and len(rows) <= 5


def test_a_population_may_keep_its_observations(rng):
    class Differences(toys.LeakyPopulation):
        last = None

        def act(self, observation):
            change, self.last = observation - (0 if self.last is None else self.last), observation
            return super().act(change)

    class Differencing(toys.Leaky):
        def build_many(self, genomes):
            return Differences(self, genomes)

    vector = ag.Task(toys.Toy, vector_env=lambda n: gym.vector.SyncVectorEnv([toys.Toy] * n))
    encoding = Differencing(toys.Toy())
    genomes = [encoding.sample(rng) for _ in range(3)]
    expected = ag.evaluate(vector, encoding, genomes)
    assert (ag.evaluate(ag.Task(toys.Toy), encoding, genomes, workers=1) == expected).all()


def test_controllers_that_share_one_memory_run_one_at_a_time(rng):
    class Sharing(toys.Leaky):
        def build(self, genome):
            self.network = super().build(genome)
            return types.SimpleNamespace(
                reset=lambda: self.network.reset(), act=lambda seen: self.network.act(seen)
            )

    genomes = [toys.Leaky(RETINA.example).sample(rng)]
    expected = ag.evaluate(RETINA, toys.Leaky(RETINA.example), genomes)
    vector = ag.Task(
        RETINA.env, trials=5, vector_env=lambda n: gym.make_vec(RETINA.env, n, steps=20)
    )
    for task in (RETINA, vector):
        assert ag.evaluate(task, Sharing(RETINA.example), genomes) == expected


def test_outputs_that_are_nan_are_no_action():
    with pytest.raises(ValueError, match="output is NaN"):
        ag.evaluate(ag.Task(toys.Toy), toys.Leaky(toys.Toy()), [np.full((3, 3), np.nan)])


@pytest.mark.parametrize("name", ["gasnet", "ctrnn", "citrus", "variable-citrus"])
def test_a_network_made_again_from_its_parameters_keeps_its_normalisation(name, rng):
    task = ag.get_task("Pendulum-v1")
    plain = task.encoding(name)
    encoding = plain.normalized([1, -1, 0.5], [0.2, 0.3, 0.4])
    observations = rng.normal(size=(30, 3)).astype(np.float32)

    def actions(policy):
        policy.reset()
        return np.array([policy.act(o) for o in observations])

    genomes = (encoding.sample(rng) for _ in range(200))
    matters = (
        g for g in genomes if not np.allclose(actions(encoding.build(g)), actions(plain.build(g)))
    )
    policy = encoding.build(next(matters))
    again = type(plain).from_parameters(task.example, **policy.parameters)
    assert again.to_data()["normalization"] == policy.to_data()["normalization"]
    np.testing.assert_allclose(actions(again), actions(policy), atol=1e-4)
