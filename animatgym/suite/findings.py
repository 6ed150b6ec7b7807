"""The rules by which a study's runs agree or disagree with its claims."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from animatgym.suite import statistics
from animatgym.suite.claim import TIME, Claim
from animatgym.suite.groups import Group, Tables, chance_text, p_text
from animatgym.suite.statistics import ALPHA

AGREES, DISAGREES, INCONCLUSIVE = "agrees", "disagrees", "inconclusive"

#: About the least chance of finishing first that Table 1's test can find with 40 runs a side.
LARGE = 0.7
#: With fewer runs than this, the absence of a difference proves nothing.
ENOUGH = 10
#: A rate of success up to this could have gone unseen in the paper's runs.
RARELY = 0.05

RULES = (
    "A claim that one row beats another agrees if the corrected rank-sum test finds so. It "
    "disagrees if the test finds the opposite, or if the 95% interval of that row's chance of "
    f"coming first lies below {LARGE}. A claim of no difference disagrees if the test finds "
    f"one, and agrees if that interval lies within {1 - LARGE:.1f} to {LARGE}. A verdict from an "
    f"interval needs {ENOUGH} runs a side. Anything else is inconclusive."
)

#: Our result in words, and the verdict.
_Outcome = tuple[str, str]


class Finding(NamedTuple):
    claim: str
    source: str
    ours: str
    verdict: str


def compare(a: Group, b: Group, family: int, *, faster: bool, measure: str = TIME) -> _Outcome:
    """On "`a` beats `b`", or else on "they do not differ"."""
    costs = a.cost(measure), b.cost(measure)
    p = statistics.dunn_sidak(statistics.rank_sum(*costs), family)
    chance = statistics.chance_lower(*costs)
    verdict = INCONCLUSIVE
    if p < ALPHA:
        verdict = AGREES if faster and chance.value > 0.5 else DISAGREES
    elif min(len(a), len(b)) >= ENOUGH and chance.high < LARGE:
        verdict = DISAGREES if faster else AGREES if chance.low > 1 - LARGE else INCONCLUSIVE
    both = f"{a.text(measure)}; {b.text(measure)}"
    return f"{both}; chance of first {chance_text(chance)}; corrected p {p_text(p)}", verdict


def _pair(claim: Claim, a: Group, b: Group) -> _Outcome:
    faster = claim.kind == "beats"
    return compare(a, b, claim.comparisons or 1, faster=faster, measure=claim.measure)


def _differ(claim: Claim, *groups: Group) -> _Outcome:
    h, p = statistics.kruskal_wallis([group.cost(claim.measure) for group in groups])
    # A large difference would show with so many runs, unless the cap hid it.
    telling = min(map(len, groups)) >= 2 * ENOUGH
    if claim.measure == TIME:
        telling &= 2 * sum(group.solved.sum() for group in groups) >= sum(map(len, groups))
    verdict = AGREES if p < ALPHA else DISAGREES if telling else INCONCLUSIVE
    return f"H = {h:.1f}, p = {p_text(p)}", verdict


def _succeeds(claim: Claim, group: Group) -> _Outcome:
    return str(group), AGREES if group.solved.any() else INCONCLUSIVE


def _never(claim: Claim, group: Group, control: Group) -> _Outcome:
    if statistics.proportion(int(group.solved.sum()), len(group)).low > RARELY:
        return str(group), DISAGREES
    fails = not group.solved.any() and statistics.rank_sum(group.times, control.times) < ALPHA
    return f"{group}; {control}", AGREES if fails else INCONCLUSIVE


def _median(claim: Claim, group: Group) -> _Outcome:
    if claim.unit == "generations" and group.unit != claim.unit:
        return "its cap is not a number of generations", INCONCLUSIVE
    group = dataclasses.replace(group, unit=claim.unit)
    claimed = claim.value or 0
    _, low, high = statistics.median(group.times)
    if high < claimed or min(low, group.cap) > claimed:
        return str(group), DISAGREES
    return str(group), AGREES if claimed / 3 < low and high < claimed * 3 else INCONCLUSIVE


def seeks_feed(result: dict[str, Any]) -> bool:
    """It beats the best blind path found, and a mirrored view costs it over half its harvest."""
    return result["harvest"] > max(result["blind_harvest"], 2 * result["mirrored_harvest"])


def _all_seek_feed(claim: Claim, group: Group) -> _Outcome:
    count = sum(map(seeks_feed, group.results))
    verdict = DISAGREES if count < len(group) else AGREES if count >= ENOUGH else INCONCLUSIVE
    return f"{count} of {len(group)} beat the blind path, and lose over half when mirrored", verdict


def _direct(claim: Claim, group: Group) -> _Outcome:
    seekers = list(filter(seeks_feed, group.results))
    direct = sum(result["interneurons"] == 0 for result in seekers)
    verdict = AGREES if direct else INCONCLUSIVE
    return f"{direct} of those {len(seekers)} have no other neuron", verdict


#: For each kind of claim, its test and its usual words.
_TESTS: dict[str, tuple[Callable[..., _Outcome], str]] = {
    "beats": (_pair, "{0} {beats} {1}"),
    "same": (_pair, "{0} and {1} do not differ{measure}"),
    "differ": (_differ, "{all} differ{measure}"),
    "succeeds": (_succeeds, "{0} can be evolved successfully"),
    "never": (_never, "No {0} run succeeds"),
    "median": (_median, "{0} takes a median of {value:,.10g} {unit}"),
    "seeks feed": (_all_seek_feed, "Every run finds a network that moves towards the feed"),
    "direct": (_direct, "Some solutions have only sensors and motors"),
}


def _words(claim: Claim) -> str:
    timed = claim.measure == TIME
    return _TESTS[claim.kind][1].format(
        *claim.rows,
        all=", ".join(claim.rows),
        beats="succeeds sooner than" if timed else f"has a higher {claim.measure} than",
        measure="" if timed else f" in {claim.measure}",
        value=claim.value,
        unit=claim.unit,
    )


def findings(claims: Sequence[Claim], tables: Tables) -> list[Finding]:
    several = len({*tables, *(claim.setting for claim in claims)}) > 1
    found = []
    for claim in claims:
        groups = [tables.get(claim.setting, {}).get(name) for name in claim.rows]
        outcome = "no runs to compare", INCONCLUSIVE
        if all(groups):
            outcome = _TESTS[claim.kind][0](claim, *groups)
        text = claim.text or _words(claim) + (f" on {claim.setting}" if several else "")
        found.append(Finding(text, claim.source, *outcome))
    return found
