"""What a run keeps, besides its settings, to show a later change to the user's own parts."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from animatgym import files, summaries
from animatgym.controllers.base import Genome
from animatgym.episodes import episodes
from animatgym.evolve import behaviour, witness
from animatgym.evolve.description import of_own_code
from animatgym.evolve.named import get_task
from animatgym.suite import scores
from animatgym.suite.condition import NOT_EVOLVED, Condition
from animatgym.suite.settings import sources


def evidence(condition: Condition, best: Genome) -> dict[str, Any]:
    """What will show a later change to the user's own env or encoding."""
    task, encoding = get_task(condition.task), condition.make_encoding()
    code = of_own_code(encoding)
    if task.source.fixed and code is None:
        return {}
    taken = witness.take(task, encoding, best)
    return {"controller_behaviour": code} | ({"witness": taken} if files.is_data(taken) else {})


def of_policy(condition: Condition) -> behaviour.Behaviour:
    """A finished policy's returns on a few trials, which follow what no checksum can reach."""
    task, policy = get_task(condition.task), condition.policy
    assert policy is not None
    seeds = task.unseen_seeds(witness.TRIALS)
    return behaviour.twice(lambda: episodes(task.source, policy, seeds).returns[0])


def changed_since(condition: Condition, runs: Collection[dict[str, Any]]) -> str | None:
    """What shows that a row's stored runs would go otherwise now, though its settings are equal."""
    if condition.kind == "policy" and runs:
        before, now = next(iter(runs))["policy_behaviour"], of_policy(condition)
        same = behaviour.UNREPEATABLE in (before, now) or summaries.close(before, now)
        return None if same else "its policy now gets other returns"
    if condition.kind in NOT_EVOLVED or not runs:
        return None
    task, encoding = get_task(condition.task), condition.make_encoding()
    code = of_own_code(encoding)
    for stored in runs:
        if not summaries.close(stored.get("controller_behaviour", code), code):
            return "the controller's behaviour on fixed inputs has changed"
    seeded = behaviour.UNREPEATABLE not in (
        code,
        *(r["settings"]["task"].get("behaviour") for r in runs),
    )
    ranked = sorted(runs, key=lambda stored: -stored["result"].get("unseen_return", 0))
    for taken in [stored["witness"] for stored in ranked if "witness" in stored][:5]:
        if seeded and not witness.holds(task, encoding, taken):
            return "a stored genome now gets other returns"
    # Format version 1 has no witness, but checksums of whole texts, and perhaps a small genome.
    texts = sources(condition, as_text=True)
    for part, checksum in ranked[0]["settings"].get("texts", {}).items():
        if texts.get(part, checksum) != checksum:
            return f"the source of its {part} has changed"
    old = (stored["result"] for stored in ranked if stored["version"] == 1)
    results = [result for result in old if {"genome", "unseen_return"} <= result.keys()]
    if not results or (task.source.fixed and code is None):
        return None
    best = results[0]
    genome = encoding.from_data(best["genome"])

    def again() -> float:
        return float(scores.of_genome(task, encoding, genome, condition.unseen)["unseen_return"])

    then, later = best["unseen_return"], again()
    # Another processor's rounding can move the mean of a chaotic Python env a little.
    if math.isclose(then, later, rel_tol=1e-3, abs_tol=1e-5) or later != again():
        return None
    return f"a stored genome's unseen return was {then:g} and is {later:g}"
