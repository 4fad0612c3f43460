"""What a dialog is waiting for. It follows from masked turns alone, so any process can know it."""

import re
from itertools import islice
from typing import NamedTuple

from turnwatch_core.redaction.lexicon import PHRASES, build_phrase_pattern
from turnwatch_core.redaction.memo import TextMemo
from turnwatch_core.redaction.numerals import has_digit
from turnwatch_core.redaction.scan import BLANK, Scan

NUMERIC_TOPICS = frozenset({"secret", "card", "phone"})
SECRET_TOPICS = NUMERIC_TOPICS | {"password"}
_PRIVATE_TOPICS = SECRET_TOPICS | {"email", "birth_date", "address", "name"}
NUMERIC_KINDS = frozenset({"digits", "card", "phone"})
_NOTHING: frozenset[str] = frozenset()
_UNNAMED_NUMBER = "unnamed_number"
_UNRELATED_HINT = "unrelated_hint"  # in a sentence that names no harmless number
_MAX_INHERITED_PROMPTS = 2
_MAX_BARE_PROMPT_WORDS = 2
_MAX_PROMPT_LENGTH = 2000

_SENTENCE = re.compile(r"(?:[^.!?\n]|\.(?=[a-z0-9]))++[.!?]?")
_REQUEST = re.compile(rf"\?|:\s*\Z|{build_phrase_pattern('request')}")
_WARNING = re.compile(build_phrase_pattern("warning"))
_REPEAT = re.compile(build_phrase_pattern("repeat"))
_ANY_NUMBER = re.compile(build_phrase_pattern("any_number"))
_CLAUSE_END = re.compile(r"[,;:](?=.{8})")
_MENU_WORD = build_phrase_pattern("menu")
_KEY = re.compile(r"(?<![\w$])(?<!\d[.,:/])\d(?![a-z\d]|[.,:/]\d)|(?<=[^\0-\u2fff])\d(?!\d)", re.A)
_MENU = re.compile(
    rf"{_MENU_WORD}(?: [^\W\d]{{1,6}}){{0,2}} ?\d(?![a-z\d-]| (?:digit|cifr|chiffr|cijfer|циф))"
    rf"|(?<!\d)\d ?{_MENU_WORD}|(?<!\d)1[.):] .{{1,80}}?\s2[.):] ",
    re.DOTALL,
)


class Expectation(NamedTuple):
    """The state after a turn. The default stands for a dialog of which nothing is known."""

    topics: frozenset[str] = _NOTHING  # the private values that were asked for or mentioned
    is_asked: bool = False  # they were asked for
    is_harmless: bool = False  # an order number, a quantity or the like was asked for
    is_numeric: bool = False  # the prompt speaks of some number
    menu_keys: str = ""
    is_keypad: bool = False
    is_answered: bool = True  # so the question that the next turn answers may be on its way
    follows_customer: bool = False
    has_prompt: bool = False  # the bot's side of the dialog is sent too
    given: frozenset[str] = _NOTHING  # the kinds masked in the customer's latest turns
    inherited_count: int = 0  # prompts since `topics` were last named or given
    has_gap: bool = False  # a turn is known to be missing, which may be any question
    is_standalone: bool = False  # the text is no part of a dialog

    @property
    def allows_numbers(self) -> bool:
        return self.is_harmless and not (self.is_answered or self.topics & NUMERIC_TOPICS)

    def awaits(self, topic: str) -> bool:
        """Whether `topic` was asked for, and the customer has not spoken since."""
        return topic in self.topics and self.is_asked and not self.is_answered

    def merge(self, other: "Expectation") -> "Expectation":
        """For a turn that may follow either state: it masks whatever one of them would."""
        return self._replace(
            topics=self.topics | other.topics,
            is_harmless=self.is_harmless and other.is_harmless,
            menu_keys="".join(key for key in self.menu_keys if key in other.menu_keys),
            is_keypad=self.is_keypad or other.is_keypad,
            is_answered=self.is_answered or other.is_answered,
            given=self.given | other.given,
        )

    def apply_prompt(self, scan: Scan, is_keypad: bool) -> "Expectation":
        """The state after a turn of the bot or of an agent."""
        question = read_question(scan)
        if is_keypad or self.given:
            question = question._replace(is_keypad=is_keypad, given=self.given)
        is_pending = self.is_asked and not self.is_answered
        if question.topics or question.is_harmless or question.menu_keys:
            if is_pending:  # two questions in a row, which may have overtaken each other
                return question._replace(topics=question.topics | self.topics, is_asked=True)
            return question
        if not (self.topics or self.is_harmless):
            return question
        if not self.is_answered or _REPEAT.search(scan.folded):
            return self._replace(is_answered=False, is_keypad=is_keypad or self.is_keypad)
        if self.inherited_count >= _MAX_INHERITED_PROMPTS:
            return question
        # "Got it, go on" continues a number, and "take your time" leaves a question open.
        is_open = not (self.given or _REQUEST.search(scan.folded))
        return question._replace(
            topics=self.topics if is_open else self.topics & SECRET_TOPICS,
            inherited_count=self.inherited_count + 1,
        )

    def apply_answer(self, scan: Scan, given: frozenset[str]) -> "Expectation":
        """The state after a customer's turn, in which the kinds `given` were masked."""
        state = self._replace(
            is_answered=True,
            follows_customer=True,
            given=given | self.given if self.follows_customer else given,
            inherited_count=0 if given & NUMERIC_KINDS else self.inherited_count,
        )
        if "card" in given or (given & NUMERIC_KINDS and "card" in scan.topics):
            state = state._replace(topics=state.topics | {"card"}, inherited_count=1)
        if scan.cues and scan.is_linked(scan.cues[-1].end, len(scan.folded)):  # "my PIN is"
            topics = scan.cues[-1].topics
            state = state._replace(topics=state.topics | (topics & NUMERIC_TOPICS))
        return state


_QUESTIONS: TextMemo[Expectation] = TextMemo()


def read_question(scan: Scan) -> Expectation:
    """What one prompt asks for. `scan` must have no spans."""
    return _QUESTIONS.get_or_compute(scan.folded, _parse_question, scan)


def _parse_question(scan: Scan) -> Expectation:
    """The asking sentences decide, if they name anything clearly."""
    start = max(0, len(scan.folded) - _MAX_PROMPT_LENGTH)
    has_menu = (
        has_digit(scan.folded, start)
        and _KEY.search(scan.folded, start)
        and _MENU.search(scan.folded, start)
    )
    keys = "".join(sorted(set(_KEY.findall(scan.folded, start)))) if has_menu else ""
    is_numeric = bool(_ANY_NUMBER.search(scan.folded, start))
    question = Expectation(
        menu_keys=keys, is_numeric=is_numeric, is_answered=False, has_prompt=True
    )
    if not scan.cues:
        return question
    asked = _find_asked_topics(scan, start)
    if private := asked & _PRIVATE_TOPICS:
        if "hint" in asked and not private & {"card", "address", "name", "birth_date"}:
            private |= {"secret"}  # "the code from your phone"
        return question._replace(topics=private, is_asked=True, is_harmless="reference" in asked)
    if "reference" in asked and asked.isdisjoint((_UNNAMED_NUMBER, _UNRELATED_HINT)):
        return question._replace(is_harmless=True)
    mentioned = scan.topics & SECRET_TOPICS
    if "hint" in asked or ("hint" in scan.topics and "reference" not in scan.topics):
        mentioned |= {"secret"}
    if not asked & {"label"} and "?" not in scan.folded:
        mentioned |= scan.topics & {"birth_date"}
    is_named = "label" in asked or "reference" in scan.topics
    is_harmless = is_named and not mentioned and _UNNAMED_NUMBER not in asked
    return question._replace(topics=mentioned, is_asked="hint" in asked, is_harmless=is_harmless)


def _find_asked_topics(scan: Scan, start: int) -> frozenset[str]:
    is_bare = len(scan.folded) < 60 and scan.count_content_words() <= _MAX_BARE_PROMPT_WORDS + 1
    topics: set[str] = set()
    for sentence in _SENTENCE.finditer(scan.folded, start):
        cues = scan.get_cues(*sentence.span())
        is_warning = cues and "?" not in sentence[0] and _WARNING.search(sentence[0])
        if cues and not is_warning and (is_bare or _REQUEST.search(sentence[0])):
            if sentence[0].endswith("?") and any("who" in cue.topics for cue in cues):
                topics.add("name")
            topics.update(topic for cue in cues for topic in cue.topics)
            is_stated = has_digit(sentence[0]) or BLANK in sentence[0]
            if not is_stated and any("bare_address" in cue.topics for cue in cues):
                topics.add("address")
            if _has_unnamed_number(scan, *sentence.span()):
                topics.add(_UNNAMED_NUMBER)
            if all("hint" in cue.topics for cue in cues):
                topics.add(_UNRELATED_HINT)
    if "bare_name" in topics and (is_bare or topics & _PRIVATE_TOPICS or "reference" in topics):
        topics.add("name")
    return frozenset(topics)


def _has_unnamed_number(scan: Scan, start: int, end: int) -> bool:
    """Whether the sentence may ask for another number than the harmless one that it names.

    As in "the number in the text about your order", and "for your booking, what does it say?".
    """
    cues = [cue for cue in scan.get_cues(start, end) if cue.topics & {"label", "reference"}]
    if not cues:
        return False
    is_question = scan.folded.endswith("?", start, end)
    phrases = {scan.folded[cue.start : cue.end] for cue in cues}
    if not is_question and phrases <= PHRASES["conjunction"]:
        return True
    if all("reference" not in cue.topics for cue in cues):
        clause_end = _CLAUSE_END.search(scan.folded, cues[-1].end, end)
        if clause_end and not _REQUEST.search(scan.folded, start, clause_end.start()):
            return True
    return any(
        not any(
            scan.is_linked(min(cue.end, match.end()), max(cue.start, match.start())) for cue in cues
        )
        for match in islice(_ANY_NUMBER.finditer(scan.folded, start, end), 1)
    )
