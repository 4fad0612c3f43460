"""Masking one text. Every recogniser runs in linear time, and the surest ones run first."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from turnwatch_core.placeholders import strip_ordinals
from turnwatch_core.redaction.accounts import (
    find_emails,
    find_ibans,
    find_identity_numbers,
    find_spoken_emails,
)
from turnwatch_core.redaction.codes import find_irregular_codes
from turnwatch_core.redaction.names import find_addressed_names, find_customer_names
from turnwatch_core.redaction.numbers import NumberFinder, is_long_enough
from turnwatch_core.redaction.numerals import find_number_groups, has_digit, has_long_number
from turnwatch_core.redaction.passwords import find_passwords, find_unprompted_word
from turnwatch_core.redaction.personal import find_addresses, find_birth_dates
from turnwatch_core.redaction.questions import Expectation
from turnwatch_core.redaction.readback import find_name_parts, find_whole_values
from turnwatch_core.redaction.scan import Scan, Span
from turnwatch_core.redaction.values import MaskedValues
from turnwatch_core.redaction.words import has_unspaced


class MaskingRules(NamedTuple):
    """A deployment's own choices."""

    kept_kinds: frozenset[str] = frozenset()
    patterns: Sequence[re.Pattern[str]] = ()


_ADDRESS_TOPICS = frozenset({"address", "own_address", "bare_address"})
DEFAULT_RULES = MaskingRules()
# For a text that answers no question: only its own words count.
NO_QUESTION = Expectation(is_answered=False, is_standalone=True)


def mask_text(text: str, rules: MaskingRules = DEFAULT_RULES) -> str:
    """`text` with placeholders for the personal data that shows without its dialog.

    >>> mask_text("Order 4417 of 2027-01-02 was paid with 4111 1111 1111 1111")
    'Order 4417 of 2027-01-02 was paid with [card]'
    """
    return strip_ordinals(mask_scan(Scan(text), NO_QUESTION, MaskedValues(), rules, True))


def mask_scan(
    scan: Scan,
    expectation: Expectation,
    values: MaskedValues,
    rules: MaskingRules,
    is_customer: bool,
) -> str:
    """The masked text. `expectation` is the state before it, and `values` gains what is masked."""
    topics = scan.topics | expectation.topics
    has_digits = has_digit(scan.folded)
    _find_accounts(scan, topics, rules)
    if values.ordinals:
        scan.add_spans(find_whole_values(scan, values))
    if is_customer and expectation.awaits("secret") and expectation.topics == {"secret"}:
        scan.add_spans(find_irregular_codes(scan))
    if has_digits or not topics.isdisjoint(("password", "secret")):
        scan.add_spans(find_passwords(scan, expectation, is_customer))
    # Numbers come before the kinds that can be kept, or a secret could be kept inside one.
    groups = list(find_number_groups(scan.folded))
    doubtful_spans: list[Span] = []
    if groups and (is_customer or any(map(is_long_enough, groups))):
        finder = NumberFinder(scan, groups, expectation, values, is_customer)
        scan.add_spans(finder.find_spans())
        doubtful_spans = finder.doubtful_spans
    if scan.spans and has_long_number(scan.folded):  # a number may have hidden an IBAN's end
        scan.add_spans(find_ibans(scan.folded))
    may_be_lone_date = has_digits and is_customer and not expectation.is_standalone
    if may_be_lone_date or "birth_date" in topics or "born" in expectation.given:
        scan.add_spans(find_birth_dates(scan, expectation, is_customer))
    if (is_customer and groups) or not _ADDRESS_TOPICS.isdisjoint(topics | expectation.given):
        scan.add_spans(find_addresses(scan, expectation, is_customer))
    if is_customer:
        scan.add_spans(find_customer_names(scan, expectation))
    elif "name" in expectation.given or values.has_kind("name"):
        scan.add_spans(find_name_parts(scan, values))
        # Chinese and Japanese names have no space at which to find the surname.
        is_held = values.has_latest_values("name") and not has_unspaced(scan.folded)
        if "name" in expectation.given or not is_held:
            scan.add_spans(find_addressed_names(scan))
    if doubtful_spans:
        scan.add_spans(doubtful_spans)
    is_unprompted = expectation.follows_customer and expectation.has_prompt
    if is_customer and (is_unprompted or expectation.has_gap):
        scan.add_spans(find_unprompted_word(scan, expectation.has_gap))
    return _replace_spans(scan, values, rules) if scan.spans else scan.text


def _find_accounts(scan: Scan, topics: frozenset[str], rules: MaskingRules) -> None:
    for pattern in rules.patterns:
        scan.add_spans(Span(*match.span(), "custom") for match in pattern.finditer(scan.text))
    if emails := find_emails(scan.folded) + find_spoken_emails(scan.folded, "email" in topics):
        scan.add_spans(emails)
    if has_long_number(scan.folded):
        scan.add_spans(find_ibans(scan.folded))
    if has_digit(scan.folded) and (numbers := find_identity_numbers(scan.folded)):
        scan.add_spans(numbers)


def _replace_spans(scan: Scan, values: MaskedValues, rules: MaskingRules) -> str:
    pieces, position = [], 0
    for start, end, kind, value in sorted(scan.spans):
        if kind not in rules.kept_kinds:
            pieces += [scan.text[position:start], values.get_placeholder(kind, value)]
            position = end
    return "".join(pieces) + scan.text[position:]
