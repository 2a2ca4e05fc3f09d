"""A table of strings as text, HTML, LaTeX or CSV. Whatever a cell holds stays text."""

import csv
import html
import io
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

WIDTH = 80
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


def printable(text: str) -> str:
    """Spell out line breaks and control characters."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def wrap(text: str, first: str = "", later: str = "") -> str:
    """Fold prose to the page."""
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_on_hyphens=False,
    )


def as_html(text: str) -> str:
    # Notebooks would typeset whatever lies between two dollar signs of one element.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def as_latex(text: str) -> str:
    return printable(text).translate(_LATEX)


def as_csv(rows: Sequence[Sequence[str]]) -> str:
    """A spreadsheet runs a cell that starts like a formula, so such text gets an apostrophe."""

    def inert(cell: str) -> str:
        number = cell.lstrip("-").replace("e-", "").replace("e+", "").replace(".", "").isdigit()
        return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) and not number else cell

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
            *folded, last = textwrap.wrap(row[0], max(stub, 1)) or [""]
            values = "".join(row[j].rjust(widths[j]) for j in panel)
            lines += [*folded, (last.ljust(stub) + values).rstrip()]
        lines.append("")
    return lines[:-1]
