"""Lets MkDocs build pages that are written for GitHub. mkdocs.yml names this file.

A link to a file outside docs/ leads, on the site, to a page that shows that file.
"""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
LINK = re.compile(r"(?<=\]\()\.\./[^)#\s]+")


def outside(page, link):
    """The file's path in the checkout. A broken link is left for MkDocs to report."""
    target = (DOCS / page).parent.joinpath(link).resolve()
    if target.is_file() and not target.is_relative_to(DOCS):
        return target.relative_to(ROOT).as_posix()
    return None


def on_files(files, config):
    linked = {
        outside(page.src_uri, link)
        for page in files.documentation_pages()
        for link in LINK.findall(page.content_string)
    }
    for path in sorted(linked - {None}):
        text = (ROOT / path).read_text("utf-8")
        content = f"# `{path}`\n\n``````{Path(path).suffix[1:]}\n{text}\n``````\n"
        shown = File.generated(
            config, f"source/{path}.md", content=content, inclusion=InclusionLevel.NOT_IN_NAV
        )
        files.append(shown)


def on_nav(nav, **_):
    """The explanations go last. MkDocs would sort them first, by their folder's name."""
    nav.items.sort(key=lambda item: item.title == "Explanation")


def on_page_markdown(markdown, page, **_):
    here = page.file.src_uri
    if here.startswith("source/"):
        return markdown

    def to_the_copy(link):
        path = outside(here, link[0])
        return os.path.relpath(f"source/{path}.md", Path(here).parent) if path else link[0]

    return re.sub(r"(?m)^\|.*", _unescape_bars, LINK.sub(to_the_copy, markdown))


def _unescape_bars(row):
    """GitHub needs a backslash before a bar in a table's code. Python-Markdown would show it."""
    return re.sub(r"`[^`]*`", lambda code: code[0].replace(r"\|", "|"), row[0])
