"""Brains with their bodies: observations in, actions out, and whole populations of trials."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from animatgym.controllers.base import Trials
from animatgym.controllers.bib import body
from animatgym.controllers.bib.anatomy import MOTOR, SENSOR, Anatomy, Cones
from animatgym.controllers.bib.network import LEAKY, Brain

if TYPE_CHECKING:
    from animatgym.controllers.bib.encoding import BIB

#: A population is split over several networks only beyond this many neurons and links, or episodes.
NETWORK_SIZE = 5_000_000
NETWORK_EPISODES = 4096


class Organisms:
    """An organism for each anatomy, all in one brian2 network."""

    def __init__(self, encoding: BIB, anatomies: Sequence[Anatomy]) -> None:
        self.encoding, self.count = encoding, len(anatomies)
        self.brain = brain = Brain(anatomies, encoding.neuron)
        positions = np.concatenate([anatomy.positions for anatomy in anatomies])
        kinds = np.concatenate([anatomy.kinds for anatomy in anatomies])

        elements, self._gains = body.receptive_fields(
            encoding.observations, positions[brain.sensor_ids]
        )
        self._reads = brain.owners[brain.sensor_ids], elements
        self._motors = np.flatnonzero(kinds[brain.neuron_ids] == MOTOR)
        motor_ids = brain.neuron_ids[self._motors]
        self._movers = brain.owners[motor_ids]
        self._pushes = body.pushes(encoding.actions, positions[motor_ids])

    def act(self, rows: np.ndarray) -> np.ndarray:
        """An action for each row of flat observations, after one interval of spiking."""
        self.sense(rows)
        self.brain.advance(self.encoding.options["interval"])
        return self.move()

    def sense(self, rows: np.ndarray) -> None:
        """Set the sensors' rates, and start to count the motors' spikes."""
        if np.isnan(rows).any():
            raise ValueError("the observation holds NaN, which gives no firing rate: check the env")
        if self.brain.sensors is not None:
            levels = np.clip(rows[self._reads] * self._gains, 0, 1)
            self.brain.sensors.variables["rate"].set_value(
                self.encoding.options["max_rate"] * levels
            )
        self._before = self._counts()

    def move(self) -> np.ndarray:
        """The actions that the motors' spikes since `sense` add up to."""
        outputs = np.zeros((self.count, self.encoding.actions.size))
        # add.at sums in order, so an action does not depend on the other organisms.
        np.add.at(outputs, self._movers, (self._counts() - self._before)[:, None] * self._pushes)
        return self.encoding.actions.from_outputs(self.encoding.options["impulse"] * outputs)

    def _counts(self) -> np.ndarray:
        if self.brain.neurons is None:
            return np.zeros(0, int)
        return self.brain.neurons.variables["spike_count"].get_value()[self._motors]


def run_population(
    encoding: BIB,
    anatomies: Sequence[Anatomy],
    make_env: Callable[[], gym.Env],
    seeds: Sequence[int],
) -> Trials:
    """Every anatomy on every seed. Brains that must behave alike run only once."""
    circuits: dict[tuple[bytes, ...], tuple[int, Anatomy]] = {}
    rows = []
    for anatomy in anatomies:
        part = working_part(anatomy, silent_at_rest=encoding.neuron == LEAKY)
        key = part.positions.tobytes(), part.kinds.tobytes(), part.links.tobytes()
        rows.append(circuits.setdefault(key, (len(circuits), part))[0])

    episodes = [(part, int(seed)) for _, part in circuits.values() for seed in seeds]
    returns, successes = np.zeros(len(episodes)), np.zeros(len(episodes), bool)
    for batch in _batches([len(part) + len(part.links) for part, _ in episodes]):
        parts, batch_seeds = zip(*episodes[batch], strict=True)
        returns[batch], successes[batch] = _run(Organisms(encoding, parts), make_env, batch_seeds)
    shape = len(circuits), len(seeds)
    sizes = np.array([len(anatomy) for anatomy in anatomies], int)
    return Trials(returns.reshape(shape)[rows], successes.reshape(shape)[rows], sizes)


def working_part(anatomy: Anatomy, *, silent_at_rest: bool) -> Anatomy:
    """The neurons that can change an action: those with a path to a motor, and, if a neuron with
    no input is silent, with a path from a sensor too."""
    links = anatomy.links[anatomy.kinds[anatomy.links[:, 1]] != SENSOR]
    sources, targets = links.T
    keep = _spread(anatomy.kinds == MOTOR, targets, sources)
    if silent_at_rest:
        keep &= _spread(anatomy.kinds == SENSOR, sources, targets)
    renumbered = (np.cumsum(keep, dtype=np.int32) - 1)[links[keep[sources] & keep[targets]]]
    axons, dendrites = (Cones(*(x[keep] for x in c)) for c in (anatomy.axons, anatomy.dendrites))
    return Anatomy(anatomy.positions[keep], anatomy.kinds[keep], axons, dendrites, renumbered)


def _spread(reached: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    while (new := reached[sources] & ~reached[targets]).any():
        reached[targets[new]] = True
    return reached


def _batches(sizes: list[int]) -> Iterator[slice]:
    start = total = 0
    for end, size in enumerate(sizes):
        if end > start and (total + size > NETWORK_SIZE or end - start == NETWORK_EPISODES):
            yield slice(start, end)
            start, total = end, 0
        total += size
    if sizes:
        yield slice(start, len(sizes))


def _run(
    organisms: Organisms, make_env: Callable[[], gym.Env], seeds: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    returns, successes = np.zeros(len(seeds)), np.zeros(len(seeds), bool)
    running = np.ones(len(seeds), bool)
    with closing(_vector_env(make_env, len(seeds))) as envs:
        observations, _ = envs.reset(seed=list(seeds))  # type: ignore[arg-type]
        while running.any():
            actions = organisms.act(organisms.encoding.observations.rows(observations)[0])
            observations, rewards, terminated, truncated, infos = envs.step(actions)
            returns[running] += rewards[running]
            ended = running & (terminated | truncated)
            if "is_success" in infos:
                successes[ended] = infos["is_success"][ended]
            running &= ~ended
    return returns, successes


def _vector_env(make_env: Callable[[], gym.Env], count: int) -> Any:
    with closing(make_env()) as env:
        spec = env.spec
    # Ours equal SyncVectorEnv exactly, which other packages' vector envs need not.
    ours = spec is not None and spec.namespace == "animatgym" and spec.vector_entry_point
    if spec is not None and ours and not spec.additional_wrappers:
        return gym.make_vec(spec, count, vectorization_mode="vector_entry_point")
    return gym.vector.SyncVectorEnv([make_env] * count, copy=False)
