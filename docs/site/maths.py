"""Typeset the mathematics that GitHub typesets, as MathML, which needs no script or network.

LaTeX that cannot be read stops the build.
"""

import re
from textwrap import dedent

from markdown import Extension
from markdown.inlinepatterns import InlineProcessor
from markdown.preprocessors import Preprocessor
from math_core import LatexToMathML

DISPLAYED = re.compile(r"^( *)(?:```math\n(.*?)\n *```|\$\$(.*?)\$\$)$", re.MULTILINE | re.DOTALL)
QUOTED = r"(?<![\w`])\$`([^`]+)`\$"
BARE = r"(?<![\w\\$])\$(?!\s)([^$\x02]+)(?<!\s)\$(?![\w$])"


def mathml(latex, *, displayed):
    converter = LatexToMathML(allow_unreliable_rendering=True)  # \widetilde, which may not stretch
    return converter.convert_with_local_state(dedent(latex), displaystyle=displayed)


class Displayed(Preprocessor):
    def run(self, lines):
        return DISPLAYED.sub(self.typeset, "\n".join(lines)).split("\n")

    def typeset(self, match):
        formula = mathml(match[2] or match[3], displayed=True)
        stashed = self.md.htmlStash.store(f'<div class="formula">{formula}</div>')
        return f"\n{match[1]}{stashed}\n"


class Inline(InlineProcessor):
    def handleMatch(self, match, data):
        return self.md.htmlStash.store(mathml(match[1], displayed=False)), *match.span()


class Maths(Extension):
    def extendMarkdown(self, md):
        md.preprocessors.register(Displayed(md), "displayed maths", 27)  # before fenced code
        md.inlinePatterns.register(Inline(QUOTED, md), "quoted maths", 195)  # before code spans
        md.inlinePatterns.register(Inline(BARE, md), "bare maths", 185)  # after them


makeExtension = Maths
