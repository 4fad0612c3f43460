"""What the step reports of how an episode went: its labels and its summary."""

from copy import copy

from turnwatch_core.events import Feedback, Labels
from turnwatch_core.failure import is_censored
from turnwatch_core.messages import Summary
from turnwatch_core.records import Labelled
from turnwatch_core.tallies import Tallies
from turnwatch_streams.step.state import DecisionState


def build_labelled(feedback: Feedback, episode: int | None) -> Labelled | None:
    """None if `feedback` has no labels."""
    labels = Labels().merge_newer(feedback)
    if labels == Labels():
        return None
    labelled = Labelled(feedback.dialog_id, episode, feedback.arrival, labels, feedback.ordinal)
    labelled.bot_id = feedback.bot_id or None
    return labelled


def build_summary(decision: DecisionState, tallies: Tallies) -> Summary:
    trace = decision.trace.snapshot()
    if decision.labels == Labels() and not is_censored(decision.status):
        trace.snapshots = []  # they are large, and the learner has no target for them
    return Summary(copy(decision.status), tallies, decision.labels, trace)
