"""Brain in a Box beside the plain ways to use brian2. Times are CPU seconds."""

import gc
import itertools
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import gymnasium as gym

import animatgym as ag
from animatgym.controllers.bib import BIB, CPPN, Synapse, grow
from animatgym.controllers.bib.brian import brian2
from animatgym.controllers.bib.organisms import Organisms
from animatgym.evolve import NEAT, run_trials
from benchmarks.common import Row, table

make_env = partial(gym.make, "animatgym/FeedGrid-v0")
FIELDS = 6
STDP = Synapse(
    """w : volt
       dapre/dt = -apre / (20*ms) : volt (event-driven)
       dapost/dt = -apost / (20*ms) : volt (event-driven)""",
    on_pre="V_post += w * int(not_refractory_post); apre += 0.2*mV; w = clip(w + apost, 0*mV, top)",
    on_post="apost -= 0.21*mV; w = clip(w + apre, 0*mV, top)",
    initial="w = 16*mV",
    namespace="top = 20*mV",
)


def cpu_seconds(job, rounds=1):
    best = float("inf")
    for _ in range(rounds):
        start = time.process_time()
        job()
        best = min(best, time.process_time() - start)
    return best


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_new_process(job):
    # Unlike a spawned child, a fork server's does not inherit this process's peak memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(job).result()


def one_run(encoding, anatomy, env, seed):
    """An episode as one network and one run(), with a network operation to close the loop."""
    b2, organism = brian2(), Organisms(encoding, [None], [anatomy])
    brain, rewards, steps = organism.brain, [], itertools.count()

    def sense(observation):
        organism.sense(observation.reshape(1, -1))

    def step():
        if next(steps) % 250 == 0 and brain.network.t_ > 0:
            observation, reward, *_ = env.step(organism.move()[0])
            rewards.append(reward)
            sense(observation)

    sense(env.reset(seed=seed)[0])
    brain.network.add(b2.NetworkOperation(step, clock=brain.clock))  # a second clock is slower
    brain.network.run(5001 * b2.ms, namespace={})
    return sum(rewards)


def generation(genomes, sample=10, **options):
    """The peer runs one field of every tenth genome, and its time is scaled to all the trials."""
    env = make_env()
    encoding, some, returns = BIB(env, **options), genomes[:: len(genomes) // sample], []
    expected = run_trials("feed", encoding, some, [0]).returns[:, 0]
    ours = cpu_seconds(lambda: ag.evaluate("feed", encoding, genomes, seed=0), rounds=2)
    growth = cpu_seconds(lambda: [encoding.grow(genome) for genome in genomes])
    anatomies = [encoding.grow(genome) for genome in some]
    plain = cpu_seconds(lambda: returns.extend(one_run(encoding, a, env, 0) for a in anatomies))
    assert returns == list(expected)
    return ours, "a run() per genome and field", growth + plain * FIELDS * len(genomes) / len(some)


def action(genome):
    env = make_env()
    policy, observation = BIB(env).build(genome), env.reset(seed=0)[0]
    ours = cpu_seconds(lambda: policy.act(observation), rounds=30)
    run = partial(policy.brain.network.run, 250 * brian2().ms, namespace={})
    return 1000 * ours, "ms", "a run() per action", 1000 * cpu_seconds(run, rounds=5)


def lesion_cost():
    """The time of a brain with a neuron, a link and a sensor lesioned, over the intact one's."""
    intact = ag.load("feed-bib")
    parts = intact.lesionable()
    lesioned = intact.lesioned(**{kind: names[:1] for kind, names in parts.items()})
    jobs = [partial(ag.score, "feed", policy, 64) for policy in (lesioned, intact)]
    times = [[cpu_seconds(job) for job in jobs] for _ in range(5)]
    slow, quick = map(min, zip(*times, strict=True))
    return slow / quick


def large_brain():
    """Every place holds a neuron, with cones 0.2 long: two steps of the grid."""
    links = [("bias", "neuron", 1), ("bias", "normal_z", 1), ("y", "normal_x", 1)]
    start = time.process_time()
    anatomy = grow(CPPN(links), 20, max_length=0.4)
    return len(anatomy.links), time.process_time() - start, peak_megabytes()


def long_run():
    """The peak memory after each of 100 generations, with a tenth of the time per action."""
    encoding = BIB(make_env(), interval=25, impulse=0.5)
    return [peak_megabytes() for _ in itertools.islice(NEAT("feed", encoding), 100)]


def measure():
    encoding = BIB(make_env())
    method = NEAT("feed", encoding)
    first = method.genomes
    best = next(itertools.islice(method, 9, None)).best
    gc.collect()
    rows = []
    for name, genomes in ("first", first), ("eleventh", method.genomes):
        ours, *peer = generation(genomes)
        rows.append(Row(f"BIB: the {name} generation of 100, with growth", ours, "s", *peer, 50))
    ours, *peer = generation(first, synapse=STDP)
    rows.append(Row("BIB: the first generation, with STDP", ours, "s", *peer, 50))
    rows.append(Row("BIB: score with lesions, over that without", lesion_cost(), "x", target=1.1))
    links, seconds, megabytes = in_new_process(large_brain)
    peaks = in_new_process(long_run)
    return [
        *rows,
        Row("BIB: act", *action(best), 10),
        Row(f"BIB: growing 8,000 neurons and {links:,} links", seconds, "s", target=10),
        Row("BIB: the peak memory of that process", megabytes, "MB", target=2000),
        Row(
            "BIB: rise in peak memory, generations 10 to 100", peaks[-1] - peaks[9], "MB", target=20
        ),
    ]


if __name__ == "__main__":
    print(table(measure()))
