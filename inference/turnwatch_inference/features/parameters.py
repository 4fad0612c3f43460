"""Interaction parameters: those of Schmitt et al. (2010), section 5, and our own on repetition.

The paper's nominal parameters are in the utterance: its words and prompt as tokens, and its
semantic parse, activity and grammar as symbols.
"""

import struct
from collections.abc import Sequence
from copy import copy
from itertools import starmap
from operator import add

import numpy as np
from numpy.typing import NDArray

from turnwatch_core.events import Turn
from turnwatch_core.tallies import Tallies
from turnwatch_inference.features.utterances import Content, Utterance, read_utterance
from turnwatch_inference.features.words import SPECIAL_TOKENS, Vocabulary

_COUNTED = ("asr_success", "asr_rejection", "timeout", "barge_in", "unexpected_modality")
_ANSWER = (*_COUNTED, "help_request", "operator_request", "has_asr_confidence", "asr_confidence")
_PROMPT = ("reprompt", "confirmation", "question")

BASE = (
    *("is_user", "is_agent", "is_call", "error", "announcement", "wait"),
    *("speech", "dtmf", "expects_speech", "expects_dtmf", "intent_doubt"),
    *("user_words", "system_words", "duration", "turn_number", "dialog_duration"),
    *_ANSWER,
    *_PROMPT,
)
ENHANCED = (
    *(f"{name}_count" for name in _COUNTED),
    *(f"{name}_share" for name in _COUNTED),
    "asr_confidence_mean",
    *(f"recent_{name}" for name in _ANSWER + _PROMPT),  # counts; for the confidence, its mean
)
OURS = (
    *("repeats_last", "repeats_any", "repeat_count", "echoes_other", "same_step", "same_speaker"),
    *("shouts", "asks", "exclaims", "no_text", "pause", "unfamiliar"),
)
PARAMETERS = BASE + ENHANCED + OURS
COLUMN = {name: index for index, name in enumerate(PARAMETERS)}

_REMEMBERED_TURNS = 8  # of each side
_REPEAT_OVERLAP = 0.75
_ROW_FORMAT = struct.Struct(f"{len(PARAMETERS)}f")
_NO_ANSWER, _NO_PROMPT = (0.0,) * len(_ANSWER), (0.0,) * len(_PROMPT)


class _Side:
    """The latest turns of the customer, or of those who serve them."""

    __slots__ = ("events", "fingerprints", "recent", "step", "unfamiliar", "unknown", "words")

    def __init__(self, no_events: tuple[float, ...]) -> None:
        self.events = no_events, no_events  # of the last two turns
        self.recent = no_events  # summed over the last three
        self.fingerprints: list[int] = []
        self.step: str | None = None
        self.words = self.unknown = 0.0
        self.unfamiliar = False

    def add(self, events: tuple[float, ...], said: Utterance, step: str | None) -> None:
        self.recent = tuple(map(add, map(add, *self.events), events))
        self.events = self.events[1], events
        self.fingerprints = [said.fingerprint, *self.fingerprints[: _REMEMBERED_TURNS - 1]]
        self.step = step
        if said.words:
            self.words = 0.8 * self.words + said.words
            self.unknown = 0.8 * self.unknown + said.foreign_words
            # More than typos and names explain. Once so, a short answer does not clear it.
            least = 0.0 if self.unfamiliar else max(2.2, 0.4 * self.words + 0.7)
            self.unfamiliar = self.unknown > max(least, 0.35 * self.words)


class Tracker:
    """Follows one dialog from the start of a context, giving each turn's PARAMETERS."""

    __slots__ = ("_bot", "_last", "_person_offered", "_position", "_tallies", "_user")

    def __init__(self, before: Tallies, position: int) -> None:
        self._tallies = copy(before)
        self._position = position
        self._user, self._bot = _Side(_NO_ANSWER), _Side(_NO_PROMPT)
        self._last: tuple[str, float | None] = ("", None)  # role and timestamp
        self._person_offered = False

    def add(self, turn: Turn, utterance: Utterance) -> tuple[float, ...]:
        """No parameter is negative, and what the turn does not report is zero."""
        tallies, is_user, kind = self._tallies, utterance.is_user, turn.activity_type
        unexpected_before = tallies.unexpected_modalities
        tallies.add(turn)
        self._position += 1

        answer, prompt = _NO_ANSWER, _NO_PROMPT
        if is_user:
            side, other, step = self._user, self._bot, turn.intent
            unexpected = tallies.unexpected_modalities > unexpected_before
            answer = _get_answer_events(
                turn, unexpected, self._person_offered and utterance.says_yes
            )
        else:
            side, other, step = self._bot, self._user, turn.activity
            prompt = (kind == "reprompt", kind == "confirmation", kind == "question")
        self._person_offered = utterance.offers_a_person and turn.role == "bot"
        repetition = _measure_repetition(utterance.fingerprint, side, other)
        same_step = step is not None and step == side.step
        side.add(answer if is_user else prompt, utterance, step)

        last_role, last_timestamp = self._last
        self._last = turn.role, turn.timestamp
        expected = turn.expected_modality or tallies.expected_modality
        *recent_answers, confidences, confidence_sum = self._user.recent
        return (
            is_user,
            turn.role == "agent",
            tallies.is_call,
            turn.status == "error",
            kind == "announcement",
            kind == "wait",
            turn.modality == "speech",
            turn.modality == "dtmf",
            expected == "speech",
            expected == "dtmf",
            0.0 if turn.intent_confidence is None else 1 - turn.intent_confidence,
            utterance.words if is_user else 0,
            0 if is_user else utterance.words,
            turn.duration or 0.0,
            self._position,
            _count_seconds_between(tallies.first_timestamp, turn.timestamp),
            *answer,
            *prompt,
            *_compute_running_parameters(tallies),
            *recent_answers,
            confidences,
            confidence_sum / (confidences or 1),
            *self._bot.recent,
            *repetition,
            same_step,
            turn.role == last_role,
            utterance.shouts,
            utterance.asks,
            utterance.exclaims,
            not turn.text,
            _count_seconds_between(last_timestamp, turn.timestamp),
            self._user.unfamiliar or self._bot.unfamiliar,
        )


def compute_interaction_parameters(turns: Sequence[Turn]) -> NDArray[np.float32]:
    """A row of PARAMETERS for each turn of a whole dialog, for studies that use no model."""
    tracker, vocabulary = Tracker(Tallies(), 0), Vocabulary(SPECIAL_TOKENS)
    rows = [tracker.add(turn, read_utterance(Content.of(turn), vocabulary)) for turn in turns]
    return stack_parameters(rows)


def stack_parameters(rows: Sequence[tuple[float, ...]]) -> NDArray[np.float32]:
    """As `np.array`, which is several times slower on tuples of mixed types."""
    packed = bytearray().join(starmap(_ROW_FORMAT.pack, rows))
    return np.frombuffer(packed, np.float32).reshape(len(rows), len(PARAMETERS))


def _get_answer_events(
    turn: Turn, unexpected_modality: bool, accepts_a_person: bool
) -> tuple[float, ...]:
    return (
        turn.status == "ok",
        turn.status == "no_match",
        turn.status == "no_input",
        bool(turn.barge_in),
        unexpected_modality,
        bool(turn.help_request),
        turn.operator_request or accepts_a_person,
        turn.asr_confidence is not None,
        turn.asr_confidence or 0.0,
    )


def _compute_running_parameters(tallies: Tallies) -> tuple[float, ...]:
    counts = (
        tallies.successes,
        tallies.no_matches,
        tallies.no_inputs,
        tallies.barge_ins,
        tallies.unexpected_modalities,
    )
    answers = tallies.user_turns or 1
    mean_confidence = tallies.confidence_sum / (tallies.confidence_count or 1)
    return (*counts, *[count / answers for count in counts], mean_confidence)


def _measure_repetition(fingerprint: int, side: _Side, other: _Side) -> tuple[float, ...]:
    """Word overlap with the speaker's earlier turns, and with the other side's latest."""
    if not fingerprint:
        return 0, 0, 0, 0
    own = [
        common.bit_count() / (fingerprint | earlier).bit_count()
        if (common := fingerprint & earlier)
        else 0.0
        for earlier in side.fingerprints or [0]
    ]
    closest, heard = max(own), other.fingerprints[0] if other.fingerprints else 0
    repeats = (
        sum(overlap >= _REPEAT_OVERLAP for overlap in own) if closest >= _REPEAT_OVERLAP else 0
    )
    return own[0], closest, repeats, (fingerprint & heard).bit_count() / (heard.bit_count() or 1)


def _count_seconds_between(earlier: float | None, later: float | None) -> float:
    """Rounded, so that epoch seconds give the same as offsets from the dialog's start."""
    return 0.0 if earlier is None or later is None else round(max(0.0, later - earlier), 3)
