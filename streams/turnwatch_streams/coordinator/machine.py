"""The fold itself: each input goes to the part that owns it."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain

from turnwatch_core.learning.observers import DriftMonitor, OnlineLearner
from turnwatch_core.messages import (
    CancelHandoff,
    Claim,
    Command,
    CoordinatorCommand,
    CoordinatorInput,
    DataProblem,
    DecisionRequest,
    Delivered,
    Dismiss,
    Entry,
    HandoffRequest,
    LateSummary,
    Progress,
    Promote,
    Release,
    RemoveAgent,
    RemoveWatchList,
    RetryHandoff,
    RollBack,
    SendTestNotification,
    SetAgent,
    SetKillSwitch,
    SetSection,
    SetWatchList,
    SharedId,
    Started,
    Summary,
    SyncSection,
    WatchMatch,
)
from turnwatch_core.records import Erased, Handoff, SectionRevision, Serving
from turnwatch_core.sections import POLICY
from turnwatch_core.settings import Settings
from turnwatch_streams.coordinator import (
    claims,
    quality,
    roster,
    sections,
    serving,
    startup,
    storm,
    undo,
    watch_lists,
)
from turnwatch_streams.coordinator.context import CoordinatorContext
from turnwatch_streams.coordinator.handoffs import Handoffs
from turnwatch_streams.coordinator.learning import Learning
from turnwatch_streams.coordinator.loads import Loads
from turnwatch_streams.coordinator.needs import Reconciler
from turnwatch_streams.coordinator.notifications.notifier import Notifier
from turnwatch_streams.coordinator.state import STATE, Delivery, format_key
from turnwatch_streams.coordinator.upgrade import upgrade_handoff
from turnwatch_streams.machine import Output

_TIMER_INTERVAL_SECONDS = 5
_STATE_KEY = "coordinator"


class Coordinator:
    """A `Machine`. Its clock is the time at which each entry was appended."""

    def __init__(
        self,
        settings: Settings,
        drift: DriftMonitor | None = None,
        learner: OnlineLearner | None = None,
    ) -> None:
        self._settings = settings
        self._routing = settings.routing
        self._context = CoordinatorContext()
        self._build_handoff_parts()
        self._drift = drift
        self._learning = Learning(self._context, drift, learner)
        self._notifier = Notifier(self._context)

    @property
    def next_tick_at(self) -> float:
        state = self._context.state
        is_waiting = self._learning.is_waiting or self._notifier.has_timers
        has_timers = state.handoffs or state.holders or state.alerts or is_waiting
        return state.swept_at + _TIMER_INTERVAL_SECONDS if has_timers else math.inf

    @property
    def deliveries(self) -> dict[str, Delivery]:
        """The pending deliveries by id, oldest first."""
        return dict(self._context.state.deliveries)

    @property
    def sections(self) -> dict[str, SectionRevision]:
        """The settings in force, by section."""
        return dict(self._context.state.sections)

    def restore(self, state: Mapping[str, bytes]) -> None:
        if _STATE_KEY in state:
            self._context.state = STATE.decode(state[_STATE_KEY])
            for case in self._context.state.handoffs.values():
                upgrade_handoff(case)
            self._build_handoff_parts()
            self._learning.restore(state)

    def apply(self, entries: Sequence[Entry[CoordinatorInput]]) -> Output:
        state = self._context.state
        for entry in entries:
            if entry.offset <= state.offset:
                continue
            state.offset, state.now = entry.offset, max(state.now, entry.at)
            if is_timer_due := state.now >= self.next_tick_at:
                self._run_timers()
            for item in entry.inputs:
                self._apply_input(item)
            if startup.has_restored_input(self._context, entry.inputs):
                startup.cancel_restored_needs(self._context, self._reconciler)
            self._reconciler.reconcile()
            self._learning.publish_calibrations()
            if is_timer_due:  # last, so that it sees the reconciled statuses
                self._notifier.sweep()
        output, self._context.output = self._context.output, Output()
        output.broadcasts += [record for record in output.records if isinstance(record, Serving)]
        return output

    def collect_changes(self) -> dict[str, bytes | None]:
        return {_STATE_KEY: STATE.encode(self._context.state), **self._learning.collect_changes()}

    def _build_handoff_parts(self) -> None:
        """They index the state, so they are built again when it is replaced."""
        self._loads = Loads(self._context)
        self._reconciler = Reconciler(self._context, self._loads, self._settings)
        self._handoffs = Handoffs(self._context, self._reconciler, self._routing)

    def _apply_input(self, item: CoordinatorInput) -> None:
        match item:
            case HandoffRequest():
                self._handoffs.apply_request(item)
            case Progress():
                self._handoffs.apply_progress(item)
                self._loads.apply_progress(item)
                if item.turn_id is not None:
                    request = DecisionRequest(item.dialog_id, item.episode, item.turn_id)
                    self._reconciler.request_decision(request)
            case DecisionRequest():
                self._reconciler.request_decision(item)
            case Summary():
                self._close_dialog(item)
            case WatchMatch():
                watch_lists.report_match(self._context, item)
            case LateSummary():
                self._learning.learn_late_outcome(item)
                dialog = item.summary.status
                if self._context.is_closed(dialog.dialog_id, dialog.episode):
                    roster.credit_agent(self._context, item.summary)
            case Erased():
                self._erase_dialog(item)
                self._learning.forget(item)
            case SharedId():
                quality.report_shared_id(self._context, item)
            case DataProblem():
                quality.report_data_problem(self._context, item)
            case Started():
                startup.apply_start(self._context, item)
                self._learning.apply_start()
            case Delivered():
                self._notifier.apply_report(item)
                self._handoffs.apply_report(item)
            case SetSection() | SyncSection() | SectionRevision():
                sections.apply_input(self._context, item)
                if item.section == POLICY.name:
                    self._reconciler.load_policy()
            case Command():
                previous = undo.describe_previous_value(self._context.state, item)
                action = item.build_action(self._context.state.now, self._execute_command(item))
                action.detail = action.detail | previous
                self._context.output.records.append(action)

    def _execute_command(self, command: CoordinatorCommand) -> str | None:
        context = self._context
        match command:
            case Claim() | Release() | Dismiss():
                return claims.apply_claim_command(context, command)
            case RetryHandoff() | CancelHandoff():
                return self._handoffs.execute_command(command)
            case RemoveAgent():
                self._handoffs.remove_named_agent(command.agent_id)
                self._reconciler.mark_all_changed()
                return roster.remove_agent(context, command.agent_id)
            case SetWatchList() | RemoveWatchList():
                return watch_lists.apply_command(context, command)
            case SendTestNotification():
                return self._notifier.send_test(command)
            case Promote():
                if self._drift:
                    self._drift.observe_promotion(command.model.version, command.trained_until)
                return serving.promote_model(context, command.model)
            case RollBack():
                return serving.roll_back_model(context, command.version)
            case SetAgent():
                self._reconciler.mark_all_changed()
                roster.set_agent(context, command, self._loads.get_load(command.profile.agent_id))
            case SetKillSwitch():
                context.state.controls.kill_switch = command.on
                context.publish(context.state.controls)
                self._reconciler.mark_all_changed()
        return None

    def _close_dialog(self, summary: Summary) -> None:
        context, dialog = self._context, summary.status
        if not context.is_closed(dialog.dialog_id, dialog.episode):
            quality.check_one_sided(context, summary)
            serving.check_model_version(context, dialog)
            if not dialog.handoffs:
                storm.count_healthy(context, dialog.bot_id)
            self._learning.observe_dialog(summary)
        self._learning.learn_outcome(summary)
        is_idle = dialog.closed_by == "idle"
        assigned = self._remove_episode(format_key(dialog), "the dialog ended", is_idle=is_idle)
        roster.credit_agent(context, summary, assigned)

    def _erase_dialog(self, erased: Erased) -> None:
        state = self._context.state
        self._context.remove_example(erased.dialog_id)
        suffix = f" {erased.dialog_id}"
        keys = chain(state.handoffs, state.holders, state.attention)
        for key in [key for key in keys if key.endswith(suffix)]:
            episode = key.removesuffix(suffix)
            if episode.isdecimal() and erased.covers(int(episode)):
                self._remove_episode(key, "erased", is_idle=False)
        for key, delivery in list(state.deliveries.items()):  # cancellations outlive their dialog
            record = delivery.record
            if not isinstance(record, Handoff) or record.dialog_id != erased.dialog_id:
                continue
            if erased.covers(record.episode):
                del state.deliveries[key]

    def _remove_episode(self, key: str, note: str, *, is_idle: bool) -> str | None:
        """Returns the agent that its handoff was transferred to."""
        assigned = self._handoffs.close_dialog(key, note, is_idle=is_idle)
        self._loads.remove_holder(key)
        self._context.state.attention.pop(key, None)
        return assigned

    def _run_timers(self) -> None:
        self._context.state.swept_at = self._context.state.now
        self._reconciler.mark_all_changed()
        self._loads.expire_holders(self._routing.lease_seconds)
        storm.resolve_ended_storms(self._context, self._routing.storm_per_minute)
        quality.resolve_past_problems(self._context)
        watch_lists.resolve_quiet_alerts(self._context)
        self._learning.sweep()
