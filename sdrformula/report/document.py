"""statsmodels' `Summary`, with renderers that escape what they are given."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

from sdrformula.report.markup import Grid, Page, wrap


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
    """A `Summary` that renders through its `Page`. statsmodels' attributes are made on demand."""

    def __init__(self, page: Page) -> None:
        self.page = page

    def __repr__(self) -> str:
        return self.as_text()

    @cached_property
    def tables(self) -> list[Table]:
        return [Table(grid) for grid in self.page.grids]

    @property
    def extra_txt(self) -> str | None:
        return "\n".join(map(wrap, self.page.notes)) or None

    def add_extra_txt(self, etext: Sequence[str]) -> None:
        self.page = self.page._replace(notes=[*self.page.notes, *etext])

    def as_text(self) -> str:
        return self.page.text()

    def as_html(self) -> str:
        return self.page.html()

    def as_latex(self) -> str:
        return self.page.latex()

    def as_csv(self) -> str:
        return self.page.csv()
