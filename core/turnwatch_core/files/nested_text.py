"""The text within a JSON value, as tracing tools record a call's input and output."""

from contextlib import suppress

from turnwatch_core.errors import InputError
from turnwatch_core.events import decode_json
from turnwatch_core.files.vocabulary import WORDS

_TEXT_KEYS = (
    *("text", "content", "transcript", "messages", "message", "choices", "parts", "generic"),
    *("output", "answer", "response", "input", "question", "query", "args"),
)
_MAX_DEPTH = 8


def decode_text_cell(cell: str, role: str) -> str | None:
    """The cell's text, whether it is plain or JSON. JSON of another kind is a button's payload."""
    if cell.startswith(('"', "[", "{")):
        with suppress(InputError):
            text = extract_text(decode_json(cell), role)
            return cell if text is None else text or None
    return None if cell == "null" else cell


def extract_text(value: object, role: str | None = None, depth: int = _MAX_DEPTH) -> str | None:
    """From a list of messages, only the last one by `role`. None if `value` holds no text."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict) and depth:
        texts = [extract_text(value[key], role, depth - 1) for key in _TEXT_KEYS if key in value]
        return next(filter(None, texts), "" if texts else None)
    if isinstance(value, list) and depth:
        if role and any(map(_get_role, value)):
            value = [item for item in value if _get_role(item) == role][-1:] or [""]
        texts = [extract_text(item, role, depth - 1) for item in value]
        return None if set(texts) == {None} else "\n".join(filter(None, texts))
    return None


def _get_role(message: object) -> str | None:
    word = isinstance(message, dict) and (message.get("role") or message.get("type"))
    return "user" if word == "human" else WORDS["role"].get(str(word))
