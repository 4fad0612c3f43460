"""The order of the unwrapping stages. Removed text is not stored, so each keeps doubtful text."""

import unicodedata

from turnwatch_core.events import MAX_TEXT_LENGTH, Turn
from turnwatch_core.unwrapping.footers import remove_footers
from turnwatch_core.unwrapping.markup import strip_markup
from turnwatch_core.unwrapping.quotes import remove_quotes
from turnwatch_core.unwrapping.signatures import remove_signatures

_MAX_PASSES = 4


def unwrap_turn(turn: Turn) -> None:
    """In place. Call it before masking, which cannot recognise a number that tags split."""
    if turn.text:  # NFC lengthens a few characters
        turn.text = unwrap_text(unicodedata.normalize("NFC", turn.text)[:MAX_TEXT_LENGTH])


def unwrap_text(text: str) -> str:
    r"""`text` without markup, quoted e-mail or signature. Idempotent, and linear in its length.

    >>> unwrap_text("<p>Where is my order?</p><p>Kind regards,<br>Jane Doe<br>Sales Manager</p>")
    'Where is my order?'
    """
    if not ("\n" in text or "<" in text or "&" in text or "**" in text or "](" in text):
        return text
    # One pass can expose more, as with escaped HTML. Only a fixed point is idempotent.
    current = text
    for _ in range(_MAX_PASSES):
        previous, current = current, _strip_email_parts(strip_markup(current))
        if current == previous:
            return current
    return text


def _strip_email_parts(text: str) -> str:
    if "\n" not in text:
        return text
    lines = text.split("\n")
    for remove_lines in (remove_quotes, remove_footers, remove_signatures):
        remaining = remove_lines(lines)
        if len(remaining) < len(lines) and any(map(str.strip, remaining)):
            lines = remaining
            text = "\n".join(lines).strip()
    return text
