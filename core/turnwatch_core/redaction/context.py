"""What is remembered of one dialog, to mask its next turn."""

import re
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from turnwatch_core.events import MAX_TEXT_LENGTH, Turn
from turnwatch_core.placeholders import PLACEHOLDER
from turnwatch_core.redaction.fields import mask_fields
from turnwatch_core.redaction.late_questions import RecentAnswers, Revision
from turnwatch_core.redaction.order import has_gap, is_before
from turnwatch_core.redaction.questions import Expectation, read_question
from turnwatch_core.redaction.scan import Scan
from turnwatch_core.redaction.text import MaskingRules, mask_scan
from turnwatch_core.redaction.values import MaskedValues

_MAX_ENTRIES = 8
_UNKNOWN = Expectation()
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")


class _Entry(Struct, frozen=True, gc=False):
    turn_id: str
    role: str
    timestamp: float | None
    text_hash: int  # of the text as it arrived; like all of this, in memory only
    after: Expectation


class DialogContext:
    """The states after the dialog's latest turns, in order of arrival, and its masked values."""

    __slots__ = ("_answers", "_entries", "values")

    def __init__(self, values: MaskedValues | None = None) -> None:
        self._entries: list[_Entry] = []
        self._answers = RecentAnswers()
        self.values = values or MaskedValues()

    def mask_turn(self, turn: Turn, rules: MaskingRules) -> Revision | None:
        """Mask `turn` in place, and add it. Returns any revision of an answer that overtook it."""
        text, is_customer = turn.text or "", turn.role == "user"
        index = self._find_index(turn)
        before = self._get_state_before(turn, index)
        expectation, scan = self._get_expectation(turn, before, index), Scan(text)
        if "[" in text:
            self.values.reserve_ordinals(text)
        if text:
            masked = mask_scan(scan, expectation, self.values, rules, is_customer)
            turn.text = masked[:MAX_TEXT_LENGTH]  # a placeholder can be longer than its value
        mask_fields(turn, self.values, rules)
        if not turn.final:  # a partial transcript, whose text is dropped
            return None
        after = _apply_turn(before, turn, Scan(turn.text or "") if scan.spans else scan)
        self._add_entry(_Entry(turn.turn_id, turn.role, turn.timestamp, hash(text), after), index)
        if is_customer:
            self._answers.add_answer(turn, was_asked=not before.is_answered)
        is_repeated = index is not None or turn.resent
        if is_customer or is_repeated or not after.topics:
            return None
        return self._answers.revise_answer(turn, before.follows_customer, self.values, rules)

    def add_masked_turn(self, turn: Turn) -> None:
        """For a turn that another process, or an earlier one, has masked."""
        text = turn.text or ""
        self.values.reserve_ordinals(text)
        if turn.final and self._find_index(turn) is None:
            before = self._get_state_before(turn, None)
            after = _apply_turn(before, turn, Scan(text))
            if turn.role == "user":
                self._answers.add_answer(turn, was_asked=not before.is_answered)
            self._add_entry(
                _Entry(turn.turn_id, turn.role, turn.timestamp, hash(text), after), None
            )

    def expects_private_value(self, turn: Turn) -> bool:
        state = self._get_state_before(turn, None)
        return bool(state.topics or state.given)

    def mark_stale(self) -> None:
        """Turns may have been missed, so the latest question may no longer be the latest."""
        self._entries = [
            replace(entry, after=entry.after.merge(_UNKNOWN)) for entry in self._entries
        ]

    def _get_expectation(
        self, turn: Turn, expectation: Expectation, index: int | None
    ) -> Expectation:
        if turn.role != "user":
            return expectation
        if index is not None:  # if the id is reused, this is a new answer
            topics = expectation.topics | self._entries[-1].after.topics
            expectation = expectation._replace(topics=topics)
        previous_id = self._entries[-1].turn_id if self._entries else None
        is_two_sided = expectation.has_prompt or previous_id is None
        if index is None and is_two_sided and has_gap(previous_id, turn.turn_id):
            expectation = expectation._replace(has_gap=True)
        if "dtmf" in (turn.modality, turn.expected_modality):
            expectation = expectation._replace(is_keypad=True)
        if step_name := _get_step_name(turn):
            named = read_question(Scan(step_name))
            expectation = expectation._replace(topics=expectation.topics | named.topics)
        return expectation

    def _get_state_before(self, turn: Turn, index: int | None) -> Expectation:
        """Where arrival and timestamps disagree on the previous turn, either may be right."""
        entries = self._entries[:index]
        if not entries:
            return _UNKNOWN
        state = entries[-1].after
        if has_gap(entries[-1].turn_id, turn.turn_id):
            state = state.merge(_UNKNOWN)
        if (timestamp := turn.timestamp) is not None:
            times = [timestamp if entry.timestamp is None else entry.timestamp for entry in entries]
            earlier = [(time, rank) for rank, time in enumerate(times) if time <= timestamp]
            previous = entries[max(earlier)[1]].after if earlier else _UNKNOWN
            if _is_clock_behind(entries, turn):
                state = state._replace(topics=state.topics | previous.topics)
            elif previous is not entries[-1].after:
                state = state.merge(previous)
        return state

    def _add_entry(self, entry: _Entry, index: int | None) -> None:
        after = entry.after
        if index is not None:  # a retry, a revision or a reused id
            is_changed, self._entries[index] = self._entries[index].after != after, entry
            if is_changed:
                last = self._entries[-1]
                self._entries[-1] = replace(last, after=last.after.merge(after))
            return
        if self._entries and is_before(entry, last := self._entries[-1]):
            entry = replace(entry, after=after.merge(last.after))  # it ends no later question
        self._entries = [*self._entries[1 - _MAX_ENTRIES :], entry]

    def _find_index(self, turn: Turn) -> int | None:
        for index, entry in enumerate(self._entries if turn.turn_id else ()):
            if entry.turn_id == turn.turn_id and entry.role == turn.role:
                return index
        if self._entries and turn.role == self._entries[-1].role == "user":
            # A retry without an id is masked like its original, so that the step can tell.
            return -1 if self._entries[-1].text_hash == hash(turn.text or "") else None
        return None


def _apply_turn(before: Expectation, turn: Turn, masked: Scan) -> Expectation:
    if turn.role == "user":
        given = frozenset(kind for kind, _ in PLACEHOLDER.findall(masked.text))
        return _intern_expectation(before.apply_answer(masked, given))
    if step_name := _get_step_name(turn):
        masked = Scan(f"{masked.text}\n{step_name}")
    return _intern_expectation(before.apply_prompt(masked, turn.expected_modality == "dtmf"))


@lru_cache(maxsize=4096)
def _intern_expectation(expectation: Expectation) -> Expectation:
    """Few are distinct, so dialogs share them."""
    return expectation


def _get_step_name(turn: Turn) -> str:
    """An IVR may send no prompt, but a name like `CollectPin`. It is read as a question."""
    if not (turn.activity or turn.grammar):
        return ""
    return _CAMEL_CASE.sub(" ", f"{turn.activity or ''} {turn.grammar or ''}?")


def _is_clock_behind(entries: list[_Entry], turn: Turn) -> bool:
    """Whether turns alternate, and the customer's previous one also predates its question."""
    if turn.role != "user" or len(entries) < 3:
        return False
    question, answer, last = entries[-3:]
    is_alternating = answer.role == "user" and "user" not in (question.role, last.role)
    is_each_in_order = is_before(question, last) and is_before(answer, turn)
    return is_alternating and is_each_in_order and is_before(answer, question)
