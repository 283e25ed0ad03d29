"""Sphinx's settings. The whole repository is the source, so that links work here and on the site.

sphinx-build -c docs . site
"""

import re
import shutil

from sphinx.ext.napoleon import GoogleDocstring

import upswing

project = "Upswing"
release = upswing.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
exclude_patterns = [".*", "site"]
myst_heading_anchors = 4

default_role = "py:obj"  # In a docstring, a name in single backticks is a link.
autodoc_default_options = {"members": True, "member-order": "bysource", "show-inheritance": True}
autodoc_typehints = "signature"
autodoc_preserve_defaults = True
python_use_unqualified_type_names = True
maximum_signature_line_length = 88
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_show_copyright = False
html_copy_source = False

CONTENTS = {
    "Studies": ["guide", "features", "deciding", "storage", "report", "optuna", "recipes"],
    "Campaigns": ["lab", "app", "command", "init", "appending", "run"],
    "How it works": ["method", "engine", "architecture", "format", "bibliography"],
    "Measurements": ["benchmarks", "speed", "paper"],
    "API reference": [
        f"api/{page}"
        for page in ("study", "samplers", "results", "connections", "engine", "history")
    ],
    "Releases": ["../CHANGELOG"],
}


def add_contents(app, name, source):
    """The README would show this markup as text anywhere else."""
    for caption, pages in CONTENTS.items() if name == root_doc else ():
        entries = "".join(f"docs/{page}\n" for page in pages)
        source[0] += f"\n```{{toctree}}\n:caption: {caption}\n:hidden:\n\n{entries}```\n"


def read_sections(app, what, name, obj, options, lines):
    """Napoleon's own hook would take an attribute's words before a colon for its type."""
    if what in ("class", "function", "method"):
        lines[:] = GoogleDocstring(lines).lines()


def shorten_arrays(app, what, name, obj, options, *signature):
    array = r"~?numpy\.ndarray\[[^]]*\], ~?numpy\.dtype\[[^]]*\]\]"
    return tuple(part and re.sub(array, "ndarray", part) for part in signature)


def add_index(app, error):
    if error is None and app.builder.name == "html":
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("autodoc-process-docstring", read_sections)
    app.connect("autodoc-process-signature", shorten_arrays)
    app.connect("build-finished", add_index)
