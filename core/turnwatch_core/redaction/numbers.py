"""Which numbers are private, and which must stay readable.

The number's own shape decides first, then the words around it, then the question it answers.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from turnwatch_core.redaction.lexicon import PHRASES, build_phrase_pattern
from turnwatch_core.redaction.numerals import Numeral, has_digit, is_card, is_phone
from turnwatch_core.redaction.questions import NUMERIC_KINDS, Expectation
from turnwatch_core.redaction.scan import BLANK, Cue, Scan, Span
from turnwatch_core.redaction.values import MaskedValues

_MIN_SECRET_DIGITS = 3
_MIN_SPELLED_DIGITS = 4
_MIN_PHONE_DIGITS = 7
_MIN_LONG_DIGITS = 9  # from here on a number is masked unless something marks it as harmless
_MIN_CARD_DIGITS = 12
_CUE_DISTANCE = 60  # characters
_HINT_DISTANCE = 24
_MAX_BARE_WORDS = 2
_MAX_BARE_LENGTH = 400
_HARMLESS = "harmless"
_NAMING_TOPICS = ("label", "reference")
_KINDS_BY_TOPIC = {"card": "card", "secret": "digits", "password": "digits", "hint": "digits"}

_UNIT = re.compile(rf" ?(?:[%$£€₹₽]|{build_phrase_pattern('unit')})")
_CURRENCY = re.compile(r"[$£€¥₹₽] ?\Z")
_ADJACENT = re.compile(r"[\s:#.\"-]*+(?:(?:number|num|nr|no|id|n°)[\s:#.-]*+)?(?:[a-z]{1,4}-?)?")
_REFERENCE_PREFIX = re.compile(r"(?:#|(?<![A-Za-z])[A-Z]{1,4}[-_]?)\Z")
_DATE_OR_DECIMAL = re.compile(
    r"\d{1,4}[/.:,]\d{1,2}(?:[/.:]\d\d)?|\d\d?/\d{4}|\d{1,3}\.\d{3}|\d\.\d{4,6}"
)
_CARD_START = re.compile(r"[3-6]\d{3}\D{1,32}\d{4}(?:\D{1,32}\d{1,4})?")
_NUMBER_THEN_WORD = re.compile(r"\d{4,} [a-z]")  # in "4821 three times", the unit is the word's
_RECENT_YEAR = re.compile(r"20[0-3]\d")
_PLAIN_DIGITS = re.compile(r"(?<![#_])(?:\d+|\d{1,4}(?:[ -]\d{1,4})+)")
_YEAR_OR_ROUND = re.compile(r"(?:\d\d? )?20[0-3]\d|\d\d?00+|\d\d[05]|\d\d?-\d\d?")
_SOCIAL_SECURITY = re.compile(r"\d{3}-\d\d-\d{4}")
_LETTERS_BEFORE = re.compile(r"[a-z]{1,8}\Z")
_ALPHANUMERIC = re.compile(r"[a-z0-9]{0,24}")


class NumberFinder:
    """`expectation` is the state before the turn."""

    def __init__(
        self,
        scan: Scan,
        groups: list[list[Numeral]],
        expectation: Expectation,
        values: MaskedValues,
        is_customer: bool,
    ) -> None:
        self._scan = scan
        self._expectation = expectation
        self._values = values
        self._is_customer = is_customer
        topics = expectation.topics if is_customer else frozenset()
        self._asked_kind = next((kind for t, kind in _KINDS_BY_TOPIC.items() if t in topics), None)
        self._is_phone_asked = "phone" in topics
        self._groups = groups
        self._previous_end = 0  # of the last number that is long enough to use up a cue
        self._previous_kind: str | None = None
        # Unexplained numbers in sentences. They go last, as they may be part of an address.
        self.doubtful_spans: list[Span] = []

    def find_spans(self) -> Iterator[Span]:
        for group in self._groups:
            if is_long_enough(group):
                yield from self._find_in_group(group)
            elif self._is_short_secret(group):
                yield self._build_span(group, self._asked_kind or "digits")

    def _find_in_group(self, group: list[Numeral]) -> Iterator[Span]:
        start, end = group[0].start, group[-1].end
        label = self._read_label(start, end)
        if kind := self._classify_group(group, label):
            yield self._build_span(group, kind)
        else:
            for numeral in group:
                if kind := self._classify_long_number(numeral, label):
                    yield Span(numeral.start, numeral.end, kind, numeral.value)
        self._previous_end, self._previous_kind = end, kind or label

    def _classify_group(self, group: list[Numeral], label: str | None) -> str | None:
        value, size = _get_value(group), sum(numeral.size for numeral in group)
        text = self._scan.folded[group[0].start : group[-1].end]
        is_readable = group[0].is_readable or bool(_DATE_OR_DECIMAL.fullmatch(text))
        spelled_count = sum(numeral.size for numeral in group if not numeral.is_written)
        if is_card(value):
            return "card"
        if label == "phone" and size >= _MIN_PHONE_DIGITS and not is_readable:
            return label
        if label in ("card", "digits") and not (is_readable and self._is_expiry_or_amount(text)):
            return "digits" if size > _MIN_CARD_DIGITS else label
        if label == _HARMLESS:
            return "digits" if spelled_count and size >= _MIN_CARD_DIGITS else None
        if self._asked_kind and not (is_readable and self._is_expiry_or_amount(text)):
            return self._asked_kind
        if is_readable:
            return None
        if self._is_phone_asked and size >= _MIN_PHONE_DIGITS:
            return "phone"
        if self._is_customer and self._expectation.allows_numbers and size < _MIN_CARD_DIGITS:
            return None
        if _CARD_START.fullmatch(text):
            return "card"
        if self._is_read_back(value, size) or self._is_dictated(group, spelled_count, size):
            return "digits"
        is_short = size < _MIN_PHONE_DIGITS or (size < _MIN_LONG_DIGITS and text[0] != "+")
        return "digits" if is_short and self._is_unexplained(group) else None

    def _classify_long_number(self, numeral: Numeral, label: str | None) -> str | None:
        if numeral.is_readable or numeral.size < _MIN_PHONE_DIGITS or not numeral.is_written:
            return None
        text = self._scan.folded[numeral.start : numeral.end]
        if text[0] == "+":
            return "phone"
        if numeral.size < _MIN_LONG_DIGITS or self._is_reference(numeral, label):
            return None
        has_trunk_prefix = numeral.value[0] == "0" and numeral.size <= 13
        is_dialable = has_trunk_prefix or is_phone(text, "US")
        return "phone" if is_dialable and not _SOCIAL_SECURITY.fullmatch(text) else "digits"

    def _read_label(self, start: int, end: int) -> str | None:
        """The kind that the words around a number give it, `_HARMLESS`, or None."""
        scan = self._scan
        floor = max(self._previous_end, start - _CUE_DISTANCE)
        floor = max(floor, scan.folded.rfind(BLANK, floor, start) + 1)
        cues = [cue for cue in scan.get_cues(floor, start) if cue.end <= start]
        linked = cues[-1] if cues and scan.is_linked(cues[-1].end, start) else None
        if (
            self._is_customer
            and self._expectation.awaits("secret")
            and not self._content_word_count
        ):
            return _get_kind(linked) if linked else None  # "$4821" from a speech recogniser
        if _CURRENCY.search(scan.folded, max(0, start - 2), start):
            return _HARMLESS
        if linked and "hint" not in linked.topics and (kind := _get_kind(linked)):
            return kind
        if _UNIT.match(scan.folded, end) and not _NUMBER_THEN_WORD.match(scan.folded, start, end):
            return _HARMLESS
        if cues and _is_harmless_label(scan, cues[-1], start):
            return _HARMLESS
        if kind := self._read_distant_kind(cues, linked, start, end):
            return kind
        if linked and "label" in linked.topics and not self._asked_kind:
            return _HARMLESS
        distance = start - self._previous_end
        if self._previous_kind == "card" and distance <= _HINT_DISTANCE and end - start <= 9:
            return "digits"  # the security code after a card number
        is_listed = self._previous_kind and distance <= _HINT_DISTANCE
        if (
            is_listed
            and self._previous_kind != "card"
            and scan.is_linked(self._previous_end, start)
        ):
            return self._previous_kind
        return None

    def _read_distant_kind(
        self, cues: list[Cue], linked: Cue | None, start: int, end: int
    ) -> str | None:
        """As in "the PIN for my order is 4821" and "4821 is my PIN"."""
        is_year = _RECENT_YEAR.fullmatch(self._scan.folded, start, end)
        for cue in reversed(cues):
            is_near = "hint" not in cue.topics or (
                start - cue.end <= _HINT_DISTANCE and not is_year
            )
            is_clear = cue is linked or (self._is_customer and is_near)
            if is_clear and (kind := _get_kind(cue)) and kind != "phone":
                return kind
        following = self._scan.folded[end : end + _CUE_DISTANCE]
        if self._expectation.allows_numbers and (has_digit(following) or BLANK in following):
            return None  # in "120, CVV 737" the cue belongs to the next number
        for cue in self._scan.get_cues(end, end + _HINT_DISTANCE)[:1]:
            if self._is_customer and self._scan.is_linked(end, cue.start):
                return _get_kind(cue)
        return None

    def _is_expiry_or_amount(self, text: str) -> bool:
        """A speech recogniser may write a secret as a time or a price, but then writes no more."""
        if self._is_customer and self._expectation.awaits("secret"):
            return (
                "/" in text or "-" in text or bool(self._scan.topics.intersection(_NAMING_TOPICS))
            )
        return "/" in text or "-" in text or self._content_word_count > _MAX_BARE_WORDS

    def _is_read_back(self, value: str, size: int) -> bool:
        """After a masked number the bot's numbers go too, unless they are known to be others."""
        known_values = self._values.get_values(*NUMERIC_KINDS)
        for known in known_values:
            shorter, longer = sorted((value, known), key=len)
            if value == known or (len(shorter) > _MIN_SECRET_DIGITS and shorter in longer):
                return True
        if self._is_customer or not self._expectation.given & NUMERIC_KINDS:
            return False
        is_comparable = value.isdecimal() and all(
            known.isdecimal() and _MIN_SECRET_DIGITS <= len(known) != size for known in known_values
        )
        is_different = is_comparable and self._values.has_latest_values(*NUMERIC_KINDS)
        return size < _MIN_LONG_DIGITS and not is_different

    def _is_dictated(self, group: list[Numeral], spelled_count: int, size: int) -> bool:
        """Four single digits may be a PIN. Years and times come in pairs, and stay until nine."""
        if not spelled_count:
            return len(group) > 1 and size >= _MIN_CARD_DIGITS and group[0].size == 4
        singles = sum(not n.is_written and n.value.isdecimal() for n in group)
        return singles >= _MIN_SPELLED_DIGITS or size + spelled_count - singles >= _MIN_LONG_DIGITS

    def _is_unexplained(self, group: list[Numeral]) -> bool:
        """A customer's number that no question and no word shows to be harmless."""
        expectation = self._expectation
        is_personal = expectation.topics & {"address", "birth_date"}
        if not self._is_customer or is_personal or expectation.is_standalone:
            return False
        is_in_word = self._widen_to_word(group) != (group[0].start, group[-1].end)
        if expectation.is_keypad or is_in_word:
            return expectation.is_keypad
        if self._content_word_count <= _MAX_BARE_WORDS:
            return "label" not in self._scan.topics
        is_requested = expectation.is_numeric and not expectation.is_answered
        if is_requested or (
            _could_be_secret(self._scan, group) and not self._is_named_nearby(group)
        ):
            self.doubtful_spans.append(self._build_span(group, "digits"))
        return False

    def _is_named_nearby(self, group: list[Numeral]) -> bool:
        cues = self._scan.get_cues(group[0].start - _CUE_DISTANCE, group[-1].end + _HINT_DISTANCE)
        return any(not cue.topics.isdisjoint(_NAMING_TOPICS) for cue in cues)

    def _is_short_secret(self, group: list[Numeral]) -> bool:
        """One or two digits: a part of a secret that is keyed in over several turns."""
        expectation, value = self._expectation, _get_value(group)
        if not (self._is_customer and (self._asked_kind or expectation.follows_customer)):
            return False
        if self._is_ordinary_word(group):
            return False
        start, end = self._widen_to_word(group)
        if self._asked_kind and end - start > 4 and group[0].is_written:
            return True
        if self._asked_kind:
            is_expected = expectation.is_answered or value not in expectation.menu_keys
        else:  # 0 asks for an operator
            is_decimal = _DATE_OR_DECIMAL.fullmatch(self._scan.folded, start, end)
            is_expected = value.isdecimal() and value != "0" and not is_decimal
        return is_expected and not self._content_word_count

    def _is_ordinary_word(self, group: list[Numeral]) -> bool:
        """As in "yes do that" and "oh no": a homograph among words, with no other number."""
        folded, start, end = self._scan.folded, group[0].start, group[-1].end
        is_homograph = len(self._groups) == 1 and folded[start:end] in PHRASES["homograph"]
        return is_homograph and any(map(str.isalpha, folded[:start] + folded[end:]))

    def _is_reference(self, numeral: Numeral, label: str | None) -> bool:
        """One unbroken number, named as an order or the like, with no card number inside it."""
        groups = re.split(r"[-/.]", self._scan.folded[numeral.start : numeral.end])
        if len(groups) > 3 or any(not group.isdecimal() or is_card(group) for group in groups):
            return False
        is_asked = self._is_customer and self._expectation.allows_numbers
        prefix = _REFERENCE_PREFIX.search(self._scan.text, max(0, numeral.start - 6), numeral.start)
        return is_asked or label == _HARMLESS or bool(prefix)

    def _build_span(self, group: list[Numeral], kind: str) -> Span:
        start, end = group[0].start, group[-1].end
        if is_card(_get_value(group)) or (start, end) == (word := self._widen_to_word(group)):
            return Span(start, end, kind, _get_value(group))
        return Span(*word, kind)

    def _widen_to_word(self, group: list[Numeral]) -> tuple[int, int]:
        """Codes and identity numbers can have letters too."""
        folded, start, end = self._scan.folded, group[0].start, group[-1].end
        before = _LETTERS_BEFORE.search(folded, max(0, start - 8), start)
        if before and not self._scan.get_cues(before.start(), start):
            start = before.start()
        after = _ALPHANUMERIC.match(folded, end)
        return start, after.end() if after else end

    @cached_property
    def _content_word_count(self) -> int:
        if len(self._scan.folded) > _MAX_BARE_LENGTH:
            return _MAX_BARE_LENGTH
        numerals = (numeral for group in self._groups for numeral in group)
        return self._scan.count_content_words([(n.start, n.end) for n in numerals])


def is_long_enough(group: list[Numeral]) -> bool:
    """Whether it could be a whole secret."""
    return sum(numeral.size for numeral in group) >= _MIN_SECRET_DIGITS


def _could_be_secret(scan: Scan, group: list[Numeral]) -> bool:
    """Inside a sentence, a date, a range, a round number and a spelled amount are no secret."""
    if all(not numeral.is_written and numeral.value.isdecimal() for numeral in group):
        return True
    start, end = group[0].start, group[-1].end
    is_plain = _PLAIN_DIGITS.fullmatch(scan.folded, start, end)
    return bool(is_plain) and not _YEAR_OR_ROUND.fullmatch(scan.folded, start, end)


def _get_value(group: list[Numeral]) -> str:
    return "".join(numeral.value for numeral in group)


def _get_kind(cue: Cue) -> str | None:
    if "phone" in cue.topics:
        return "phone"
    return next((kind for topic, kind in _KINDS_BY_TOPIC.items() if topic in cue.topics), None)


def _is_harmless_label(scan: Scan, cue: Cue, start: int) -> bool:
    is_named = not cue.topics.isdisjoint(_NAMING_TOPICS)
    is_adjacent = is_named and _ADJACENT.fullmatch(scan.folded, cue.end, start)
    return bool(is_adjacent) or ("reference" in cue.topics and scan.is_linked(cue.end, start))
