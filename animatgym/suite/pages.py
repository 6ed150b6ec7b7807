"""A document as HTML, Markdown and CSV. All text is escaped here, and nowhere else."""

from __future__ import annotations

import base64
import csv
import html
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Heading(NamedTuple):
    level: int
    text: str


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Figure(NamedTuple):
    file: str  # relative to the page
    caption: str
    svg: bytes
    alt: str


#: A string is a paragraph.
Block = Heading | Table | Figure | str

_STYLE = """
& { font: 15px/1.5 system-ui, sans-serif; color: #1b1b1b; background: #fff;
       max-width: 70rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
& h2 { margin-top: 3rem; border-bottom: 2px solid #1b1b1b }
& h3 { margin: 2rem 0 .5rem }
& p, & figcaption { max-width: 54rem }
& nav a { margin-right: 1rem; white-space: nowrap }
& .scroll { overflow-x: auto; margin: .8rem 0 }
& table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
& th, & td { text-align: left; vertical-align: top; padding: .25rem .7rem;
         border-bottom: 1px solid #ddd }
& th { border-bottom-color: #1b1b1b; vertical-align: bottom }
& td:not(.long) { white-space: nowrap }
& td.agrees, & td.Y { background: #d5ebf8 }
& td.disagrees { background: #fbdcc5 }
& td.inconclusive { background: #eee }
& tr { background: none }
& figure { margin: 1rem 0 }
& figcaption { color: #555; font-size: 13px }
& img { max-width: 100% }
"""


def to_html(title: str, blocks: Sequence[Block]) -> str:
    """One page that loads nothing else."""
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{html.escape(title)}</title>",
            to_inline_html(title, blocks),
            "</html>\n",
        ]
    )


def to_inline_html(title: str, blocks: Sequence[Block]) -> str:
    """A part of someone else's page, such as a notebook, whose style it leaves alone."""
    text = html.escape

    def cell(value: str) -> str:
        mark = re.fullmatch(r"(agrees|disagrees|inconclusive)|(Y) \(.*", value)
        kind = mark[1] or mark[2] if mark else "long" if len(value) > 30 else ""
        start = f'<td class="{kind}">' if kind else "<td>"
        return f"{start}{text(value)}</td>"

    body: list[str] = []
    links: list[str] = []
    for block in blocks:
        match block:
            case Heading(2, heading):
                links.append(f'<a href="#part{len(links)}">{text(heading)}</a>')
                body.append(f'<h2 id="part{len(links) - 1}">{text(heading)}</h2>')
            case Heading(level, heading):
                body.append(f"<h{level}>{text(heading)}</h{level}>")
            case Table(header, rows):
                head = "".join(f"<th>{text(name)}</th>" for name in header)
                lines = "\n".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
                body.append(f'<div class="scroll"><table><tr>{head}</tr>\n{lines}</table></div>')
            case Figure(_, caption, svg, alt):
                source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
                body.append(
                    f'<figure><img alt="{text(alt)}" src="{source}">'
                    f"<figcaption>{text(caption)}</figcaption></figure>"
                )
            case str():
                body.append(f"<p>{text(block)}</p>")
    return "\n".join(
        [
            f"<style>{_STYLE.replace('&', '.animatgym')}</style>",
            # In a notebook, MathJax would take a name with dollar signs for a formula.
            '<div class="animatgym tex2jax_ignore mathjax_ignore">',
            f"<h1>{text(title)}</h1>\n<nav>{' '.join(links)}</nav>",
            *body,
            "</div>",
        ]
    )


def to_markdown(title: str, blocks: Sequence[Block]) -> str:
    def text(value: str) -> str:
        markup = r"[\\`*_\[\]<>|&#~$@]|:(?=//)|(?<=www)\.|^[-+=](?!\d)|(?<=^\d)[.)](?= )"
        return re.sub(markup, r"\\\g<0>", " ".join(value.split()))

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(text, cells))} |"

    parts = []
    for block in (Heading(1, title), *blocks):
        match block:
            case Heading(level, heading):
                parts.append(f"{'#' * level} {text(heading)}")
            case Table(header, rows):
                parts.append(
                    "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])
                )
            case Figure(file, caption, _, alt):
                parts.append(f"![{text(alt)}]({file})\n\n{text(caption)}")
            case str():
                parts.append(text(block))
    return "\n\n".join(parts) + "\n"


def to_csv(records: Sequence[dict[str, Any]]) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def cell(value: object) -> Any:
        formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if formula else value

    columns = list(dict.fromkeys(name for record in records for name in record))
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([columns, *([cell(r.get(name, "")) for name in columns] for r in records)])
    return buffer.getvalue()
