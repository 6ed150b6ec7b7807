"""Lesions and clamps against the same edits in the plain readings."""

import gymnasium as gym
import numpy as np
import pytest
from plain import citrus as plain_citrus
from plain import gasnet as plain
from scipy.special import expit

import animatgym as ag
from animatgym.controllers import CTRNN, MLP, CiTRuS, GasNet, VariableCiTRuS
from animatgym.controllers.gasnet.structure import wiring
from animatgym.controllers.store import Spaces
from animatgym.episodes import step_by_step

SPACES = Spaces(gym.spaces.Box(-1, 1, (5,)), gym.spaces.Box(-1, 1, (2,)))
RANGES = {"nodes": (-1, 1), "links": (-2, 2), "gases": (0, 0.4), "sensors": (-1, 1)}


def some_clamps(policy, rng):
    """Up to three of each kind, of which half are lesions."""
    clamps = {}
    for kind, names in policy.lesionable().items():
        chosen = rng.permutation(len(names))[: rng.integers(2 if kind == "gases" else 4)]
        values = rng.uniform(*RANGES[kind], len(chosen)) * rng.integers(2, size=len(chosen))
        clamps[kind] = {names[k]: float(v) for k, v in zip(chosen, values, strict=True)}
    return clamps


def film(rng, clamps, steps=10):
    """Each observation, and the same as the clamped sensors make it."""
    for x in rng.uniform(-1, 1, (steps, 5)).astype(np.float32):
        yield x, np.array([clamps["sensors"].get(k, value) for k, value in enumerate(x)], float)


@pytest.mark.parametrize("variant", plain.VARIANTS)
def test_a_clamped_gasnet_follows_the_edited_equations(variant, rng):
    for case in range(12):
        full, motors = ("segments", "full")[case % 3 == 0], ("paired", "direct")[case % 2]
        encoding = GasNet(SPACES, variant=variant, wiring=full, motors=motors, nodes=9 + case)
        genome = encoding.sample(rng)
        genome[:, :2] //= 3  # crowded, for more links and more gas
        clamps = some_clamps(encoding.build(genome), rng)
        policy = encoding.build(genome).clamped(**clamps)
        pruned = policy.replicated(1)
        net = plain.decode(genome, variant, full, encoding.motors)
        plain.clamp(net, clamps["nodes"], clamps["links"], clamps["gases"])
        emitters = wiring(policy).emitters
        for x, seen in film(rng, clamps):
            before, courses = policy.outputs.astype(float), policy.emission.astype(float)
            action, after = policy.act(x), policy.outputs.astype(float)
            low, high = (plain.outputs(net, before, courses, seen, s) for s in (-1e-5, 1e-5))
            assert (low - 1e-5 <= after).all() and (after <= high + 1e-5).all()
            assert abs(policy.emission - plain.time_courses(net, after, courses)).max() < 1e-6
            assert action.tolist() == list(plain.action(after, 2, motors))
            assert action.tolist() == pruned.act(x[None])[0].tolist()
            gas = plain.concentrations(net, policy.emission)
            assert abs(policy.concentrations - gas).max() < 1e-5
            assert not policy.emission[~emitters].any()


def test_a_held_gas_wakes_what_the_intact_network_prunes():
    """The motor's gain is 0 and nothing emits, so only gas 1 from node 2 lets it hear node 1."""
    policy = GasNet.from_parameters(
        Spaces(SPACES.observation_space, gym.spaces.Box(-1, 1, (1,))),
        motors="direct",
        weights=[[0, 1, 0], [0, 0, 0], [0, 0, 0]],
        spread=[[0, 0, 0.5], [0, 0, 0], [0, 0, 0]],
        gain=[0, 1, 1],
        sensor=[-1, 3, -1],
        emits=[0, 0, 3],
        rate=1,
        effect1=[4, 0, 0],
        effect2=[-4, 0, 0],
    )

    def last_action(policy):
        pruned = policy.replicated(1)
        return [pruned.act(np.full((1, 5), 0.1)) for _ in range(3)][-1].item()

    assert last_action(policy) == 0
    assert last_action(policy.clamped(gases={1: 0.25})) == pytest.approx(np.tanh(np.tanh(0.1)))
    gain = 4 * 0.5 - 4 * 0.2  # gas 2 makes node 2 emit gas 1, even with its output lesioned
    woken = policy.clamped(gases={2: 0.2}).lesioned(nodes=[2])
    assert last_action(woken) == pytest.approx(np.tanh(gain * np.tanh(0.1)), abs=1e-6)
    assert wiring(policy).live.tolist() == [True, False, False] and wiring(woken).live.all()


@pytest.mark.parametrize("form", [CTRNN, CiTRuS, VariableCiTRuS])
def test_a_clamped_citrus_follows_the_edited_equations(form, rng):
    for nodes in [3, 4, 9] * 5:
        encoding = form(SPACES, nodes=nodes, dt=0.7)
        intact = encoding.build(encoding.sample(rng))
        clamps = some_clamps(intact, rng)
        policy, held = intact.clamped(**clamps), clamps["nodes"]
        pruned = policy.replicated(1)
        p = plain_citrus.with_links(intact.parameters, clamps["links"])
        for x, seen in film(rng, clamps):
            y, g, z = plain_citrus.plain_step(p, policy.y.astype(float), seen, held)
            action = policy.act(x)
            np.testing.assert_allclose([policy.y, policy.g, policy.z], [y, g, z], atol=2e-4)
            s = np.clip([held.get(i, expit(y[i] + p["c"][i])) for i in range(2)], 0, 1)
            np.testing.assert_allclose(action, 2 * s - 1, atol=1e-4)
            assert action.tolist() == pruned.act(x[None])[0].tolist()


@pytest.mark.parametrize("hidden", [(), (6,), (3, 7)])
def test_a_clamped_mlp_follows_the_edited_equations(hidden, rng):
    encoding = MLP(SPACES, hidden=hidden, weight_range=1)
    for _ in range(10):
        intact = encoding.build(encoding.sample(rng))
        clamps = some_clamps(intact, rng)
        policy = intact.clamped(**clamps)
        in_lanes = policy.encoding.build_many([policy.genome.copy() for _ in range(3)])
        for x, seen in film(rng, clamps, 3):
            values, node = {f"x{k}": value for k, value in enumerate(seen)}, 0
            for layer in encoding.layers(intact.genome):
                before, values = values, {}
                for bias, *weights in layer.T:
                    pairs = zip(before.items(), weights, strict=True)
                    total = bias + sum(clamps["links"].get((j, node), w) * v for (j, v), w in pairs)
                    output = np.tanh(total) if node < sum(hidden) else total
                    values[node] = clamps["nodes"].get(node, output)
                    node += 1
            action = policy.act(x)
            np.testing.assert_allclose(action, np.clip([*values.values()], -1, 1), atol=1e-5)
            assert (in_lanes.act(np.tile(x, (3, 1))) == action).all()


@pytest.mark.parametrize("name", ["gasnet", "ctrnn", "citrus", "variable-citrus"])
def test_the_fused_rollout_has_the_same_lesions_as_act(name, rng):
    env, seeds = ag.get_task("pattern-10-4").make(), range(1)
    intact = ag.load(f"pattern-10-4-{name}")
    returns = set()
    for _ in range(12):
        policy = intact.clamped(**some_clamps(intact, rng))
        fused = ag.rollout(env, policy, seeds)
        assert ag.fused.fuse(env, policy.encoding)
        policy.reset()
        observation, total, over = env.reset(seed=0)[0], 0.0, False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
            total, over = total + reward, terminated or truncated
        assert fused == total == step_by_step(env, policy, seeds).returns[0]
        returns.add(total)
    assert len(returns) > 2
