"""Masking an accepted answer again, when its question arrives after it."""

from typing import NamedTuple

from msgspec.structs import replace

from turnwatch_core.events import Turn
from turnwatch_core.redaction.order import is_before
from turnwatch_core.redaction.questions import SECRET_TOPICS, Expectation, read_question
from turnwatch_core.redaction.scan import Scan
from turnwatch_core.redaction.text import MaskingRules, mask_scan
from turnwatch_core.redaction.values import MaskedValues

_MAX_ANSWERS = 2
_MAX_ANSWER_LENGTH = 200


class Revision(NamedTuple):
    original: Turn
    revised: Turn


class RecentAnswers:
    """A customer's latest masked turns, each with whether a question was waiting for it."""

    __slots__ = ("_answers",)

    def __init__(self) -> None:
        self._answers: list[tuple[Turn, bool]] = []

    def add_answer(self, turn: Turn, was_asked: bool) -> None:
        answers = [each for each in self._answers if each[0].turn_id != turn.turn_id]
        if turn.turn_id and 0 < len(turn.text or "") <= _MAX_ANSWER_LENGTH:
            answers.append((turn, was_asked))
        self._answers = answers[-_MAX_ANSWERS:]

    def revise_answer(
        self, prompt: Turn, follows_customer: bool, values: MaskedValues, rules: MaskingRules
    ) -> Revision | None:
        """The first answer that overtook `prompt`, if its question masks more of it."""
        for index, (answer, was_asked) in enumerate(self._answers):
            is_latest = follows_customer and index == len(self._answers) - 1
            question = _read_overtaken_question(prompt, answer, was_asked, is_latest)
            if question is None or not question.topics:
                continue
            text = mask_scan(Scan(answer.text or ""), question, values, rules, is_customer=True)
            if text == answer.text:
                return None
            revised = replace(answer, text=text, revision=answer.revision + 1, stamps=None)
            revised.arrival = prompt.arrival
            self._answers[index] = revised, True
            return Revision(answer, revised)
        return None


def _read_overtaken_question(
    prompt: Turn, answer: Turn, was_asked: bool, is_latest: bool
) -> Expectation | None:
    if is_before(prompt, answer):
        # An answer that had a question may only have a clock that runs ahead.
        topics = SECRET_TOPICS if was_asked else None
    elif is_latest and not (was_asked or is_before(answer, prompt) or " " in (answer.text or "")):
        topics = frozenset({"password"})  # nothing shows the order, and one word came unasked
    else:
        return None
    question = read_question(Scan(prompt.text or ""))
    return question._replace(topics=question.topics & topics) if topics else question
