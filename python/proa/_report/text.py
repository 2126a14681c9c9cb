"""A report as text for the terminal."""

from collections.abc import Iterator

from proa._report.content import Number, Section, Table

# One long cell should not push every row's later columns away.
_WIDEST_COLUMN = 64


def printable(text: str) -> str:
    """With escapes for what a terminal would act on, or a page would not show."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _table_lines(table: Table) -> Iterator[str]:
    if not table.rows:
        return
    cells = [table.columns] + [
        [printable(cell.text if isinstance(cell, Number) else cell) for cell in row]
        for row in table.rows
    ]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    aligns = [str.rjust if isinstance(cell, Number) else str.ljust for cell in table.rows[0]]
    yield ""
    for row in cells:
        padded = (
            align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True)
        )
        yield "  ".join(padded).rstrip()


def render(sections: list[Section]) -> str:
    blocks = []
    for section in sections:
        lines = [printable(line) for line in section.listing]
        for part in section.parts:
            lines += _table_lines(part) if isinstance(part, Table) else [printable(part)]
        body = "\n".join(f"  {line}".rstrip() for line in lines).strip("\n")
        blocks.append(f"{section.title}\n{body}")
    return "\n\n".join(blocks)
