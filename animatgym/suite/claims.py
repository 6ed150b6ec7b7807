"""What the papers claim, and the rules by which our runs agree or disagree."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from animatgym.suite import statistics
from animatgym.suite.groups import Group, Tables, again_setting, chance_text, p_text
from animatgym.suite.statistics import ALPHA
from animatgym.suite.studies import PATTERNS

AGREES, DISAGREES, INCONCLUSIVE = "agrees", "disagrees", "inconclusive"

#: About the least chance of finishing first that Table 1's test can find with 40 runs a side.
LARGE = 0.7
#: With fewer runs than this, the absence of a difference proves nothing.
ENOUGH = 10
#: A rate of success up to this could have gone unseen in the paper's runs.
RARELY = 0.05

RULES = (
    "A claim that one variant is faster agrees if the corrected rank-sum test finds so. It "
    "disagrees if the test finds the opposite, or if the 95% interval of that variant's chance of "
    f"finishing first lies below {LARGE}. A claim of no difference disagrees if the test finds "
    f"one, and agrees if that interval lies within {1 - LARGE:.1f} to {LARGE}. A verdict from an "
    f"interval needs {ENOUGH} runs a side. Anything else is inconclusive. The arena's constants "
    "and several of the GA's are a reconstruction, so a verdict says whether the claim holds here, "
    "not whether it held in the authors' simulator."
)

#: The groups of Husbands et al. 2010, in the order of their numbers.
NINE = ("gnet", "nchem", "gnetN", "gnetNw", "flatR", "flatRN", "flatE", "flatEN", "AddMod")

#: Each of that paper's tables: its variants, and the pairs marked Y, with the faster first.
PAPER_TABLES = {
    "Table 1": (
        NINE[:8],
        [("gnet", "nchem"), ("gnet", "gnetN")]
        + [(name, "flatRN") for name in ("gnet", "gnetNw", "flatR", "flatE", "flatEN")],
    ),
    "Table 2": (("gnet", "gnetN", "gnetNw"), [("gnet", "gnetN"), ("gnet", "gnetNw")]),
    "Table 3": (
        ("gnetN", "gnetNw", "flatRN", "flatEN"),
        [(name, "flatRN") for name in ("gnetN", "gnetNw", "flatEN")],
    ),
}

#: Generations to success in Philippides et al. 2005, from second-hand notes on it.
MEDIANS = {"gnet": 1201, "plexus": 512, "receptor": 47}

_PAPER = "Husbands et al. 2010"
_NO_RUNS = "no runs to compare", INCONCLUSIVE


class Claim(NamedTuple):
    claim: str
    source: str
    ours: str
    verdict: str


def compare(a: Group | None, b: Group | None, family: int, *, faster: bool) -> tuple[str, str]:
    """Our result and verdict on "`a` is faster than `b`", or else on "they do not differ"."""
    if not (a and b):
        return _NO_RUNS
    p = statistics.dunn_sidak(statistics.rank_sum(a.times, b.times), family)
    chance = statistics.chance_lower(a.times, b.times)
    enough, verdict = min(len(a), len(b)) >= ENOUGH, INCONCLUSIVE
    if p < ALPHA:
        verdict = AGREES if faster and chance.value > 0.5 else DISAGREES
    elif enough and chance.high < LARGE:
        verdict = DISAGREES if faster else AGREES if chance.low > 1 - LARGE else INCONCLUSIVE
    return f"{a}; {b}; chance of first {chance_text(chance)}; corrected p {p_text(p)}", verdict


def _pair(table: dict[str, Group], a: str, b: str, family: int, source: str, on: str = "") -> Claim:
    result = compare(table.get(a), table.get(b), family, faster=True)
    return Claim(f"{a} succeeds sooner than {b}{on}", f"{_PAPER}, {source}", *result)


def _same(table: dict[str, Group], a: str, b: str, family: int, source: str, on: str = "") -> Claim:
    result = compare(table.get(a), table.get(b), family, faster=False)
    return Claim(f"{a} and {b} do not differ{on}", f"{_PAPER}, {source}", *result)


def _nine_differ(table: dict[str, Group]) -> tuple[str, str]:
    if not all(name in table for name in NINE):
        return _NO_RUNS
    groups = [table[name] for name in NINE]
    h, p = statistics.kruskal_wallis([group.times for group in groups])
    # Differences that give p < 1e-14 would show with half the runs, unless the cap hid them.
    telling = min(map(len, groups)) >= 2 * ENOUGH
    telling &= 2 * sum(group.solved.sum() for group in groups) >= sum(map(len, groups))
    verdict = AGREES if p < ALPHA else DISAGREES if telling else INCONCLUSIVE
    return f"H = {h:.1f}, p = {p_text(p)}", verdict


def _never_succeeds(group: Group | None, control: Group | None) -> tuple[str, str]:
    if not (group and control):
        return _NO_RUNS
    if statistics.proportion(int(group.solved.sum()), len(group)).low > RARELY:
        return str(group), DISAGREES
    fails = not group.solved.any() and statistics.rank_sum(group.times, control.times) < ALPHA
    return f"{group}; {control}", AGREES if fails else INCONCLUSIVE


def _median_is(group: Group | None, published: int) -> tuple[str, str]:
    if not group:
        return _NO_RUNS
    _, low, high = statistics.median(group.times)
    if high < published or min(low, group.cap) > published:
        return str(group), DISAGREES
    return str(group), AGREES if published / 3 < low and high < published * 3 else INCONCLUSIVE


def _gasnets(tables: Tables) -> Iterator[Claim]:
    table = tables.get("gantry", {})
    text = "The nine variants differ (Kruskal-Wallis, p < 1e-14)"
    yield Claim(text, f"{_PAPER}, 4.3", *_nine_differ(table))
    seen: list[tuple[str, str]] = []  # a pair that two tables mark is one claim
    for source, (names, pairs) in PAPER_TABLES.items():
        for a, b in pairs:
            if (a, b) not in seen:
                yield _pair(table, a, b, len(names) * (len(names) - 1) // 2, source)
        seen += pairs
    for name in ("flatR", "flatE", "flatEN"):
        yield _same(table, "gnet", name, 28, "Table 1")
    result = _never_succeeds(table.get("AddMod"), table.get("gnet"))
    yield Claim("No AddMod run succeeds", f"{_PAPER}, 4.3", *result)
    for name in NINE[:8]:
        if name != "flatRN":
            yield _pair(table, name, "AddMod", 36, "4.3")
    if power := table.get("power"):
        verdict = AGREES if power.solved.any() else INCONCLUSIVE
        yield Claim("power can be evolved successfully", f"{_PAPER}, 5.2", str(power), verdict)
    for name in ("plexus", "receptor"):
        yield _pair(table, name, "gnet", 2, "5.3")
    for name, published in MEDIANS.items():
        text = f"{name} takes a median of {published:,} generations"
        result = _median_is(table.get(name), published)
        yield Claim(text, "Philippides et al. 2005, second-hand", *result)


def _timescales(tables: Tables) -> Iterator[Claim]:
    scales = {"gantry": ("double speed", "quarter speed"), "pattern-10-4": ("5:2", "20:8")}
    for task, labels in scales.items():
        for setting in (again_setting(task, label) for label in labels):
            yield _pair(tables.get(setting, {}), "gnet", "nchem", 2, "5.1", f" on {setting}")


def _patterns(tables: Tables) -> Iterator[Claim]:
    for task in PATTERNS:
        yield _pair(tables.get(task, {}), "gnet", "AddMod", len(PATTERNS), "5.2", f" on {task}")
    for task in PATTERNS:
        yield _same(tables.get(task, {}), "gnet", "nonspatial", len(PATTERNS), "5.3", f" on {task}")


def seeks_feed(result: dict[str, Any]) -> bool:
    """It beats the best blind path found, and a mirrored view costs it over half its harvest."""
    return result["harvest"] > max(result["blind_harvest"], 2 * result["mirrored_harvest"])


def _bib(tables: Tables) -> Iterator[Claim]:
    group, source = tables.get("feed", {}).get("BIB"), "Pyka et al. 2012, 5.1"
    if not (group and group.method == "feed"):
        return
    seekers = [result for result in group.results if seeks_feed(result)]
    verdict = AGREES if len(group) >= ENOUGH else INCONCLUSIVE
    yield Claim(
        "Every run finds a network that moves towards the feed",
        source,
        f"{len(seekers)} of {len(group)} beat the blind path, and lose over half when mirrored",
        DISAGREES if len(seekers) < len(group) else verdict,
    )
    direct = sum(result["interneurons"] == 0 for result in seekers)
    yield Claim(
        "Some solutions have only sensors and motors",
        source,
        f"{direct} of those {len(seekers)} have no other neuron",
        AGREES if direct else INCONCLUSIVE,
    )


def claims(suite: str, tables: Tables) -> list[Claim]:
    """The published claims that this suite tests."""
    tests = {"gasnets": _gasnets, "timescales": _timescales, "patterns": _patterns, "bib": _bib}
    return list(tests[suite](tables)) if suite in tests else []
