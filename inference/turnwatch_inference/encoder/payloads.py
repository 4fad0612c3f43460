"""Spells out a button's payload, such as `TALK_TO_AGENT` or `{"action": "handover"}`."""

import re

_MAX_PAYLOAD_LENGTH = 300
_IDENTIFIER = re.compile(r"(/?[A-Za-z][\w.:=&/-]*)(\{.*\})?", re.ASCII)  # Rasa appends entities
_JSON_OBJECT = re.compile(r'\{\s*".*\}', re.DOTALL)
_JSON_STRING_VALUE = re.compile(r':\s*"([^"]*)"')
_WORD_BOUNDARY = re.compile(r"[_.:=&/-]+|(?<=[a-z])(?=[A-Z])")


def spell_out_payload(text: str) -> str:
    """The payload's words. Any other text is returned as it is."""
    payload = text.strip()
    if len(payload) > _MAX_PAYLOAD_LENGTH:
        return text
    if identifier := _IDENTIFIER.fullmatch(payload):
        payload = identifier[1]
    elif _JSON_OBJECT.fullmatch(payload):
        payload = " ".join(_JSON_STRING_VALUE.findall(payload))
    else:
        return text
    return _WORD_BOUNDARY.sub(" ", payload).strip()
