"""The docs' own commands, files and links, as they stand in the Markdown."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(f"examples/{path.name}" for path in ROOT.glob("examples/*.yaml"))


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text())


def _inline(page, *kinds):
    return [part for token in _tokens(page) for part in token.children or [] if part.type in kinds]


def blocks(page, language=None):
    return [
        Block(page, token.map[0] + 1, token.info, token.content)
        for token in _tokens(page)
        if token.type == "fence" and language in (None, token.info)
    ]


def block(page, having):
    """The text of the page's one block that has these words."""
    found = {one.text for one in blocks(page) if having in one.text}
    assert len(found) == 1, f"{page} has {len(found)} blocks with {having!r}."
    return found.pop()


def code_spans(page):
    return [span.content for span in _inline(page, "code_inline")]


def links(page):
    return [
        link.attrs.get("href") or link.attrs["src"] for link in _inline(page, "link_open", "image")
    ]


def anchors(page):
    """Of the headings, as GitHub makes them."""
    tokens, found = _tokens(page), []
    for number, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(part.content for part in tokens[number + 1].children)
            found.append(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-"))
    return {
        f"{name}-{repeats}" if (repeats := found[:number].count(name)) else name
        for number, name in enumerate(found)
    }
