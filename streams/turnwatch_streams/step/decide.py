"""The second half of the step: turn predictions into scores, status and handoff requests."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from turnwatch_core.events import PLACEHOLDER_DIALOG_ID, Event, Turn
from turnwatch_core.failure import is_censored
from turnwatch_core.messages import DataProblem, DecisionRequest, SharedId
from turnwatch_core.records import (
    Assigned,
    DeadLetter,
    DialogTrace,
    Duplicate,
    ScoredTurn,
    SectionRevision,
    ThresholdMapping,
    map_threshold,
)
from turnwatch_core.scoring import (
    CacheKey,
    Prediction,
    Scorer,
    ignore_urgent_subject,
    remove_internal_fields,
)
from turnwatch_core.sections import POLICY
from turnwatch_core.settings import Policy, Settings
from turnwatch_streams.machine import Output
from turnwatch_streams.step import needs, watching
from turnwatch_streams.step.calibrations import Calibrations, calibrate_predictions
from turnwatch_streams.step.needs import NeedReporter
from turnwatch_streams.step.outcomes import build_labelled, build_summary
from turnwatch_streams.step.plan import (
    AgentAssigned,
    DialogErased,
    EpisodeClosed,
    EpisodeKeptOpen,
    EventRejected,
    FeedbackReceived,
    HandoffCommanded,
    LateFeedbackReceived,
    NeedUpdated,
    Plan,
    TurnInserted,
    TurnProbed,
    TurnRepeated,
    TurnUnscored,
)
from turnwatch_streams.step.signals import get_handoff_id
from turnwatch_streams.step.state import DecisionState, Episode
from turnwatch_streams.step.statuses import ChangedStatuses, copy_turn_metadata, update_scores

# No one customer talks this long, or changes identity this often.
_SHARED_ID_TURNS = 1000
_SHARED_ID_CUSTOMERS = 5


class Decider:
    def __init__(self, settings: Settings) -> None:
        self._needs = NeedReporter(settings.routing, settings.learning.holdout)
        self._file_policy = settings.policy
        self._policy_revision: SectionRevision | None = None
        self._resolve_policy = lru_cache(maxsize=4096)(settings.policy.resolve)
        self.watcher = watching.Watcher()
        self.threshold_mappings: Sequence[ThresholdMapping] = ()  # of the serving model
        self._output = Output()
        self._statuses = ChangedStatuses()

    def load_policy(self, revision: SectionRevision | None) -> None:
        if revision is not self._policy_revision:
            policy = POLICY.decode(revision.value) if revision else self._file_policy
            self._resolve_policy = lru_cache(maxsize=4096)(policy.resolve)
            self._policy_revision = revision

    def decide(
        self,
        plan: Plan,
        predictions: dict[CacheKey, list[Prediction]],
        scorer: Scorer,
        calibrations: Calibrations,
    ) -> Output:
        for item in plan.items:
            match item:
                case TurnInserted():
                    self._emit_scores(item, predictions[item.request.key], scorer, calibrations)
                case TurnUnscored():
                    self._emit_unscored(item)
                case TurnRepeated():
                    self._emit_duplicate(item)
                case TurnProbed():
                    self._answer_probe(item, predictions[item.request.key][0])
                case EventRejected():
                    self._output.records.append(_build_dead_letter(item.event, item.reason))
                case DataProblem():
                    self._output.signals.append(item)
                case EpisodeClosed():
                    self._close_episode(item)
                case EpisodeKeptOpen():
                    self._statuses.mark_changed(item.episode.decision.status, item.at)
                case AgentAssigned():
                    self._apply_assignment(item)
                case NeedUpdated():
                    self._apply_need_update(item)
                case FeedbackReceived():
                    self._apply_labels(item)
                case LateFeedbackReceived():
                    if labelled := build_labelled(item.feedback, item.episode):
                        self._output.records.append(replace(labelled, late=True))
                case HandoffCommanded():
                    self._apply_handoff_command(item)
                case DialogErased():
                    self._emit_erasure(item)
        output, self._output = self._output, Output()
        output.records += self._statuses.collect_copies()
        return output

    def _emit_scores(
        self,
        inserted: TurnInserted,
        predictions: list[Prediction],
        scorer: Scorer,
        calibrations: Calibrations,
    ) -> None:
        """`predictions` are those for `inserted.request`, which other turns may share."""
        decision, turn = inserted.episode.decision, inserted.turn
        dialog, first_changed = decision.status, inserted.first_changed
        self._statuses.mark_changed(dialog)
        copy_turn_metadata(decision, turn)
        bot_policy = self._resolve_policy(dialog.bot_id, dialog.queue)
        start, index = first_changed - inserted.request.first_new, inserted.position - first_changed
        turns = list(map(inserted.get_turn, range(first_changed, inserted.length)))
        predictions = predictions[start : start + len(turns)]
        if not bot_policy.on_urgent:
            predictions = list(map(ignore_urgent_subject, predictions))
        model_predictions = predictions
        dialog.threshold = self._get_threshold(bot_policy, scorer)
        dialog.model_version = scorer.version
        if calibration := calibrations.select(dialog.bot_id, predictions[0], scorer.version):
            dialog.threshold = calibration.map_threshold(dialog.threshold)
            predictions = calibrate_predictions(
                calibration, predictions, first_changed, dialog, dialog.threshold
            )
        if matches := self.watcher.find_matches(dialog.bot_id, turn, model_predictions[index]):
            predictions = list(predictions)
            predictions[index] = watching.request_handoff(predictions[index], matches)
            is_history = self._needs.is_history(decision, turn)
            self._output.signals += watching.tag_dialog(dialog, matches, is_history=is_history)
        update_scores(decision, turns, predictions, is_revision=inserted.is_revision)
        was_censored = is_censored(dialog)
        self._output.signals += self._needs.report_turn(bot_policy, inserted, predictions[index])
        if not inserted.is_revision:
            decision.trace.add(
                turn,
                model_predictions[index],
                scorer.version,
                is_call=dialog.channel == "ivr",
                with_human=dialog.with_human or was_censored,
                learner_risk=predictions[index].risk if calibration else None,
            )
            self._check_for_shared_id(decision)
        for offset, prediction in enumerate(predictions):
            record = _build_score(inserted, turns[offset], first_changed + offset, prediction)
            if calibration:
                record.calibration_id = calibration.calibration_id
                record.model_risk = model_predictions[offset].risk
            self._output.records.append(record)

    def _get_threshold(self, bot_policy: Policy, scorer: Scorer) -> float:
        if bot_policy.risk_threshold is None:
            return scorer.threshold
        return map_threshold(self.threshold_mappings, bot_policy.risk_threshold)

    def _emit_unscored(self, item: TurnUnscored) -> None:
        dialog = item.episode.decision.status
        if item.is_probable_retry:
            bot_policy = self._resolve_policy(dialog.bot_id, dialog.queue)
            self._output.signals += self._needs.report_probable_retry(bot_policy, item)
            self._statuses.mark_changed(dialog)
        record = ScoredTurn(item.turn, item.number, item.revision, item.position)
        record.probable_retry = item.is_probable_retry
        record.awaits_decision = self._request_decision(item.episode, item.turn, item.number)
        self._output.records.append(record)

    def _emit_duplicate(self, item: TurnRepeated) -> None:
        turn = item.turn
        is_due = self._request_decision(item.episode, turn, item.number)
        self._output.records.append(
            Duplicate(turn.dialog_id, turn.turn_id, item.number, turn.arrival, is_due)
        )

    def _request_decision(self, episode: Episode | None, turn: Turn, number: int) -> bool:
        """For a turn that got no score. Returns whether the coordinator will answer it."""
        if episode is None or episode.window.episode != number:
            return False
        is_due = episode.decision.status.state == "open" and needs.is_decision_due(episode.decision)
        if is_due:
            self._output.signals.append(DecisionRequest(turn.dialog_id, number, turn.turn_id))
        return is_due

    def _answer_probe(self, probe: TurnProbed, prediction: Prediction) -> None:
        """The episode that a request opens goes on from this one, so it takes its routing."""
        decision, dialog = probe.episode.decision, probe.episode.decision.status
        bot_policy = self._resolve_policy(dialog.bot_id, dialog.queue)
        if not bot_policy.on_urgent:
            prediction = ignore_urgent_subject(prediction)
        matches = self.watcher.find_matches(dialog.bot_id, probe.turn, prediction)
        prediction = watching.request_handoff(prediction, matches)
        probe.is_request = self._needs.is_unserved_request(
            bot_policy, decision, probe.turn, prediction
        )
        names = ("channel", "bot_id", "queue", "language", "customer_id")
        known = {name: value for name in names if (value := getattr(dialog, name))}
        probe.turn = replace(probe.turn, **known)

    def _apply_assignment(self, assigned: AgentAssigned) -> None:
        decision, event = assigned.episode.decision, assigned.assignment
        self._statuses.mark_changed(decision.status, event.arrival)
        self._output.signals += needs.report_assignment(assigned)
        decision.assignment_count += 1
        self._output.records.append(
            Assigned(
                event.dialog_id,
                decision.status.episode,
                decision.assignment_count,
                decision.status.turn_count,
                event.arrival,
                event.timestamp,
                event.agent_id,
                event.escalated,
            )
        )

    def _apply_need_update(self, item: NeedUpdated) -> None:
        decision, update = item.episode.decision, item.update
        needs.apply_update(decision, update)
        if update.transferred_at is not None:
            self._statuses.mark_changed(decision.status, update.transferred_at)

    def _check_for_shared_id(self, decision: DecisionState) -> None:
        dialog = decision.status
        too_long = dialog.turn_count % _SHARED_ID_TURNS == 0
        is_placeholder = dialog.turn_count == 1 and dialog.dialog_id == PLACEHOLDER_DIALOG_ID
        if too_long or is_placeholder or decision.customer_changes >= _SHARED_ID_CUSTOMERS:
            decision.customer_changes = 0
            self._output.signals.append(SharedId(dialog.dialog_id, dialog.bot_id))

    def _close_episode(self, closed: EpisodeClosed) -> None:
        decision, dialog = closed.episode.decision, closed.episode.decision.status
        self._statuses.mark_changed(dialog, closed.at)
        dialog.state, dialog.closed_by = "closed", closed.by
        self._output.signals.append(build_summary(decision, closed.tallies))
        self._output.records.append(
            DialogTrace(dialog.dialog_id, dialog.episode, dialog.bot_id, decision.trace.snapshot())
        )

    def _apply_labels(self, received: FeedbackReceived) -> None:
        decision = received.episode.decision
        if labelled := build_labelled(received.feedback, decision.status.episode):
            self._output.records.append(labelled)
            decision.labels = decision.labels.merge_newer(labelled.labels)
            if decision.status.closed_by:
                self._output.signals.append(build_summary(decision, received.tallies))

    def _apply_handoff_command(self, item: HandoffCommanded) -> None:
        command = item.command
        if item.episode is None:
            refusal = "the dialog is not open"
            self._output.records.append(command.build_action(command.arrival, refusal))
            return
        self._statuses.mark_changed(item.episode.decision.status)
        self._output.signals.append(
            self._needs.report_command(item.episode, command, item.transcript)
        )

    def _emit_erasure(self, erasure: DialogErased) -> None:
        erased = erasure.erased
        self._statuses.remove_erased(erased)
        self._output.records += [erased, erasure.command.build_action(erasure.command.arrival)]
        self._output.signals.append(erased)


def _build_score(
    inserted: TurnInserted, turn: Turn, position: int, prediction: Prediction
) -> ScoredTurn:
    decision, (_, episode, ordering) = inserted.episode.decision, inserted.request.key
    return ScoredTurn(
        turn,
        episode,
        ordering + 1,
        position,
        remove_internal_fields(prediction),
        handoff=turn.turn_id in decision.trigger_turn_ids,
        handoff_id=get_handoff_id(decision.status) if decision.stage == "requested" else None,
        model_version=decision.status.model_version,
        awaits_decision=needs.is_decision_due(decision),
    )


def _build_dead_letter(event: Event, reason: str) -> DeadLetter:
    value = msgspec.json.encode(event)
    letter_id = hashlib.sha256(value).hexdigest()[:16]  # the same on a replay
    return DeadLetter(letter_id, event.arrival, "step", reason, value.decode())
