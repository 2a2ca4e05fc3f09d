"""Run the vignettes and write their pages and figures: ``python vignettes/render.py [NAME ...]``.

The name ``readme`` stands for the README's example, first_fit.py, and ``introduction`` and
``plots`` for the figures in those pages of the manual. A script's cell that draws has ``alt="…"``.
"""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import jupytext
import matplotlib.pyplot as plt
from nbconvert import MarkdownExporter
from nbconvert.preprocessors import ExecutePreprocessor
from traitlets.config import Config

HERE = Path(__file__).resolve().parent
DPI = 120
ILLUSTRATED = ("introduction", "plots")
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n!\[[^]]*\]\((\S+)\))?", re.MULTILINE | re.DOTALL)
TEMPLATE = """
{%- extends "markdown/index.md.j2" -%}
{% block stream %}
```text
{{ output.text.rstrip() }}
```
{% endblock stream %}
{% block data_png %}
![{{ cell.metadata.alt }}]({{ output.metadata.filenames["image/png"] }})
{% endblock data_png %}
"""


def render(script):
    notebook = jupytext.read(script)
    sharp = [f"--InlineBackend.rc={{'figure.dpi': {DPI}}}"]
    local = Config({"KernelManager": {"transport": "ipc"}} if os.name == "posix" else {})
    runner = ExecutePreprocessor(config=local, extra_arguments=sharp, coalesce_streams=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):  # for the kernel's sockets
        runner.preprocess(notebook)
    page, resources = MarkdownExporter(raw_template=TEMPLATE).from_notebook_node(notebook)

    for old in HERE.glob(f"figures/{script.stem}_*.png"):
        old.unlink()
    drawn = [cell for cell in notebook.cells if "alt" in cell.metadata]
    figures = zip(drawn, resources["outputs"].items(), strict=True)
    for number, (_, (name, image)) in enumerate(figures, 1):
        path = f"figures/{script.stem}_{number}.png"
        (HERE / path).write_bytes(image)
        page = page.replace(f"({name})", f"({path})")
    while "\n\n\n" in page:
        page = page.replace("\n\n\n", "\n\n")
    source = f"Made from [{script.name}]({script.name}) by `python vignettes/render.py`."
    script.with_suffix(".md").write_text(f"{page.strip()}\n\n---\n\n{source}\n", encoding="utf-8")


def draw(page):
    """Run a page's blocks, and save the figure of each block that an image follows."""
    plt.switch_backend("agg")
    names = {}
    for code, image in BLOCK.findall(page.read_text(encoding="utf-8")):
        with redirect_stdout(None):
            exec(code, names)
        if image:
            plt.savefig(page.parent / image, dpi=DPI, bbox_inches="tight")
        plt.close("all")


def refresh_readme():
    script, readme = HERE / "first_fit.py", HERE.parent / "README.md"
    blocks = {
        "python": script.read_text(encoding="utf-8").split('"""')[-1].lstrip(),
        "text": subprocess.check_output([sys.executable, script], encoding="utf-8"),
    }
    page = readme.read_text(encoding="utf-8")
    for language, block in blocks.items():
        before, fence, rest = page.partition(f"```{language}\n")
        page = before + fence + block + rest[rest.index("```") :]
    readme.write_text(page, encoding="utf-8")
    draw(readme)


if __name__ == "__main__":
    os.environ.pop("MPLBACKEND", None)  # the kernel must capture the figures itself
    pages = [p.stem for p in sorted(HERE.glob("*.py")) if p.read_bytes().startswith(b"# %%")]
    for name in [Path(name).stem for name in sys.argv[1:]] or [*pages, "readme", *ILLUSTRATED]:
        if name == "readme":
            refresh_readme()
        elif name in ILLUSTRATED:
            draw(HERE.parent / "docs" / f"{name}.md")
        else:
            render(HERE / f"{name}.py")
        print("Wrote", name)
