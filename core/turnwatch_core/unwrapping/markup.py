"""Detecting HTML, SSML, character references and Markdown, and reducing them to text."""

import html
import re
from html.entities import html5

from turnwatch_core.unwrapping.rendering import render_html

# A placeholder such as "<order number>" or "<link>" has no end tag and no attribute value.
_MARKUP = re.compile(
    r"</(?:a|b|i|u|s|p|em|strong|span|font|div|li|[ou]l|h[1-6]|t[dhr]|table|pre|code|blockquote"
    r"|html|body|style|speak|prosody|emphasis|say-as|voice|phoneme|sub|sup|lang|audio)\s*>"
    r"|<[bh]r\s*/?>|<break\s*/>|<(?:br|break|img|p|div|span|audio)\s+[\w-]+=|\A<(?:p|speak)>",
    re.IGNORECASE,
)
_END_TAG = re.compile(r"</([a-z][\w:-]*)\s*>", re.IGNORECASE)
_TAG_START = re.compile(
    r"<(?:(?P<syntax>/[a-z]|![-\[d]|\?xml|[a-z][\w:-]*+(?:\s*/>|\s+[\w:-]+=))"
    r"|(?P<name>[a-z][\w:-]*+)(?=[\s>]))?",
    re.IGNORECASE,
)
_TAGS_WITH_OPTIONAL_END = {"html", "body", "speak", "div", "p", "br", "hr", "ul", "ol", "li", "td"}
_CHARACTER_REFERENCE = re.compile(r"&(#\d{1,7};|#[xX][\da-fA-F]{1,6};|\w{2,8};)", re.ASCII)
_MARKDOWN_LINK = re.compile(
    r"\[(?!(?:card|iban|email|phone|digits)\])([^\[\]\n]++)\]"  # not a masking placeholder
    r"\((?:https?://|mailto:|tel:)[^\s()]*+\)"
)
_MARKDOWN_BOLD = re.compile(r"(?<![\w*])\*\*(?=\w)([^*\n]++)(?<!\s)\*\*(?![\w*])")


def strip_markup(text: str) -> str:
    if "<" in text and _is_html(text):
        return render_html(_escape_literal_brackets(text)) or _get_fallback_text(text)
    if "&" in text:
        text = _CHARACTER_REFERENCE.sub(_decode_reference, text)
    if "](" in text:
        text = _MARKDOWN_LINK.sub(r"\1", text)
    if "**" in text:
        text = _MARKDOWN_BOLD.sub(r"\1", text)
    return text


def _is_html(text: str) -> bool:
    """Tags that follow a backtick are a code sample, and so part of the message."""
    return "`" not in text[: text.index("<")] and _MARKUP.search(text) is not None


def _escape_literal_brackets(markup: str) -> str:
    """An HTML parser would discard `<jane@example.com>` as an unknown tag."""
    tag_names = _TAGS_WITH_OPTIONAL_END.union(map(str.lower, _END_TAG.findall(markup)))

    def escape_bracket(match: re.Match[str]) -> str:
        is_tag = match["syntax"] or (match["name"] or "").lower() in tag_names
        return match[0] if is_tag else "&lt;" + match[0][1:]

    return _TAG_START.sub(escape_bracket, markup)


def _get_fallback_text(markup: str) -> str:
    """For markup that renders nothing: empty if it is only tags, and otherwise unchanged."""
    return "" if re.fullmatch(r"(?:<[^<>]*+>|\s|&nbsp;)*+", markup) else markup


def _decode_reference(match: re.Match[str]) -> str:
    """`html.unescape` alone would also decode the prefix of an unknown name, as in `&notes;`."""
    name = match[1]
    return (html.unescape(match[0]) if name[0] == "#" else html5.get(name)) or match[0]
