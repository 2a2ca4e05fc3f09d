"""Tables and prose as text, HTML, LaTeX or CSV. Whatever they hold stays text."""

import csv
import html
import io
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

WIDTH = 80
_NUMBER = re.compile(r"-?\d+(\.\d*)?(e[-+]?\d+)?")
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # these would be read as part of a preceding \\
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
    }
)


class Grid(NamedTuple):
    """Rows that start with a label. Without a `header` they are labelled lines of prose."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        rows = [[printable(cell) for cell in row] for row in self.rows]
        if self.header:
            lines = _columns([printable(cell) for cell in self.header], rows)
        else:
            indent = max(len(label) for label, _ in rows) + 2
            lines = [wrap(value, label.ljust(indent), " " * indent) for label, value in rows]
        return "\n".join([wrap(self.title), "-" * WIDTH, *lines] if self.title else lines)

    def html(self) -> str:
        def cells(tag: str, values: Sequence[str], align: str) -> str:
            start = f'<{tag} style="text-align: {align}">'
            return "".join(f"{start}{as_html(value)}</{tag}>" for value in values)

        lines = ['<table class="simpletable">']
        if self.title:
            lines.append(f"<caption>{as_html(self.title)}</caption>")
        if self.header:
            lines.append(f"<tr>{cells('th', self.header, 'right')}</tr>")
        align = "right" if self.header else "left"
        for row in self.rows:
            lines.append(f"<tr>{cells('th', row[:1], 'left')}{cells('td', row[1:], align)}</tr>")
        return "\n".join([*lines, "</table>"])

    def latex(self) -> str:
        def line(values: Sequence[str]) -> str:
            return " & ".join(map(as_latex, values)) + r" \\"

        layout = "l" + ("r" * (len(self.header) - 1) if self.header else r"p{0.75\linewidth}")
        lines = [rf"\textbf{{{as_latex(self.title)}}}\par\smallskip"] if self.title else []
        lines += [rf"\begin{{tabular}}{{{layout}}}", r"\hline"]
        lines += [line(self.header), r"\hline"] if self.header else []
        lines += [*map(line, self.rows), r"\hline", r"\end{tabular}"]
        return "\n".join([r"\begin{center}", *lines, r"\end{center}"])

    def csv(self) -> str:
        return as_csv([row for row in ([self.title], self.header, *self.rows) if any(row)])


class Page(NamedTuple):
    """Lines of heading, tables, and closing notes."""

    heading: Sequence[str]
    grids: Sequence[Grid]
    notes: Sequence[str]

    def text(self) -> str:
        rule = "=" * WIDTH
        body = ["\n\n".join(grid.text() for grid in self.grids), rule] if self.grids else []
        notes = (wrap(note, later="  ") for note in self.notes)
        return "\n".join([*map(wrap, self.heading), rule, *body, *notes])

    def html(self) -> str:
        heading = f"<p><strong>{'<br>'.join(map(as_html, self.heading))}</strong></p>"
        notes = (f"<p>{as_html(note)}</p>" for note in self.notes)
        return "\n".join([heading, *(grid.html() for grid in self.grids), *notes])

    def latex(self) -> str:
        heading = (rf"\begin{{center}}\large {as_latex(h)}\end{{center}}" for h in self.heading)
        notes = map(as_latex, self.notes)
        return "\n\n".join([*heading, *(grid.latex() for grid in self.grids), *notes])

    def csv(self) -> str:
        heading, notes = (as_csv([[line] for line in part]) for part in (self.heading, self.notes))
        return "\n".join([heading, *(grid.csv() for grid in self.grids), notes])


def printable(text: str) -> str:
    """Spell out line breaks and control characters."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def wrap(text: str, first: str = "", later: str = "") -> str:
    """Fold prose to the page."""
    text = printable(text)
    if len(first) + len(text) <= WIDTH:
        return first + text
    return textwrap.fill(
        text, WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )


def as_html(text: str) -> str:
    # Notebooks would typeset whatever lies between two dollar signs of one element.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def as_latex(text: str) -> str:
    return printable(text).translate(_LATEX)


def as_csv(rows: Sequence[Sequence[str]]) -> str:
    """A spreadsheet runs a cell that starts like a formula, so such text gets an apostrophe."""

    def inert(cell: str) -> str:
        runs = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
        return f"'{cell}" if runs else cell

    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(
        [inert(printable(c)) for c in row] for row in rows
    )
    return out.getvalue()


def _columns(header: list[str], rows: list[list[str]]) -> list[str]:
    """Align the columns, in as many panels as the page needs. Long labels are folded."""
    widths = [max(map(len, column)) + 2 for column in zip(header, *rows, strict=True)]
    stub = min(widths[0] - 2, max(WIDTH - sum(widths[1:]), 30))
    panels: list[list[int]] = [[]]
    for j in range(1, len(header)):
        if panels[-1] and stub + sum(widths[k] for k in panels[-1]) + widths[j] > WIDTH:
            panels.append([])
        panels[-1].append(j)
    lines = []
    for panel in panels:
        for row in [header, *rows]:
            *folded, last = [row[0]] if len(row[0]) <= stub else textwrap.wrap(row[0], stub) or [""]
            values = "".join(row[j].rjust(widths[j]) for j in panel)
            lines += [*folded, (last.ljust(stub) + values).rstrip()]
        lines.append("")
    return lines[:-1]
