"""Sphinx's settings for `make docs`. The pages stay plain Markdown, as GitHub shows them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]

project = html_title = "Sparring"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "docs/reference/*"]
exclude_patterns = [".*", "build", "runs", "sparring", "src"]
myst_heading_anchors = 4
default_role = "code"  # Docstrings mark code as Markdown does.
autodoc_member_order = "bysource"
python_use_unqualified_type_names = True
html_theme = "furo"
html_show_copyright = html_copy_source = False


def sidebar(readme):
    """Return the site's contents, which are those of the README's table of pages."""
    parts = []
    for title, links in re.findall(r"^\| \*\*(.+)\*\* \|(.+)", readme, re.MULTILINE):
        pages = "\n".join(re.findall(r"\]\((\S+)\.(?:md|rst)\)", links))
        parts.append(f"\n```{{toctree}}\n:hidden:\n:caption: {title}\n\n{pages}\n```\n")
    return "".join(parts)


def adapt(app, name, source):
    def unlink_folder(link):  # A site can offer a file for download, but not a folder.
        return link[1] if ((ROOT / name).parent / link[2]).is_dir() else link[0]

    source[0] = re.sub(r"\[([^]]+)\]\(([^)#]+)\)", unlink_folder, source[0])
    if name == root_doc:
        source[0] += sidebar(source[0])


def setup(app):
    app.connect("source-read", adapt)
