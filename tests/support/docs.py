"""The README and the pages under docs/, read as GitHub shows them."""

import functools
import re
from collections import Counter
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.support.shared import ROOT


class Piece(NamedTuple):
    where: str
    text: str


class Page:
    def __init__(self, path):
        self.path, self.name, self.text = path, str(path.relative_to(ROOT)), path.read_text()

    @functools.cached_property
    def _tokens(self):
        return MarkdownIt().enable("table").parse(self.text)

    def _piece(self, token, text):
        return Piece(f"{self.name}:{token.map[0] + 1}", text)

    def _inline(self):
        return ((token, child) for token in self._tokens for child in token.children or ())

    def blocks(self, *languages):
        fences = (token for token in self._tokens if token.type == "fence")
        return [self._piece(t, t.content) for t in fences if t.info in languages or not languages]

    def block(self, language):
        """The first one's text."""
        return self.blocks(language)[0].text

    def files(self):
        """The blocks that begin with a comment with their file's name."""
        named = ((re.match(r"(?:#|//) ([\w-]+\.\w+)\b", text), text) for _, text in self.blocks())
        return {found[1]: text for found, text in named if found}

    def code_spans(self):
        return [self._piece(t, c.content) for t, c in self._inline() if c.type == "code_inline"]

    def links(self):
        targets = ((t, c.attrGet("href") or c.attrGet("src")) for t, c in self._inline())
        return [self._piece(token, target) for token, target in targets if target]

    def anchors(self):
        seen, anchors = Counter(), set()
        for opening, inline in zip(self._tokens, self._tokens[1:], strict=False):
            if opening.type == "heading_open":
                title = "".join(child.content for child in inline.children)
                slug = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
                anchors.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
                seen[slug] += 1
        return anchors


PAGES = [Page(path) for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))]


def page(name):
    """By its file's name, in whichever folder."""
    (found,) = (own for own in PAGES if own.path.name == name)
    return found
