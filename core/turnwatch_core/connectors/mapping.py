"""What the connectors share."""

import hashlib
import re

from turnwatch_core.events import MAX_TEXT_LENGTH, Turn, parse_event
from turnwatch_core.redaction import get_stable_text
from turnwatch_core.unwrapping import unwrap_text

MAX_SIGNATURE_AGE_SECONDS = 300

# What stands for a withheld number: a word, or the word as it is spelt on a keypad.
_WITHHELD = re.compile(
    r"(?:client:|sips?:|tel:)?\+?(?:anonymous|blocked|restricted|unavailable|unknown|private"
    r"|266696687|2562533|7378742833|86282452253|8656696)(?:[@;].*)?|.*@anonymous\.invalid.*",
    re.IGNORECASE,
)


def get_caller_id(address: str | None) -> str | None:
    """None for a withheld number: those callers are not all one customer."""
    return address if address and not _WITHHELD.fullmatch(address[:256]) else None


def build_turn(dialog_id: str, role: str, text: str | None, **fields: object) -> Turn:
    """A validated turn. Overlong text is cut, since a platform cannot send it again shorter."""
    text = text[:MAX_TEXT_LENGTH] if text else None
    event = parse_event({"dialog_id": dialog_id, "role": role, "text": text} | fields)
    assert isinstance(event, Turn)
    return event


def compute_turn_id(context: str, text: str | None) -> str:
    """An id for a turn that has none. Of its common words: a hash of a PIN would give it away."""
    content = f"{context}\n{get_stable_text(unwrap_text((text or '')[:MAX_TEXT_LENGTH]))}"
    return "t" + hashlib.sha256(content.encode(errors="replace")).hexdigest()[:24]
