"""The site, by Sphinx. Its source is the repository, so that links are those of plain Markdown.

The pages hold no directives. The navigation comes from the README's table of the manual, and the
reference from the names in ``reference/python.md`` and from the commands' own help.
"""

import inspect
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

from numpydoc.docscrape import NumpyDocString

import texgauge

project, release = "texgauge", texgauge.__version__
root_doc = "README"
include_patterns = ["*.md", "docs", "docs/**"]
exclude_patterns = [".*", "site"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
html_theme, html_title = "furo", f"texgauge {release}"
html_show_copyright = html_show_sourcelink = False
highlight_language = "python"
default_role = "py:obj"
myst_heading_anchors = 3
autodoc_typehints = "none"
autosummary_generate = False
toc_object_entries = False
python_maximum_signature_line_length = 90
numpydoc_show_class_members = numpydoc_class_members_toctree = False
numpydoc_attributes_as_param_list = True

REFERENCE = Path(__file__).resolve().parent / "reference"
#: A paragraph that is only a list of names.
NAMES = re.compile(r"(?<=\n\n)`[\w.]+`(?:,\s`[\w.]+`)+")


def names_in(text):
    return re.findall(r"`([\w.]+)`", text)


def write_python_pages(app):
    shutil.rmtree(folder := REFERENCE / "api", ignore_errors=True)
    folder.mkdir()
    listed = NAMES.findall((REFERENCE / "python.md").read_text(encoding="utf-8"))
    for name in names_in(" ".join(listed)):
        public = pkgutil.resolve_name(path := f"texgauge.{name}")
        module, _, short = path.rpartition(".")
        lines = [short, "=" * len(short), "", f".. currentmodule:: {module}", ""]
        if inspect.isclass(public):
            sections = NumpyDocString(inspect.getdoc(public))
            # A result has no signature worth showing.
            lines += [f".. autoclass:: {short}{'' if sections['Parameters'] else '()'}", ""]
            lines += [f"   .. automethod:: {m.name.partition('(')[0]}" for m in sections["Methods"]]
        else:
            lines += [f".. autofunction:: {short}"]
        (folder / f"{name}.rst").write_text("\n".join(lines) + "\n", encoding="utf-8")


def without_methods_table(app, what, name, public, options, lines):
    """The methods follow in full."""
    text = re.sub(r"\nMethods\n-+\n.*?\n\n", "\n", "\n".join(lines), flags=re.S)
    lines[:] = text.split("\n")


def without_citations_in_summary(app, what, name, public, options, lines):
    """The summary also stands in the overview, far from the references."""
    lines[:1] = [re.sub(r" \[\d\]_", "", line) for line in lines[:1]]


def toctree(pages, caption=""):
    options = ":hidden:\n" + f":caption: {caption}\n" * bool(caption)
    return "\n```{toctree}\n" + options + "\n".join(pages) + "\n```\n"


def summary(paragraph):
    names = names_in(paragraph[0])
    table = ".. currentmodule:: texgauge\n.. autosummary::\n   :nosignatures:\n\n"
    table += "".join(f"   ~{name}\n" for name in names)
    return "```{eval-rst}\n" + table + "```\n" + toctree(f"api/{name}" for name in names)


def complete_page(app, name, source):
    if name == root_doc:
        manual = source[0].partition("## Manual")[2]
        for part, links in re.findall(r"^\| ([\w ?]+) \| (\[.*)", manual, re.M):
            source[0] += toctree(re.findall(r"\]\(([^)]+)\.md\)", links), part)
    elif name == "docs/reference/python":
        source[0] = NAMES.sub(summary, source[0])
    elif name == "docs/reference/commands":
        command = ["typer", "texgauge.cli.app", "utils", "docs", "--name", "texgauge"]
        flags = subprocess.check_output([sys.executable, "-X", "utf8", "-m", *command]).decode()
        source[0] += flags[flags.index("\n## ") :]


def add_home_page(app, error):
    if error is None:
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app):
    app.connect("builder-inited", write_python_pages)
    app.connect("autodoc-process-docstring", without_methods_table, priority=400)
    app.connect("autodoc-process-docstring", without_citations_in_summary, priority=400)
    app.connect("source-read", complete_page)
    app.connect("build-finished", add_home_page)
