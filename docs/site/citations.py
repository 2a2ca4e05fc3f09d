"""Link each citation, such as "Li (1991)" or "Cook and Ni 2005", to its row of the bibliography."""

import re
from xml.etree.ElementTree import Element

from markdown import Extension
from markdown.inlinepatterns import InlineProcessor
from markdown.treeprocessors import Treeprocessor
from markdown.util import AtomicString

from docs.site import DOCS

INITIALS = r"(?:,(?:[\s-]+[A-Z]\.)+)?"  # as a docstring has them: "Cook, R. D. and Ni, L. (2005)"


def entries():
    """The first column of the bibliography, such as "Cook and Forzani 2008a"."""
    page = (DOCS / "bibliography.md").read_text(encoding="utf-8")
    return re.findall(r"^\| (?!Cited as)([^|]+) \|", page, re.MULTILINE)


def anchor(entry):
    return "cite-" + re.sub(r"\W+", "-", entry.lower())


def spellings(entry):
    """A pattern for the ways in which a sentence cites an entry."""
    authors, year = re.fullmatch(r"(.*?)(?: (\d{4}[a-z]?))?", entry).groups()
    surnames = re.split(r", | and ", authors)
    if year is None:
        return rf"\b{authors}\b"
    names = r"(?:,|,?\s+and)\s+".join(re.escape(name) + INITIALS for name in surnames)
    if len(surnames) > 2:
        names += rf"|{surnames[0]}\s+et\s+al\."
    return rf"\b(?:{names})(?:'s)?,?\s+(?:\({year}\)|{year}\b|\({year}(?=[,;]))"


class Citations(InlineProcessor):
    ANCESTOR_EXCLUDES = ("a", "autoref", "h1", "h2", "h3", "h4")

    def __init__(self, md):
        self.entries = entries()
        super().__init__("|".join(f"({spellings(entry)})" for entry in self.entries), md)

    def handleMatch(self, match, data):
        link = Element("autoref", identifier=anchor(self.entries[match.lastindex - 1]))
        link.text = AtomicString(match[0])
        return link, *match.span()


class Anchors(Treeprocessor):
    """Give each row of the bibliography its anchor, and keep it from linking to itself."""

    def run(self, root):
        for table in root.iter("table"):
            if table.findtext("thead/tr/th") == "Cited as":
                self.md.inlinePatterns.deregister("citations", strict=False)
                for cited in table.iterfind("tbody/tr/td[1]"):
                    cited.append(Element("a", id=anchor(cited.text)))


class Cite(Extension):
    def extendMarkdown(self, md):
        md.treeprocessors.register(Anchors(md), "bibliography", 25)  # before inline patterns
        md.inlinePatterns.register(Citations(md), "citations", 5)


makeExtension = Cite
