"""What stands in for a masked value: `[name]`, and `[name 2]` for a dialog's second name."""

import re

KINDS = (
    "card",
    "iban",
    "email",
    "phone",
    "digits",
    "password",
    "name",
    "address",
    "born",
    "custom",
)
PLACEHOLDER = re.compile(rf"\[({'|'.join(KINDS)})(?: ([0-9]{{1,9}}))?\]")


def strip_ordinals(text: str) -> str:
    """
    >>> strip_ordinals("not [digits], but [digits 2]")
    'not [digits], but [digits]'
    """
    return PLACEHOLDER.sub(r"[\1]", text) if "[" in text else text
