"""The README and the docs, parsed: their links, headings, examples and commands."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    lead: str
    """The paragraph before it."""


@dataclass(frozen=True)
class Line:
    """One command as a shell would see it."""

    text: str

    @cached_property
    def _split(self):
        words = shlex.split(self.text.removesuffix("&"), comments=True)
        words = words[1:] if words[0] == "export" else words
        variables = list(takewhile(re.compile(r"[A-Z_]+=").match, words))
        return dict(each.split("=", 1) for each in variables), words[len(variables) :]

    @property
    def variables(self):
        return self._split[0]

    @property
    def words(self):
        return self._split[1]

    @property
    def is_synopsis(self):
        placeholders = {"PATH", "SCENARIO", "CLIENT", "COMMAND", "URL", "DIR", "BASE"}
        return any(word[:1] == "[" or word.rstrip(".") in placeholders for word in self.words)


class Page:
    def __init__(self, file):
        self.file = file
        self.name = file.name
        self._tokens = MarkdownIt().enable("table").parse(file.read_text("utf-8"))
        self._inline = [each for token in self._tokens for each in token.children or ()]

    def __repr__(self):
        return self.name

    def links(self):
        found = (each.attrs.get("href") or each.attrs.get("src") for each in self._inline)
        return [each for each in found if each]

    def anchors(self):
        """As GitHub makes them."""
        pairs = zip(self._tokens, self._tokens[1:], strict=False)
        titles = (text.content for token, text in pairs if token.type == "heading_open")
        return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}

    def spans(self):
        return [each.content for each in self._inline if each.type == "code_inline"]

    def blocks(self, *languages):
        lead = ""
        for token in self._tokens:
            if token.type == "inline":
                lead = token.content
            elif token.type in ("fence", "code_block") and token.info in languages:
                yield Block(token.info, token.content, lead)

    def commands(self):
        """Those of the examples, in order. A block with no language may hold output instead."""
        starts = re.compile(r"(export |[A-Z_]+=\S+ )*(lostreply|python|make|pip|export|\.venv)\b")
        for block in self.blocks("sh", "", "text"):
            for text in re.sub(r"\s*\\\n\s*", " ", block.text).splitlines():
                is_shell = block.language == "sh" and text.strip() and not text.startswith("#")
                if is_shell or starts.match(text):
                    yield Line(text)

    def mentions(self):
        """The commands within sentences and tables."""
        return [Line(each) for each in self.spans() if re.match(r"(lostreply|make|pip) \w", each)]


PAGES = [Page(file) for file in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]]
