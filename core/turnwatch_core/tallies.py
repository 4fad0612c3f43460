"""Running counts over a dialog, which stand in for the turns that have left its window."""

from msgspec import Struct

from turnwatch_core.events import Turn
from turnwatch_core.tool_calls import ToolCall


class Tallies(Struct, omit_defaults=True, gc=False):
    user_turns: int = 0
    successes: int = 0
    no_matches: int = 0
    no_inputs: int = 0
    errors: int = 0
    barge_ins: int = 0
    unexpected_modalities: int = 0
    reprompts: int = 0
    confirmations: int = 0
    questions: int = 0
    confidence_sum: float = 0.0
    confidence_count: int = 0
    is_call: bool = False
    first_timestamp: float | None = None
    expected_modality: str | None = None  # what the latest prompt asked for
    tool_calls: int = 0
    tool_errors: int = 0
    tool_seconds: float = 0.0
    timed_tool_calls: int = 0

    def add(self, turn: Turn) -> None:
        self.is_call |= turn.channel == "ivr"
        self.errors += turn.status == "error"
        if self.first_timestamp is None:
            self.first_timestamp = turn.timestamp
        for call in turn.tool_calls:
            self._add_tool_call(call)
        if turn.role == "user":
            self._add_user_turn(turn)
        else:
            self._add_prompt(turn)

    def _add_user_turn(self, turn: Turn) -> None:
        expected = turn.expected_modality or self.expected_modality
        self.user_turns += 1
        self.successes += turn.status == "ok"
        self.no_matches += turn.status == "no_match"
        self.no_inputs += turn.status == "no_input"
        self.barge_ins += bool(turn.barge_in)
        self.unexpected_modalities += bool(expected and turn.modality not in (None, expected))
        if turn.asr_confidence is not None:
            self.confidence_sum += turn.asr_confidence
            self.confidence_count += 1

    def _add_tool_call(self, call: ToolCall) -> None:
        self.tool_calls += 1
        self.tool_errors += call.status == "error"
        if call.duration is not None:
            self.tool_seconds += call.duration
            self.timed_tool_calls += 1

    def _add_prompt(self, turn: Turn) -> None:
        self.expected_modality = turn.expected_modality
        self.reprompts += turn.activity_type == "reprompt"
        self.confirmations += turn.activity_type == "confirmation"
        self.questions += turn.activity_type == "question"
