"""A recorded dialog with its labels: what training, evaluation and replay work on."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from turnwatch_core.events import End, Event, Labels, Probability, Sentiment, Turn, validate
from turnwatch_core.failure import find_takeover, has_bot_failed


class TurnLabels(Struct, omit_defaults=True, frozen=True, gc=False):
    handoff: Probability | None = None
    sentiment: Sentiment | None = None
    asks_for_human: bool | None = None


class Handling(Struct, frozen=True):
    """What a server did with a dialog, as `turnwatch export` records it."""

    mode: Literal["shadow", "holdout", "live"] = "shadow"
    intervened: bool = False
    occurred_at: float | None = None
    flagged_turn: Annotated[int, Meta(ge=0)] | None = None  # its score called for a handoff
    model_risk: Probability | None = None  # at `flagged_turn`, or else its peak


def parse_handling(fields: dict[str, Any]) -> Handling:
    """Only an export has `intervened`. In other files, `mode` and the rest may mean anything."""
    return validate(fields, Handling) if "intervened" in fields else Handling()


class Dialog(Struct):
    """Turns are in time order, and each has a `turn_id` and its entry in `turn_labels`."""

    dialog_id: str
    turns: list[Turn]
    turn_labels: list[TurnLabels]
    labels: Labels = field(default_factory=Labels)
    relative_time: bool = False  # timestamps count from the dialog's start, not from 1970
    handling: Handling = Handling()

    @property
    def intervened(self) -> bool:
        return self.handling.intervened or find_takeover(self.turns) is not None

    @property
    def is_censored(self) -> bool:
        """A live handoff by prediction hid how the bot would have done."""
        return self.handling.mode == "live" and self.handling.flagged_turn is not None

    @property
    def failed(self) -> bool | None:
        """What `risk` predicts, or None where no label says."""
        if self.is_censored:
            return None if self.labels.verdict is None else self.labels.verdict == "right_call"
        if self.labels.failed is not None:
            return has_bot_failed(self.labels, intervened=self.intervened)
        handoffs = [label.handoff for label in self.turn_labels if label.handoff is not None]
        return max(handoffs) >= 0.5 if handoffs else None

    def to_events(self) -> list[Event]:
        """The dialog as a bot would have sent it."""
        labels = {name: getattr(self.labels, name) for name in Labels.__struct_fields__}
        return [*self.turns, End(dialog_id=self.dialog_id, **labels)]
