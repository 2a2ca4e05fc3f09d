"""statsmodels' `Summary`, with renderers that escape what they are given."""

from collections.abc import Sequence
from typing import Any

from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

from sdrformula.report.markup import WIDTH, Grid, as_csv, as_html, as_latex, wrap


class Table(SimpleTable):  # type: ignore[misc]
    """A `SimpleTable` that renders through its `Grid`."""

    def __init__(self, grid: Grid) -> None:
        super().__init__(
            [list(row) for row in grid.rows], list(grid.header) or None, title=grid.title
        )
        self.grid = grid

    def as_text(self, **_: Any) -> str:
        return self.grid.text()

    def as_html(self, **_: Any) -> str:
        return self.grid.html()

    def as_latex_tabular(self, *_: Any, **__: Any) -> str:
        return self.grid.latex()

    def as_csv(self, **_: Any) -> str:
        return self.grid.csv()


class Document(Summary):  # type: ignore[misc]
    """A title, tables and closing notes."""

    def __init__(self, title: str, grids: Sequence[Grid], notes: Sequence[str]) -> None:
        super().__init__()
        self.title, self.notes = title, list(notes)
        self.tables = [Table(grid) for grid in grids]
        self.extra_txt = "\n".join(map(wrap, notes)) or None

    def __repr__(self) -> str:
        return self.as_text()

    def add_extra_txt(self, etext: Sequence[str]) -> None:
        self.notes += etext
        self.extra_txt = "\n".join(map(wrap, self.notes))

    def as_text(self) -> str:
        body = "\n\n".join(table.as_text() for table in self.tables)
        rule = "=" * WIDTH
        return "\n".join([wrap(self.title), rule, body, rule, *map(wrap, self.notes)])

    def as_html(self) -> str:
        notes = [f"<p>{as_html(note)}</p>" for note in self.notes]
        tables = [table.as_html() for table in self.tables]
        return "\n".join([f"<p><strong>{as_html(self.title)}</strong></p>", *tables, *notes])

    def as_latex(self) -> str:
        title = rf"\begin{{center}}\large {as_latex(self.title)}\end{{center}}"
        tables = [table.as_latex_tabular() for table in self.tables]
        return "\n\n".join([title, *tables, *map(as_latex, self.notes)])

    def as_csv(self) -> str:
        tables = [table.as_csv() for table in self.tables]
        return "\n".join([as_csv([[self.title]]), *tables, as_csv([[n] for n in self.notes])])
