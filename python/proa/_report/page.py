"""A report as one page of HTML that needs no other file."""

import base64
import hashlib
import html
from pathlib import Path
from typing import Any

from proa._report.content import Number, Section, Table, duration, op_names
from proa._report.text import printable

# In pixels.
_ROW, _LANE, _MOST_LANES = 22, 7, 12


def _text(text: str) -> str:
    return html.escape(printable(text))


def _cell(cell: str | Number) -> str:
    if isinstance(cell, Number):
        return f'<td data-value="{cell.value:.6g}">{_text(cell.text)}</td>'
    return f"<td>{_text(cell)}</td>"


def _table(table: Table) -> str:
    if not table.rows:
        return ""
    head = "".join(
        f"<th{' class=number' * isinstance(cell, Number)}><button>{_text(name)}</button></th>"
        for name, cell in zip(table.columns, table.rows[0], strict=True)
    )
    body = "\n".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in table.rows)
    return (
        f"<div class=wide><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"
    )


def _edges(steps: list[Any]) -> str:
    """A dot for each step, and a line from each to those that read its result."""
    readers: dict[int, list[int]] = {}
    for index, step in enumerate(steps):
        for source in step.sources:
            readers.setdefault(source, []).append(index)
    lines: list[tuple[int, int, int]] = []
    busy_until = [0] * _MOST_LANES
    for source, targets in sorted(readers.items()):
        free = (lane for lane, end in enumerate(busy_until) if end <= source)
        lane = next(free, _MOST_LANES - 1)
        if targets[-1] > source + 1:
            busy_until[lane] = max(busy_until[lane], targets[-1])
        lines += [(source, target, lane + 1 if target > source + 1 else 0) for target in targets]
    x = _LANE * (max((lane for *_, lane in lines), default=0) + 1)
    path = "".join(
        f"M{x} {_ROW * (source + 0.5):g}q{-_LANE * lane} 0 {-_LANE * lane} {_ROW / 2:g}"
        f"V{_ROW * target}q0 {_ROW / 2:g} {_LANE * lane} {_ROW / 2:g}"
        for source, target, lane in lines
    )
    dots = "".join(f'<circle cx="{x}" cy="{_ROW * (i + 0.5):g}" r="3"/>' for i in range(len(steps)))
    return f'<svg width="{x + _LANE}" height="{_ROW * len(steps)}"><path d="{path}"/>{dots}</svg>'


def _flow(steps: list[Any]) -> str:
    longest = max(step.seconds for step in steps)
    rows = []
    for index, step in enumerate(steps):
        bar = f"<span class=ops>{_text(step.shapes)}</span>"
        if longest:
            reached = min(step.limit / step.seconds, 1) if step.seconds else 0
            bar = (
                f"<span class=time>{duration(step.seconds)}</span><span class=track>"
                f'<span class=bar style="width:{step.seconds / longest:.1%}">'
                f'<span style="width:{reached:.1%}"></span></span></span>'
            )
        hint = "&#10;".join(map(_text, [step.shapes, step.sizes, *step.ops]))
        rows.append(
            f'<li title="{hint}"><span class=index>{index}</span>'
            f"<span class=kind>{_text(step.kind)}</span>"
            f"<span class=ops>{_text(' '.join(op_names(step.ops)))}</span>{bar}</li>"
        )
    legend = "A line joins each step to those that read its result."
    if longest:
        legend += " A bar is its time, and the solid part is its limit."
    return (
        f"<details open><summary>Flow</summary><p>{legend}</p>"
        f'<div class=flow style="--row:{_ROW}px">{_edges(steps)}'
        f"<ol>{''.join(rows)}</ol></div></details>"
    )


def _section(section: Section) -> str:
    parts = [_table(p) if isinstance(p, Table) else f"<p>{_text(p)}</p>" for p in section.parts]
    if section.steps:
        parts[-1] = f"<details open><summary>Table</summary>{parts[-1]}</details>"
        parts.insert(-1, _flow(section.steps))
    if section.listing:
        parts.append("<pre class=wide>" + "\n".join(map(_text, section.listing)) + "</pre>")
    return f"<section><h2>{_text(section.title)}</h2>\n" + "\n".join(parts) + "</section>"


def render(title: str, sections: list[Section]) -> str:
    style, script = (Path(__file__).with_suffix(kind).read_text() for kind in (".css", ".js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    # A terminal shows the end of a report, and a page its start.
    summaries = [section for section in reversed(sections) if section.is_summary]
    details = [section for section in sections if not section.is_summary]
    body = "\n".join(map(_section, summaries + details))
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{_text(title)}</title>
<style>{style}</style>
<h1>{_text(title)}</h1>
{body}
<script>{script}</script>
</html>
"""
