"""The report on a folder of results."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from animatgym import files
from animatgym.suite import pages, sections, statistics
from animatgym.suite.claims import AGREES, DISAGREES, INCONCLUSIVE, RULES, Claim, claims
from animatgym.suite.figures import box_plots
from animatgym.suite.folder import Folder
from animatgym.suite.groups import Group, Tables, tables
from animatgym.suite.pages import Block, Figure, Heading, Table
from animatgym.suite.studies import SUITES

TITLE = "animatgym benchmark report"
READING = (
    "A run succeeds when its best controller passes the verdict, on trials that selection never "
    "saw; only the method paper-grid has the paper's lenient rule, on training trials. "
    "Unseen success is the share of "
    "trials, never run in evolution, that the run's best controller passes; it and the unseen "
    "return are means over runs. A run that reaches the cap is censored: it ranks behind every "
    "success, and a figure that depends on such a run is shown as a bound, with >. Pairs are "
    "compared by two-sided Wilcoxon rank-sum tests with the Dunn-Sidak correction. In the box "
    "plots, whiskers reach 1.5 times the box's height, capped runs are drawn at the dotted cap, "
    "and a label gives successes out of runs."
)
_VERDICTS = (AGREES, DISAGREES, INCONCLUSIVE)


def write_report(directory: files.StrPath) -> list[Path]:
    directory = Path(directory)
    body: list[Block] = []
    overview = []
    sheets: dict[str, list[dict[str, Any]]] = {"report": [], "runs": [], "claims": []}
    for number, (title, folder) in enumerate(_folders(directory), 1):
        try:
            found = tables(folder)
            tested = claims(folder.name, found)
            stem = f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', folder.name)[:50]}"
            body += [Heading(2, title), *_suite(folder, found, tested, stem)]
            for group in (group for table in found.values() for group in table.values()):
                labels = {"suite": title, "setting": group.setting, "name": group.name}
                sheets["report"].append(labels | _summary_record(group))
                sheets["runs"] += [labels | _scalars(result) for result in group.results]
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(
                f"a run in {folder.path} is not whole ({error!r}): remove it"
            ) from error
        sheets["claims"] += [{"suite": title, **claim._asdict()} for claim in tested]
        if tested:
            short = any(len(row.runs) < row.planned for row in folder.rows.values())
            counts = (str(sum(c.verdict == verdict for c in tested)) for verdict in _VERDICTS)
            overview.append([f"{title} (incomplete)" if short else title, *counts])

    blocks: list[Block] = [READING]
    if overview:
        header = ["published claims", "agree", "disagree", "are inconclusive"]
        blocks += [Table(header, overview), RULES]
    blocks += body
    contents: dict[str, str | bytes] = {
        "report.html": pages.to_html(TITLE, blocks),
        "report.md": pages.to_markdown(TITLE, blocks),
        **{f"{name}.csv": pages.to_csv(records) for name, records in sheets.items() if records},
    }
    figures = {block.file: block.svg for block in blocks if isinstance(block, Figure)}
    for name, content in {**figures, **contents}.items():
        (directory / name).parent.mkdir(exist_ok=True)
        files.write_atomically(directory / name, content)
    return [directory / name for name in contents]


def _folders(directory: Path) -> list[tuple[str, Folder]]:
    """With their titles. Two folders of one suite stay apart, as their settings may differ."""
    paths = {
        file.parent
        for depth in ("", "*/", "*/*/")
        for kind in ("run", "failed")
        for file in directory.glob(f"{depth}*.{kind}.json")
    }
    if not paths:
        raise ValueError(
            f"there are no results in {directory}: give the folder that bench wrote to"
        )
    order = {name: place for place, name in enumerate(SUITES)}
    folders = sorted(map(Folder, sorted(paths)), key=lambda f: order.get(f.name, len(order)))
    return [
        (f.name if f.path == directory else f.path.relative_to(directory).as_posix(), f)
        for f in folders
    ]


def _suite(folder: Folder, found: Tables, tested: list[Claim], stem: str) -> Iterator[Block]:
    yield from sections.status(folder)
    if folder.name.startswith("sensitivity"):
        yield from sections.gas_effects(found)
    for number, (setting, table) in enumerate(found.items(), 1):
        yield Heading(3, setting)
        for group in table.values():
            if group.method == "feed":
                yield from sections.feed(group)
        evolved = [group for group in table.values() if group.evolved]
        baselines = [g for g in table.values() if not g.evolved and g.method != "feed"]
        if evolved or baselines:
            yield sections.summary(evolved + baselines)
        yield from sections.settings(list(table.values()))
        if evolved and evolved[0].has_success and max(map(len, evolved)) >= 5:
            caption = f"{setting}: the cap is {evolved[0].cap:,} {evolved[0].unit}."
            caption += " Compare the paper's Figure 4." if folder.name == "gasnets" else ""
            yield Figure(f"figures/{stem}-{number}.svg", caption, box_plots(evolved))
        if len(evolved) > 1:
            yield sections.differences(evolved)
    if folder.name == "gasnets":
        yield from sections.paper_tables(found.get("gantry", {}))
    if tested:
        yield Heading(3, "Published claims")
        yield Table(["claim", "source", "here", "verdict"], tested)


def _scalars(result: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in result.items() if not isinstance(value, list | dict)}


def _summary_record(group: Group) -> dict[str, Any]:
    """A median or a bound is `inf` if it depends on a capped run, or too few runs give none."""
    record: dict[str, Any] = {"method": group.method, "runs": len(group)}
    if group.evolved:
        value, low, high = statistics.median(group.times)
        record |= {"solved": int(group.solved.sum()), "unit": group.unit, "cap": group.cap}
        record |= {"median": value, "median_low": max(low, 0), "median_high": high}
    for field in ("unseen_success", "unseen_return", "harvest", "seconds"):
        if field in group.results[0]:
            record[f"mean_{field}"] = round(float(group.column(field).mean()), 6)
    return record
