"""Link each name in the index, or in a docstring, to its place in the reference."""

import inspect
import pkgutil
import re
from functools import cache
from xml.etree.ElementTree import Element

from markdown import Extension
from markdown.treeprocessors import Treeprocessor
from zensical.extensions.context import ContextPreprocessor

from docs.site import DOCS
from sdrformula import METHODS

NAME = re.compile(r"(?:(?P<owner>[\w.]+)\.)?(?P<name>\w+)(?P<call>\(.*\))?", re.DOTALL)
OWNERS = {"res": "SDRResults", "model": "SDR", "res.model": "SDR"}


@cache
def reference():
    """The path of each class and function that the reference shows, by its name."""
    pages = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("reference/*.md"))
    return {path.split(".")[-1]: path for path in re.findall(r"^::: (\S+)", pages, re.MULTILINE)}


def within(owner, name):
    """Where a class or function of the reference describes this member or argument, if it does."""
    if (path := reference().get(owner)) is None:
        return None
    thing = pkgutil.resolve_name(path)
    if inspect.isclass(thing) and hasattr(inspect.getattr_static(thing, name, None), "__get__"):
        return f"{path}.{name}"
    listed = re.search(rf"^(\w+, )*{name}(, \w+)*( :.*)?$", inspect.getdoc(thing), re.MULTILINE)
    return path if listed else None


def target(code, scope):
    """The path that a code span names. A bare name is looked for in `scope`, then everywhere."""
    if not (match := NAME.fullmatch(code)):
        return None
    owner, name, call = match.groups()
    if owner and not owner.startswith("sdrformula"):
        return within(OWNERS.get(owner, owner), name)
    if name in METHODS and not call:  # `save` is the estimator, and `save()` writes a file
        return reference()[METHODS[name].__name__]
    places = within(scope, name), reference().get(name), within("SDRResults", name)
    return next(filter(None, places), within("SDR", name) if call else None)


def link(element, scope, here=None):
    """Link the code spans under an element, but none to `here`."""
    if element.tag == "table":  # its header may say whose members the rows are
        named = [code.text for code in element.iterfind("thead//code")]
        scope = next((name for name in named if name in reference()), scope)
    for position, child in enumerate(element):
        if child.tag == "code":
            if (path := target(child.text or "", scope)) not in (None, here):
                element[position] = Element("autoref", identifier=path, optional="")
                element[position].append(child)
                element[position].tail, child.tail = child.tail, None
        elif child.tag not in ("a", "autoref", "pre"):
            link(child, scope, here)


class Links(Treeprocessor):
    def run(self, root):
        if docstring := self.md.inlinePatterns["mkdocs-autorefs"].hook:
            names = docstring.get_context().origin.split(".")
            scope = next((name for name in names[-2:] if name in reference()), "SDRResults")
            link(root, scope, here=target(names[-1] + "()", scope))
        elif ContextPreprocessor.from_markdown(self.md).page.path == "docs/api.md":
            link(root, None)


class Names(Extension):
    def extendMarkdown(self, md):
        md.treeprocessors.register(Links(md), "names", 15)  # after inline patterns


makeExtension = Names
