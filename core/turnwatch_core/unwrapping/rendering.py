"""Rendering HTML and SSML as lines of text.

libxml2's event parser takes linear time. HTML5 tree builders are quadratic in nesting depth,
and `html.parser` in the number of unclosed tags.
"""

import re
from collections.abc import Mapping

from lxml import etree

_BLOCK_TAG = re.compile(
    r"p|div|br|hr|li|[oud]l|d[dt]|h[1-6]|table|tr|pre|blockquote|section|article|header|footer"
)
_SPACED_TAGS = {"td", "th", "button", "break", "s"}  # <s> is an SSML sentence
_HIDDEN_TAGS = {"style", "script", "title", "xml", "desc"}
_HIDDEN_STYLE = re.compile(r"display:\s*none")
_QUOTE_CLASSES = {"gmail_quote", "yahoo_quoted", "protonmail_quote", "moz-cite-prefix"}
_SIGNATURE_CLASSES = {"gmail_signature", "moz-signature"}
# Chat platforms mix inline tags with literal newlines. These tags show that newlines are spaces.
_EXPLICIT_LAYOUT = re.compile(r"<(?:br|body|speak)\b", re.IGNORECASE)


def render_html(markup: str) -> str:
    """One line per block. Quotes and signatures get their plain-text markers, `>` and `--`."""
    renderer = _Renderer(keep_newlines=not _EXPLICIT_LAYOUT.search(markup))
    parser = etree.HTMLParser(target=renderer, encoding="utf-8")
    parser.feed(markup.encode(errors="replace"))
    parser.close()
    return "\n".join(renderer.lines)


class _Renderer:
    """An lxml parser target. The parser balances the calls to `start` and `end`."""

    def __init__(self, keep_newlines: bool) -> None:
        self.lines: list[str] = []
        self._fragments: list[str] = []
        self._keep_newlines = keep_newlines
        self._depth = 0
        # For each active mode, the depth of the outermost element that set it.
        self._mode_depths: dict[str, int] = {}

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._separate_text(tag)
        self._depth += 1
        classes = attributes.get("class", "").split()
        if tag in _HIDDEN_TAGS or _HIDDEN_STYLE.search(attributes.get("style", "")):
            self._mode_depths.setdefault("hidden", self._depth)
        elif tag in ("blockquote", "pre"):
            self._mode_depths.setdefault(tag, self._depth)
        elif not _QUOTE_CLASSES.isdisjoint(classes):
            self._mode_depths.setdefault("thread", self._depth)
        elif not _SIGNATURE_CLASSES.isdisjoint(classes):
            self.data("--")
            self._end_line()
        elif tag == "img":
            self.data(f" {attributes.get('alt', '')} ")

    def end(self, tag: str) -> None:
        self._separate_text(tag)
        if self._mode_depths.get("blockquote") == self._depth:
            self._mode_depths.pop("thread", None)  # inline replies follow, in the same container
        self._mode_depths = {
            mode: depth for mode, depth in self._mode_depths.items() if depth < self._depth
        }
        self._depth -= 1

    def data(self, text: str) -> None:
        if "hidden" in self._mode_depths:
            return
        keep_newlines = self._keep_newlines or "pre" in self._mode_depths
        self._fragments.append(text if keep_newlines else text.replace("\n", " "))

    def close(self) -> None:
        self._end_line()

    def _separate_text(self, tag: str) -> None:
        if _BLOCK_TAG.fullmatch(tag):
            self._end_line()
        elif tag in _SPACED_TAGS:
            self.data(" ")

    def _end_line(self) -> None:
        is_quoted = "blockquote" in self._mode_depths or "thread" in self._mode_depths
        for line in "".join(self._fragments).split("\n"):
            if words := line.split():
                self.lines.append(" ".join([">", *words] if is_quoted else words))
        self._fragments.clear()
