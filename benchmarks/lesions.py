"""What a lesion costs: to make, and in the fused rollout."""

import functools

import animatgym as ag
from benchmarks.common import Row, seconds, table

SEEDS = range(1024)


def rollouts(task, name):
    """Every episode of a pattern task has the same length, whatever a lesion does."""
    env, policy = ag.get_task(task).make(), ag.load(f"{task}-{name}")
    offered = policy.lesionable()
    if gases := offered["gases"]:
        yield beside_intact(
            f"{task}-{name}, a gas lesioned", env, policy.lesioned(gases=gases[-1:])
        )
    for kind, names in offered.items():
        if names:
            clamped = policy.clamped(**{kind: {names[-1]: 0.25}})
            yield beside_intact(f"{task}-{name}, one of its {kind} clamped", env, clamped)


def gantry():
    """A link is clamped at its own weight, so that the episodes stay as long as they were."""
    policy = ag.load("gantry-gasnet")
    j, i = policy.lesionable()["links"][0]
    clamped = policy.clamped(links={(j, i): policy.parameters["weights"][i, j]})
    yield beside_intact("gantry-gasnet, a link clamped", ag.get_task("gantry").make(), clamped)
    (time,) = seconds(lambda: policy.lesioned(nodes=[5]), rounds=50)
    yield Row("making a lesion of gantry-gasnet", time * 1e3, "ms", target=2)


def beside_intact(what, env, policy):
    jobs = (functools.partial(ag.rollout, env, one, SEEDS) for one in (policy, policy.intact()))
    ours, intact = (len(SEEDS) / time for time in seconds(*jobs, rounds=50))
    return Row(what, ours, "episodes/s", "intact", intact, 0.91)


def measure():
    names = "gasnet", "ctrnn", "citrus", "variable-citrus"
    return [*gantry(), *(row for name in names for row in rollouts("pattern-10-4", name))]


if __name__ == "__main__":
    print(table(measure()))
