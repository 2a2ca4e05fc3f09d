"""Run the vignettes and write their pages and figures: ``python vignettes/render.py [NAME ...]``.

With no name it also refreshes the output of the README's example. In a script, a cell that
draws has ``alt="…"`` for its figure. One that also has ``copy="name.png"`` gives docs/figures a
copy, for the README and the manual.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import jupytext
from nbconvert import MarkdownExporter
from nbconvert.preprocessors import ExecutePreprocessor
from traitlets.config import Config

HERE = Path(__file__).resolve().parent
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
    sharp = ["--InlineBackend.rc={'figure.dpi': 120}"]
    local = Config({"KernelManager": {"transport": "ipc"}} if os.name == "posix" else {})
    runner = ExecutePreprocessor(config=local, extra_arguments=sharp, coalesce_streams=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):  # for the kernel's sockets
        runner.preprocess(notebook)
    page, resources = MarkdownExporter(raw_template=TEMPLATE).from_notebook_node(notebook)

    for old in HERE.glob(f"figures/{script.stem}_*.png"):
        old.unlink()
    drawn = [cell for cell in notebook.cells if "alt" in cell.metadata]
    figures = zip(drawn, resources["outputs"].items(), strict=True)
    for number, (cell, (name, image)) in enumerate(figures, 1):
        path = f"figures/{script.stem}_{number}.png"
        (HERE / path).write_bytes(image)
        page = page.replace(f"({name})", f"({path})")
        if "copy" in cell.metadata:
            (HERE.parent / "docs" / "figures" / cell.metadata["copy"]).write_bytes(image)
    while "\n\n\n" in page:
        page = page.replace("\n\n\n", "\n\n")
    source = f"Made from [{script.name}]({script.name}) by `python vignettes/render.py`."
    script.with_suffix(".md").write_text(f"{page.strip()}\n\n---\n\n{source}\n", encoding="utf-8")


def refresh_readme():
    output = subprocess.check_output([sys.executable, HERE / "first_fit.py"], encoding="utf-8")
    readme = HERE.parent / "README.md"
    before, fence, rest = readme.read_text(encoding="utf-8").partition("```text\n")
    readme.write_text(before + fence + output + rest[rest.index("```") :], encoding="utf-8")


if __name__ == "__main__":
    os.environ.pop("MPLBACKEND", None)  # the kernel must capture the figures itself
    scripts = [HERE / f"{Path(name).stem}.py" for name in sys.argv[1:]]
    pages = [path for path in sorted(HERE.glob("*.py")) if path.read_bytes().startswith(b"# %%")]
    for script in scripts or pages:
        render(script)
        print("Wrote", script.with_suffix(".md").name)
    if not scripts:
        refresh_readme()
