"""Whether a turn calls for a human."""

import hashlib

from turnwatch_core.events import Turn
from turnwatch_core.records import DialogStatus, Trigger
from turnwatch_core.scoring import Prediction
from turnwatch_core.settings import Policy
from turnwatch_streams.step.clocks import MAX_CLOCK_ERROR_SECONDS
from turnwatch_streams.step.state import DecisionState


def select_trigger(
    policy: Policy,
    decision: DecisionState,
    turn: Turn,
    prediction: Prediction,
    *,
    is_request: bool,
    is_late: bool,
) -> Trigger | None:
    """Why to hand off at this turn, if at all. `decision.status` already reflects the turn."""
    status = decision.status
    if status.state == "closed":
        return None
    if status.with_human and not policy.reroute_humans:
        return None
    if is_late and _is_handled(decision, turn, is_request=is_request):
        return None
    if is_request and not status.with_human:
        return "request"
    if _is_in_cooldown(policy, decision, turn) or not _is_new_failure(decision, turn, prediction):
        return None
    return get_threshold_trigger(policy, decision)


def get_threshold_trigger(policy: Policy, decision: DecisionState) -> Trigger | None:
    status = decision.status
    if status.risk >= status.threshold:
        return "risk"
    if policy.nps_below is not None and status.nps is not None and status.nps < policy.nps_below:
        return "nps"
    return None


def is_held_out(status: DialogStatus, share: float) -> bool:
    """A hash, not a random draw, so that every replay agrees."""
    if not share:
        return False
    digest = hashlib.blake2b(f"{status.episode} {status.dialog_id}".encode(), digest_size=4)
    return int.from_bytes(digest.digest()) < share * 2**32


def is_person_requested(policy: Policy, turn: Turn, prediction: Prediction) -> bool:
    """An urgent subject counts as a request, and so does a watch list that hands off."""
    asks = turn.role == "user" and (turn.operator_request or prediction.asks_for_human)
    return bool((policy.on_request and asks) or prediction.urgent or prediction.is_watched)


def _is_handled(decision: DecisionState, turn: Turn, *, is_request: bool) -> bool:
    """Whether a late turn predates the change of responder. A slow clock can make it seem to."""
    changed_at = decision.responder_changed_at or 0
    if is_request:
        return turn.time < max(decision.taken_over_at, changed_at - MAX_CLOCK_ERROR_SECONDS)
    return turn.time < changed_at


def _is_in_cooldown(policy: Policy, decision: DecisionState, turn: Turn) -> bool:
    since = decision.responder_changed_at
    return since is not None and 0 <= turn.time - since < policy.cooldown_seconds


def _is_new_failure(decision: DecisionState, turn: Turn, prediction: Prediction) -> bool:
    """After a responder change the risk still reflects old failures, which must not fire again."""
    failed_now = prediction.transferable or turn.status in ("no_match", "no_input", "error")
    return decision.recovered or bool(failed_now)
