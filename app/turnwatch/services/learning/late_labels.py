"""Joining labels that came after the step had forgotten their dialog to the scores of the time."""

import asyncio
import logging

from msgspec.structs import replace

from turnwatch_core.errors import UnavailableError
from turnwatch_core.events import Labels
from turnwatch_core.learning.trace import Trace
from turnwatch_core.messages import LateSummary, Summary
from turnwatch_core.tallies import Tallies
from turnwatch_storage.history import History, LateLabel, StoredDialog, merge_labels
from turnwatch_storage.traces import load_traces
from turnwatch_streams.runtime.protocols import Runtime
from turnwatch_streams.step import responder
from turnwatch_streams.step.state import DecisionState

log = logging.getLogger(__name__)

_BATCH_SIZE = 200
_POLL_INTERVAL_SECONDS = 3
_BACKLOG_POLL_INTERVAL_SECONDS = 0.2  # a bulk upload of labels must not crowd out the handoffs


async def poll_late_labels(history: History, runtime: Runtime, lease_seconds: float) -> None:
    """Every gateway does this. The coordinator ignores a repeated training example."""
    while True:
        labels = []
        try:
            if labels := await asyncio.to_thread(history.list_late_labels, _BATCH_SIZE):
                await runtime.submit_to_coordinator(
                    await asyncio.to_thread(build_late_summaries, history, labels, lease_seconds)
                )
                await asyncio.to_thread(history.save_late_label_cursor, labels[-1].cursor)
        except UnavailableError as error:
            log.info("Late labels are waiting: %s", error)
            labels = []
        await asyncio.sleep(
            _BACKLOG_POLL_INTERVAL_SECONDS if len(labels) == _BATCH_SIZE else _POLL_INTERVAL_SECONDS
        )


def build_late_summaries(
    history: History, labels: list[LateLabel], lease_seconds: float
) -> list[LateSummary]:
    stored_times: dict[str, list[int]] = {}
    for label in labels:
        stored_times.setdefault(label.dialog_id, []).append(label.cursor.stored_at)
    summaries, dialogs = [], list(history.load_episodes(list(stored_times)))
    traces = load_traces(history.database, [dialog.status for dialog in dialogs])
    for dialog in dialogs:
        new, rows = stored_times[dialog.status.dialog_id], dialog.label_history
        if any(row.stored_at in new for row in rows):
            earlier = merge_labels([row for row in rows if row.stored_at < new[0]])
            known = merge_labels([row for row in rows if row.stored_at <= new[-1]])
            summary = _build_summary(dialog, known, lease_seconds)
            summary.trace = traces.get(
                (dialog.status.dialog_id, dialog.status.episode), summary.trace
            )
            summaries.append(LateSummary(summary, earlier))
    return summaries


def _build_summary(dialog: StoredDialog, labels: Labels, lease_seconds: float) -> Summary:
    """Its trace is rebuilt from the turns alone, for a dialog that has no stored one."""
    tallies, trace = Tallies(), Trace()
    decision = DecisionState(replace(dialog.status, with_human=False, agent_id=None))
    for turn, prediction, version in dialog.turns:
        if prediction and version:
            tallies.add(turn)
            responder.apply_turn(decision, turn, lease_seconds, is_request=False)
            with_human = decision.status.with_human
            trace.add(turn, prediction, version, is_call=tallies.is_call, with_human=with_human)
    return Summary(dialog.status, tallies, labels, trace)
