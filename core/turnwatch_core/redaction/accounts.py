"""Values with a fixed form: e-mail addresses, IBANs and identity numbers."""

import re
from collections.abc import Iterator
from functools import cache

from stdnum import iban, numdb

from turnwatch_core.redaction.scan import Span

_AT = "(?:at|arroba|arobase|chiocciola|apenstaartje|собака)"
_DOT = "(?:dot|punkt|punto|point|ponto|punt|точка)"
# The look-behind keeps a long word from being scanned again from each of its letters.
_EMAIL = re.compile(
    r"(?<![\w.+'-])(?:[\w.+'-]++(?:%2[Bb][\w.-]++)?(?:@|%40)[\w-]++(?:\.[\w-]++)++)++"
)
_SPOKEN_USER = rf"\b\w++(?:(?: {_DOT} | underscore |\.)\w++){{0,4}} {_AT} \w++"
_SPOKEN_EMAIL = re.compile(rf"{_SPOKEN_USER}(?: {_DOT} \w++){{1,3}}")
_EXPECTED_EMAIL = re.compile(rf"{_SPOKEN_USER}(?:(?: {_DOT} |\.)\w++){{1,3}}")
_has_spoken_dot = re.compile(f" {_DOT} ").search
_IBAN = re.compile(r"(?<![A-Za-z0-9])(?=([A-Za-z]{2} ?[0-9]{2}(?:[\s-]?[A-Za-z0-9]){11,30}))")
_IDENTITY_NUMBER = re.compile(
    r"""\b(?: [a-z]{5}\d{4}[a-z]                       # India's PAN
             | [a-z]{6}\d\d[a-z]\d\d[a-z]\d{3}[a-z]    # Italy's codice fiscale
             | [xyz\d]\d{7}[a-z]                       # Spain's DNI and NIE
             | [a-z]{4}\d{6}[hm][a-z]{5}[a-z\d]\d      # Mexico's CURP
    )\b""",
    re.VERBOSE | re.ASCII,
)
_IBAN_GROUP = re.compile(r"[A-Za-z0-9]+")


def find_emails(text: str) -> list[Span]:
    if "@" not in text and "%40" not in text:
        return []
    return [Span(*match.span(), "email") for match in _EMAIL.finditer(text)]


def find_spoken_emails(folded: str, is_expected: bool) -> list[Span]:
    """A text like `look at example.com` is an address only where one `is_expected`."""
    if not (is_expected or _has_spoken_dot(folded)):
        return []
    pattern = _EXPECTED_EMAIL if is_expected else _SPOKEN_EMAIL
    return [Span(*match.span(), "email") for match in pattern.finditer(folded)]


def find_identity_numbers(folded: str) -> list[Span]:
    """Those with letters, which the rules for long numbers would miss."""
    return [Span(*match.span(), "digits") for match in _IDENTITY_NUMBER.finditer(folded)]


def find_ibans(text: str) -> Iterator[Span]:
    position = 0
    for match in _IBAN.finditer(text):
        if match.start() >= position and (length := _measure_iban(match[1])):
            position = match.start() + length
            yield Span(match.start(), position, "iban")


def _measure_iban(candidate: str) -> int:
    """How much of `candidate` is an IBAN, which words may follow; 0 if none of it is."""
    number = ""
    for group in _IBAN_GROUP.finditer(candidate):
        number += group[0]
        if len(number) == _get_iban_length(candidate[:2].upper()) and _matches_country_format(
            number
        ):
            return group.end()
    return 0


@cache
def _get_iban_length(country: str) -> int:
    """From the registry's layout, such as `8!n10!n`; 0 for a country without IBANs."""
    layout = numdb.get("iban").info(country)[0][1].get("bban")
    return 4 + sum(map(int, re.findall(r"\d+", layout))) if layout else 0


def _matches_country_format(number: str) -> bool:
    """The check digits are put right first: a mistyped IBAN is as private as a correct one."""
    corrected = number[:2] + iban.calc_check_digits(number) + number[4:]
    return iban.is_valid(corrected, check_country=False)
