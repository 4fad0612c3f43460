"""The ways in which one phone number or e-mail address is written as an id."""

import re
from functools import lru_cache
from urllib.parse import unquote

import phonenumbers
from phonenumbers import PhoneNumberFormat

_PHONE_PREFIXES = ("", "tel:", "sms:", "phone:", "whatsapp:")
_PREFIX = re.compile(r"\A(?:tel|sms|phone|whatsapp|mailto):", re.IGNORECASE)
_EMAIL = re.compile(r"[^@\s:]+@[^@\s:]+\.[^@\s:]+")
_INTERNATIONAL = re.compile(r"\(?(?:\+|00[ (]?(?=[1-9]))[\d\s()./\u2010-\u2015-]{7,24}")
_NATIONAL = re.compile(r"(?:\(?0|\(\d{3}\)|\d{3}[ .-]\d{3}[ .-])[\d\s()./-]{4,20}")
_DIGIT_GROUP = re.compile(r"\d+")
_MIN_NATIONAL_DIGITS = 9


@lru_cache(maxsize=16_384)  # each of a dialog's turns asks about the same id
def normalise_id(id: str) -> str:
    """Any id that is no phone number or e-mail address is returned as it is.

    >>> normalise_id("tel:+1 (202) 555-0143"), normalise_id(" Ada@Example.com")
    ('+12025550143', 'ada@example.com')
    """
    value = _PREFIX.sub("", unquote(id).strip())
    if _EMAIL.fullmatch(value):
        return value.lower()
    if number := _parse_international(value):
        return phonenumbers.format_number(number, PhoneNumberFormat.E164)
    digits = "".join(_DIGIT_GROUP.findall(value))
    return digits if _NATIONAL.fullmatch(value) and len(digits) >= _MIN_NATIONAL_DIGITS else id


def list_spellings(id: str) -> set[str]:
    """The usual spellings of `id`: dialog ids, and older customer ids, are hashed as sent."""
    normal = normalise_id(id)
    spellings = {id, normal}
    if _EMAIL.fullmatch(normal):
        user, _, domain = normal.partition("@")
        users = (user, user.capitalize(), user.title())
        spellings |= {f"{name}@{host}" for name in users for host in (domain, domain.capitalize())}
        spellings |= {normal.upper(), f"mailto:{normal}"}
    elif number := _parse_international(normal if normal[0] == "+" else _guess_prefix(normal)):
        spellings |= _list_phone_spellings(number)
    return spellings


def _parse_international(value: str) -> phonenumbers.PhoneNumber | None:
    """A customer number can begin with 00 too, so such a number must be one in use."""
    if not _INTERNATIONAL.fullmatch(value):
        return None
    try:
        number = phonenumbers.parse(re.sub(r"\A\(?00", "+", value))
    except phonenumbers.NumberParseException:
        return None
    return number if "+" in value or phonenumbers.is_valid_number(number) else None


def _guess_prefix(digits: str) -> str:
    """WhatsApp writes an international number without its plus."""
    return f"00{digits}" if digits.isdecimal() and len(digits) >= 11 else ""


def _list_phone_spellings(number: phonenumbers.PhoneNumber) -> set[str]:
    compact, international, national = (
        phonenumbers.format_number(number, style)
        for style in (
            PhoneNumberFormat.E164,
            PhoneNumberFormat.INTERNATIONAL,
            PhoneNumberFormat.NATIONAL,
        )
    )
    country, *groups = _DIGIT_GROUP.findall(international)
    spellings = {international, national, f"+{country} {national}", f"00{compact[1:]}"}
    spellings |= {f"+{country} {''.join(groups)}", compact.replace("+", "%2B"), compact[1:]}
    for separator in ("", " ", "-", "."):
        spellings.add("+" + separator.join([country, *groups]))
        spellings.add(separator.join(_DIGIT_GROUP.findall(national)))
    return spellings | {prefix + compact for prefix in _PHONE_PREFIXES}
