"""CiTRuS: `evaluate` beside JAX on one core, and the variable form's cost for each link."""

import functools
import json
import os
import subprocess
import sys
from typing import Any

import numpy as np

import animatgym as ag
from animatgym.controllers import CiTRuS, VariableCiTRuS
from benchmarks.common import Row, seconds, table

RETINA = ag.get_task("gantry-retina")
RATE = "evaluations/s"


def _against_jax(what: str, count: int, **options: Any) -> list[Row]:
    from benchmarks.peers.citrus_jax import evaluator  # only in the process on one core

    encoding = CiTRuS(RETINA.example, **options)
    genomes = np.random.default_rng(0).uniform(-1, 1, (count, encoding.size)).astype(np.float32)
    ours = functools.partial(ag.evaluate, RETINA, encoding, genomes, workers=1)
    peers = {
        name: functools.partial(
            evaluator(RETINA.make(), RETINA.seeds(0), encoding, matmul=matmul), genomes
        )
        for name, matmul in (("JAX, tuned", False), ("JAX, matrix product", True))
    }
    for name, peer in peers.items():
        # It rounds differently, which sends a few chaotic networks along other paths.
        assert np.median(abs(peer() - ours())) < 1e-4, f"{name} disagrees on {what}"
    mine, *theirs = seconds(ours, *peers.values())
    return [
        Row(what, count / mine, RATE, name, count / time, 3)
        for name, time in zip(peers, theirs, strict=True)
    ]


def _on_one_core() -> list[Row]:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # before JAX sizes its thread pool
    return [
        *_against_jax("4-node CiTRuS on all 32 pixels of the retina", 128),
        *_against_jax("4-node CiTRuS on 8 pixels of the retina", 512, inputs=range(0, 32, 4)),
    ]


def _in_new_process() -> list[Row]:
    """XLA reads its settings once, when it starts."""
    from benchmarks.peers.gantry_jax import XLA_FLAGS

    settings = os.environ | {"XLA_FLAGS": XLA_FLAGS, "JAX_PLATFORMS": "cpu"}
    output = subprocess.check_output([sys.executable, "-m", "benchmarks.citrus", "1"], env=settings)
    return [Row(*row) for row in json.loads(output)]


def _by_size(sizes: tuple[int, ...] = (10, 100, 1000), links: int = 100_000) -> list[Row]:
    """Ten links for each node, so that nearly every node reaches the motor, and every trial of a
    pattern runs its 200 steps. Each population has the same number of links in all."""
    task, rng, jobs = ag.get_task("pattern-10-4"), np.random.default_rng(0), []
    for n in sizes:
        encoding = VariableCiTRuS(task.example, nodes=n, links=10 * n)
        genomes = [encoding.sample(rng) for _ in range(links // (10 * n))]
        jobs.append(functools.partial(ag.evaluate, task, encoding, genomes, workers=1))
    first, *costs = (1e9 * time / links / 200 for time in seconds(*jobs))
    unit, baseline = "ns a link and step", f"{sizes[0]} nodes"
    return [
        Row(f"variable CiTRuS, {n:,} nodes and {10 * n:,} links", cost, unit, baseline, first, 0.8)
        for n, cost in zip(sizes[1:], costs, strict=True)
    ]


def measure() -> list[Row]:
    return [*_in_new_process(), *_by_size()]


if __name__ == "__main__":
    print(json.dumps(_on_one_core()) if sys.argv[1:] else table(measure()))
