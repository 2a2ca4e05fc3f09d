"""What the site adds to the pages. `.ci/run` builds the whole of it."""

import re

import pytest

pytest.importorskip("zensical", reason="the site needs the docs extra")

from markdown import markdown
from math_core import LatexError

from docs.site.names import target


def html(text):
    extensions = ["docs.site.maths", "docs.site.citations", "pymdownx.superfences", "tables"]
    return markdown(text, extensions=extensions)


@pytest.mark.parametrize("text", ["a $x_i$.", "a $`x_i`$.", "| a |\n|---|\n| $`x_i`$ |"])
def test_inline_mathematics_is_typeset(text):
    assert "<math><msub><mi>x</mi><mi>i</mi></msub></math>" in html(text)


@pytest.mark.parametrize(
    "text",
    ["$$x_i$$", "$$\nx_i\n$$", "a\n```math\nx_i\n```", "1. a\n\n    ```math\n    x_i\n    ```"],
)
def test_displayed_mathematics_is_typeset(text):
    assert '<math display="block"><msub><mi>x</mi><mi>i</mi></msub></math>' in html(text)


@pytest.mark.parametrize("text", ["`fit$x`, `fit$y`", "`$x`, `$`", "```r\nf$x$\n```", "$5 or $6"])
def test_other_dollars_are_left_alone(text):
    assert "<math" not in html(text)


def test_bad_latex_stops_the_build():
    with pytest.raises(LatexError):
        html(r"$\sigam$")


@pytest.mark.parametrize(
    ("text", "entries"),
    [
        ("(Li 1991; Cook and\nLi 2002)", ["li-1991", "cook-and-li-2002"]),
        ("Li's (1992) test", ["li-1992"]),
        ("Cook, R. D. and Ni, L. (2005). Sufficient", ["cook-and-ni-2005"]),
        ("Xia et al. (2002), not Xia (2007)", ["xia-tong-li-and-zhu-2002", "xia-2007"]),
        ("`Li 1991`, [Li 1991](a.md), Li 1990", []),
    ],
)
def test_a_citation_links_to_its_entry(text, entries):
    assert re.findall(r'identifier="cite-(.*?)"', html(text)) == entries


@pytest.mark.parametrize(
    ("code", "scope", "path"),
    [
        ("save", None, "sdrformula.SAVE"),
        ("save(path)", None, "sdrformula.SDRResults.save"),
        ("res.basis(2)", "SDR", "sdrformula.SDRResults.basis"),
        ("update()", "SDR", "sdrformula.SDR.update"),
        ("numdir", "sdr", "sdrformula.sdr"),
        ("np.save()", None, None),
    ],
)
def test_a_name_links_to_its_reference(code, scope, path):
    assert target(code, scope) == path
