"""A controller in anyone's env: every kind of space, and policies as files."""

import json

import numpy as np
import pytest
from gymnasium import spaces as sp
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import batch_space, iterate

import animatgym as ag
from animatgym.controllers import CTRNN, MLP, CiTRuS, GasNet, VariableCiTRuS
from animatgym.controllers.spaces import Actions, Observations
from animatgym.controllers.store import Spaces

UNIT = sp.Box(-1, 1, (1,))
OBSERVATIONS = {
    "scalar": sp.Box(-2, 2, ()),
    "matrix": sp.Box(-1, 3, (2, 3), np.float64),
    "unbounded": sp.Box(np.float32([-np.inf, 0, -3e38]), np.float32([np.inf, np.inf, 3e38])),
    "integers": sp.Box(-5, 2**40, (3,), np.int64),
    "booleans": sp.Box(0, 1, (3,), bool),
    "colour": sp.Box(0, 255, (2, 3, 3), np.uint8),
    "grey": sp.Box(0, 255, (3, 2), np.uint8),
    "discrete": sp.Discrete(4, start=-1),
    "multi-discrete": sp.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-1, 0]]),
    "binary": sp.MultiBinary(3),
    "binary matrix": sp.MultiBinary([2, 2]),
    "text": sp.Text(3, charset="abc"),
    "tuple": sp.Tuple([sp.Discrete(3), UNIT]),
    "dict": sp.Dict(z=sp.Tuple([UNIT, sp.Discrete(2)]), a=sp.Dict(b=UNIT)),
    "one of": sp.OneOf([sp.Discrete(2), UNIT]),
}
ACTIONS = {
    "scalar": sp.Box(0, 5, ()),
    "matrix": sp.Box(0.1, 0.7, (2, 2), np.float64),
    "unbounded": sp.Box(np.float32([-np.inf, 3, -np.inf]), np.float32([np.inf, np.inf, -3])),
    "far from zero": sp.Box(2e6, 3e6, (1,)),
    "discrete": sp.Discrete(3, start=-1),
    "fixed": sp.Box(0.1, 0.1, (1,), np.float64),
    "halves": sp.Box(-0.3, 0.7, (2,), np.float16),
    "multi-discrete": sp.MultiDiscrete([[2, 3], [1, 2]], np.int32, start=[[1, 0], [-4, 0]]),
    "binary": sp.MultiBinary([1, 2]),
    "integers": sp.Box(np.array([-2, 10**9]), np.array([2, 10**9 + 1]), dtype=np.int64),
    "unbounded integers": sp.Box(-np.inf, np.inf, (1,), np.int32),
    "bytes": sp.Box(0, 255, (2,), np.uint8),
    "booleans": sp.Box(0, 1, (2,), bool),
    "tuple": sp.Tuple([sp.Discrete(3), UNIT]),
    "dict": sp.Dict(z=sp.Tuple([sp.MultiBinary(2), sp.Discrete(2, start=7)]), a=sp.Dict(b=UNIT)),
}
ENVS = {f"observes {name}": Spaces(space, UNIT) for name, space in OBSERVATIONS.items()}
ENVS |= {f"acts in {name}": Spaces(UNIT, space) for name, space in ACTIONS.items()}


@pytest.mark.parametrize("kind", [GasNet, CiTRuS, VariableCiTRuS, CTRNN, MLP])
@pytest.mark.parametrize("name", ENVS)
def test_acting_alone_in_a_batch_and_after_loading(name, kind, rng, tmp_path):
    env = ENVS[name]
    encoding = kind(env)
    policy = encoding.build(encoding.sample(rng))
    policy.task, policy.notes = "mine", {"seed": 3}
    policy.save(tmp_path / "policy.json")
    loaded = ag.load(tmp_path / "policy.json")
    assert (loaded.encoding.observation_space, loaded.encoding.action_space) == env
    assert (loaded.task, loaded.notes) == ("mine", {"seed": 3})
    assert (type(loaded.encoding), loaded.encoding.options) == (kind, encoding.options)

    batches = batch_space(env.observation_space, 3)
    batches.seed(0)
    film = [batches.sample() for _ in range(4)]
    actions = []
    for episode in zip(*(iterate(batches, batch) for batch in film), strict=True):
        policy.reset(), loaded.reset()
        actions.append([policy.act(observation) for observation in episode])
        scalar = env.action_space.shape == ()
        assert all((np.asarray(a) if scalar else a) in env.action_space for a in actions[-1])
        assert data_equivalence(actions[-1], list(map(loaded.act, episode)), exact=True)
    policy.reset()
    together = batch_space(env.action_space, 3)
    for frame, alone in zip(film, zip(*actions, strict=True), strict=True):
        assert data_equivalence(tuple(iterate(together, policy.act(frame))), alone, exact=True)


@pytest.mark.parametrize("name", OBSERVATIONS)
def test_a_batch_is_flattened_as_gymnasium_flattens_each(name):
    space = OBSERVATIONS[name]
    batches = batch_space(space, 5)
    batches.seed(1)
    batch = batches.sample()
    expected = np.float32([sp.flatten(space, one) for one in iterate(batches, batch)])
    rows, batched = Observations(space).rows(batch)
    assert batched and (rows == expected).all()


def test_whole_numbers_share_an_output_equally_and_parts_follow_each_other():
    outputs = np.linspace(-1, 1, 1001)[1:, None] - 1e-3
    for low in (-2, 10**9):
        values = Actions(sp.Box(low, low + 4, (1,), np.int64)).from_outputs(outputs)
        assert np.bincount(values[:, 0] - low).tolist() == [200] * 5
    assert Actions(sp.MultiBinary(4)).from_outputs([[-9, 0, 0.01, 9]]).tolist() == [[0, 0, 1, 1]]
    mixed = Actions(sp.Dict(a=sp.MultiDiscrete([2, 3], start=[5, 0]), b=UNIT, c=sp.Discrete(2)))
    action = mixed.from_outputs([[0, 1, 0.1, 0, 0.2, -0.5, 1, 0]])
    assert {k: v.tolist() for k, v in action.items()} == {"a": [[6, 2]], "b": [[-0.5]], "c": [0]}
    assert Actions(ACTIONS["fixed"]).from_outputs([[-1], [0], [1]]).tolist() == [[0.1]] * 3


def echo(space, element):
    """A network whose action is the tanh of one scaled element."""
    wiring = {"weights": [[0.0]], "sensor": element}
    return GasNet.from_parameters(Spaces(space, UNIT), motors="direct", **wiring)


@pytest.mark.parametrize(
    ("space", "observation", "expected"),
    [
        (sp.Box(-8, 4, (2,)), [-2, 4], [-0.25, 0.5]),
        (sp.Box(-np.inf, np.inf, (3,)), [-0.5, 1e30, -np.inf], [-0.5, 1e6, -1e6]),
        (sp.Box(0, 255, (1, 2), np.uint8), np.uint8([[51, 255]]), [0.2, 1]),
        (sp.Discrete(3, start=5), 6, [0, 1, 0]),
        (sp.Dict(a=sp.Discrete(2), b=sp.Box(0, 4, (1,))), {"b": [1], "a": 0}, [1, 0, 0.25]),
    ],
)
def test_observations_are_scaled_with_zero_and_the_sign_kept(space, observation, expected):
    found = [echo(space, k).act(observation)[0] for k in range(len(expected))]
    assert found == pytest.approx(np.tanh(expected), abs=1e-6)


@pytest.mark.parametrize(
    ("space", "observation"),
    [
        (UNIT, [np.nan]),
        (UNIT, [1, 2]),
        (UNIT, np.zeros((0, 2))),
        (sp.Discrete(3), 3),
        (sp.Discrete(3), -1),
        (sp.Discrete(3), 0.5),
        (sp.MultiDiscrete([2, 2]), [2, 0]),
        (sp.Dict(a=UNIT), {"b": [0]}),
        (sp.Dict(a=UNIT), {"a": [0, 0]}),
        (sp.Tuple([UNIT, UNIT]), ([0],)),
    ],
)
def test_a_bad_observation_is_refused(space, observation):
    with pytest.raises(ValueError, match="observation"):
        echo(space, 0).act(observation)


def test_outputs_span_a_box_and_the_first_largest_picks_a_choice():
    box = Actions(sp.Box(np.float32([0, -4]), np.float32([1, 2])))
    assert box.from_outputs([[-1, 1], [0, 0.5]]).tolist() == [[0, 2], [0.5, 0.5]]
    for space in (ACTIONS["far from zero"], sp.Box(-3e6, -2e6, (1,))):
        assert all(map(space.contains, Actions(space).from_outputs([[-1], [1]])))
    choices = Actions(sp.Discrete(3, start=-1))
    assert choices.from_outputs([[0, 0, 0], [-1, 1, 1], [0, -1, 0.1]]).tolist() == [-1, 0, 1]


@pytest.mark.parametrize("kind", [GasNet, CiTRuS])
@pytest.mark.parametrize(
    ("env", "remedy"),
    [
        (Spaces(sp.Sequence(UNIT), UNIT), "TransformObservation"),
        (Spaces(sp.Graph(UNIT, None), UNIT), "TransformObservation"),
        (Spaces(sp.Dict(a=UNIT, mission=sp.Space()), UNIT), r"\['mission'\].*FilterObservation"),
        (Spaces(UNIT, sp.Sequence(UNIT)), "TransformAction"),
        (Spaces(UNIT, sp.Dict(a=UNIT, say=sp.Text(3))), r"\['say'\].*TransformAction"),
        (Spaces(UNIT, sp.Discrete(5000)), "nodes"),
    ],
)
def test_an_unsupported_space_is_refused_with_a_remedy(env, remedy, kind):
    with pytest.raises(ValueError, match=remedy):
        kind(env)


@pytest.fixture
def saved(tmp_path, rng):
    encoding = ag.get_task("gantry").encoding(variant="plexus")
    encoding.build(encoding.sample(rng)).save(tmp_path / "policy.json")
    return tmp_path / "policy.json"


def test_a_truncated_or_foreign_file_is_refused(saved):
    text = saved.read_bytes()
    cuts = [text[:length] for length in (0, 1, len(text) // 2, len(text) - 2)]
    for content in (*cuts, b"[]", b'{"a": 1}', b"\x80\x04\x95pickle", b"[" * 10**5):
        saved.write_bytes(content)
        with pytest.raises(ValueError, match=r"policy\.json is (cut short|not an animatgym)"):
            ag.load(saved)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("format", "animatgym run", "not an animatgym policy"),
        ("version", 99, "version 99"),
        ("controller", "os.system", "unknown"),
        ("controller", [], "not a valid policy"),
        ("options", {"colour": 1}, "colour"),
        ("options", {"variant": "plexus"}, "lacks the option"),
        ("genome", [[100] * 21] * 14, r"0\.\.99"),
        ("genome", None, "shape"),
        ("task", 3, "task"),
        ("action_space", {"type": "Cube"}, "Cube"),
        ("action_space", {"type": "Discrete", "n": 10**12, "start": 0}, "elements"),
        ("observation_space", {"type": "MultiBinary", "shape": [10**6] * 2}, "elements"),
        ("observation_space", 7, "not a valid policy"),
    ],
)
def test_a_damaged_policy_is_refused(saved, field, value, cause):
    data = json.loads(saved.read_text())
    saved.write_text(json.dumps(data | {field: value}))
    with pytest.raises(ValueError, match=cause):
        ag.load(saved)
    del data[field]
    saved.write_text(json.dumps(data))
    with pytest.raises(ValueError, match=r"policy\.json"):
        ag.load(saved)


def test_a_failed_save_keeps_the_old_file(saved):
    policy, before = ag.load(saved), saved.read_bytes()
    policy.notes["score"] = np.nan
    with pytest.raises(ValueError):
        policy.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]
