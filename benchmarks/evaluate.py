"""`evaluate`: GasNets on the gantry beside JAX, on two cores, inside the grid GA and by variant,
and dense networks on a pattern."""

import dataclasses
import functools
import importlib
import itertools
import json
import os
import subprocess
import sys
from typing import Any

import numpy as np

import animatgym as ag
from animatgym.controllers.gasnet import VARIANTS
from animatgym.evolve import PaperGridGA, run_trials
from benchmarks.common import Row, seconds, table

TASK = ag.get_task("gantry")
EXAMPLES = ("gaussian_cloud", "third_gas", "slowing_gas")
RATE = "evaluations/s"
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2"}


def _random(count: int, **options: Any) -> tuple[ag.Encoding, list[np.ndarray]]:
    encoding, rng = TASK.encoding(**options), np.random.default_rng(0)
    return encoding, [encoding.sample(rng) for _ in range(count)]


def _job(encoding: ag.Encoding, genomes: Any, workers: int = 1, task: ag.Task = TASK) -> Any:
    return functools.partial(ag.evaluate, task, encoding, genomes, workers=workers)


def _evolved(generations: int) -> PaperGridGA:
    method = PaperGridGA(TASK, TASK.encoding(), seed=0)
    for _ in itertools.islice(method, generations):
        pass
    return method


def _against_jax(
    what: str, genomes: Any, target: float, large: bool = False, trials: int = 16
) -> Row:
    from benchmarks.peers.gasnet_jax import evaluator  # only in the process on one core

    def rivals(task: ag.Task) -> list[Any]:
        arguments = task.make(), task.seeds(0), genomes
        peers = [evaluator(*arguments, batched=layout) for layout in sorted({False, large})]
        return [_job(task.encoding(), genomes, task=task), *peers]

    # The peer's tanh rounds differently, which sends chaotic networks along other paths: a few
    # of the small ones, and most of the large, which are therefore compared on short episodes.
    ours, *peers = rivals(dataclasses.replace(TASK, trials=trials))
    checked = rivals(dataclasses.replace(TASK, env_options={"steps": 10})) if large else None
    expected, *found = (job() for job in checked or (ours, *peers))
    assert (np.median(abs(found - expected), axis=1) < 1e-5).all(), f"the peer differs on {what}"
    calls = -(-200 // len(genomes))  # one short call would time little but cold caches
    jobs = [lambda job=job: [job() for _ in range(calls)] for job in (ours, *peers)]
    mine, *theirs = (calls * len(genomes) / time for time in seconds(*jobs))
    return Row(what, mine, RATE, "JAX", max(theirs), target)


def _beside_usual_jax(genomes: Any) -> Row:
    """vmap over genomes with XLA's default settings, which is how most people would write it."""
    from benchmarks.peers.gasnet_jax import evaluator

    peer = evaluator(TASK.make(), TASK.seeds(0), genomes, batched=True)
    mine, theirs = (len(genomes) / time for time in seconds(_job(TASK.encoding(), genomes), peer))
    return Row("random 14-node GasNets, one core", mine, RATE, "JAX, untuned vmap", theirs)


def _on_one_core(mode: str) -> list[Row]:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # before JAX sizes its thread pool
    genomes = _random(10_000)[1]
    if mode == "usual":
        return [_beside_usual_jax(genomes[:1000])]
    if mode == "avx2":
        return [_against_jax("random 14-node GasNets, AVX2 only", genomes[:1000], 3)]
    evolved = _evolved(1500).population * 5
    if mode == "many":
        return [
            _against_jax("random 14-node GasNets on 64 trials", genomes[:500], 4, trials=64),
            _against_jax("GasNets after 1,500 generations on 64 trials", evolved, 4, trials=64),
        ]
    return [
        _against_jax("random 14-node GasNets, one core", genomes[:1000], 6),
        _against_jax("GasNets after 1,500 generations", evolved, 3),
        _against_jax("random 100-node GasNets", _random(64, nodes=100)[1], 2, large=True),
        *(_against_jax(f"a population of {n:,}", genomes[:n], 2) for n in (1, 10, 100, 10_000)),
    ]


def _in_new_process(mode: str) -> list[Row]:
    """Both compilers read their settings once, when they start."""
    from benchmarks.peers.gantry_jax import XLA_FLAGS

    narrow = XLA_FLAGS.replace("width=512", "width=256 --xla_cpu_max_isa=AVX2")
    # On 64 trials XLA would hand the larger sums to a library, and be three times as slow. All 64
    # in one loop are faster than blocks of 16 or 32.
    many = f"{XLA_FLAGS} --xla_cpu_experimental_ynn_fusion_type="
    flags = {"native": XLA_FLAGS, "many": many, "avx2": narrow, "usual": ""}[mode]
    avx2 = mode == "avx2"
    settings = {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu", **(AVX2 if avx2 else {})}
    command = [sys.executable, "-m", "benchmarks.evaluate", mode]
    output = subprocess.check_output(command, env=os.environ | settings)
    return [Row(*row) for row in json.loads(output)]


def _two_workers() -> Row:
    encoding, genomes = _random(10_000)
    two, one = (10_000 / t for t in seconds(*(_job(encoding, genomes, n) for n in (2, 1))))
    return Row("random 14-node GasNets, two workers", two, RATE, "one worker", one, 1.8)


def _shapes() -> list[Row]:
    """Calls such as racing makes, on children of a GasNet that solves the task."""
    policy = ag.load("gantry-gasnet")
    encoding = policy.encoding
    children = encoding.offspring([policy.genome] * 100, np.random.default_rng(0), np.ones(100))
    rows = []
    for count, trials in ((100, 16), (30, 32), (12, 128), (1, 512), (1, 4096)):
        seeds = np.arange(trials, dtype=np.uint64)
        call = functools.partial(run_trials, TASK, encoding, children[:count], seeds)
        jobs = [functools.partial(call, workers=n) for n in (1, 2)]
        narrow = functools.partial(call, workers=1, width=16)
        one, two, sixteen = (count * trials / t for t in seconds(*jobs, narrow, rounds=50))
        what = f"`run_trials`, {count} x {trials:,} trials"
        if trials > 16:
            rows.append(Row(what, one, "trials/s", "`width=16`", sixteen))
        rows.append(Row(f"{what}, two workers", two, "trials/s", "one worker", one))
    return rows


def _on_a_pattern(name: str, count: int = 2000) -> Row:
    """Beside the same network with one genome to a block, of whose lanes one trial uses one."""
    task = ag.get_task("pattern-10-4")
    encoding = task.encoding(name)
    unmixed = type("Unmixed", (type(encoding),), {"genome_in_each_lane": False})
    rng = np.random.default_rng(0)
    genomes = [encoding.sample(rng) for _ in range(count)]
    jobs = [
        _job(e, genomes, task=task) for e in (encoding, unmixed(task.example, **encoding.options))
    ]
    assert (jobs[0]() == jobs[1]()).all()
    mixed, apart = (count / time for time in seconds(*jobs))
    return Row(
        f"random {name} networks on a pattern", mixed, RATE, "one genome to a block", apart, 5
    )


def _whole_ga(start: int, generations: int = 30, rounds: int = 5) -> Row:
    """Every round repeats the same generations. Compiled children are gone before Python can see
    them, so a child of each member of each generation stands in for the genomes that it met."""
    method, rng = _evolved(start), np.random.default_rng(0)
    copies = [PaperGridGA(TASK, method.encoding, seed=0) for _ in range(rounds + 1)]
    for copy in copies:
        copy.restore(method.state())
    children = []
    for _ in itertools.islice(method, generations):
        children += method.encoding.offspring(method.population, rng, np.ones(100))
    whole, alone = seconds(
        lambda: list(itertools.islice(copies.pop(), generations)),
        _job(method.encoding, children),
        rounds=rounds,
    )
    what = f"the whole grid GA from generation {start:,}"
    return Row(what, len(children) / whole, RATE, "evaluate", len(children) / alone, 0.8)


def _variants(count: int = 1000) -> list[Row]:
    modules = [importlib.import_module(f"examples.{name}") for name in EXAMPLES]
    names = [*VARIANTS, *(module.VARIANT.name for module in modules)]
    times = seconds(*(_job(*_random(count, variant=name)) for name in names))
    rates = {name: count / time for name, time in zip(names, times, strict=True)}
    gnet = rates.pop("gnet")
    return [
        Row(
            f"random {name} networks", rate, RATE, "gnet", gnet, 1 / (3 if name == "power" else 1.5)
        )
        for name, rate in rates.items()
    ]


def measure() -> list[Row]:
    return [
        *(row for mode in ("native", "many", "avx2", "usual") for row in _in_new_process(mode)),
        _two_workers(),
        *_shapes(),
        *map(_on_a_pattern, ("ctrnn", "citrus", "mlp")),
        _whole_ga(1),
        _whole_ga(1500),
        *_variants(),
    ]


if __name__ == "__main__":
    print(json.dumps(_on_one_core(sys.argv[1])) if sys.argv[1:] else table(measure()))
