"""What the coordinator does after its state was loaded, perhaps from a backup."""

from collections.abc import Sequence

from turnwatch_core.messages import CoordinatorInput, HandoffRequest, Started
from turnwatch_core.records import Handoff
from turnwatch_streams.coordinator import offers, sections
from turnwatch_streams.coordinator.context import CoordinatorContext
from turnwatch_streams.coordinator.needs import Reconciler


def apply_start(context: CoordinatorContext, started: Started) -> None:
    """If part of a log was lost, the tables may show something else than what is in force."""
    state = context.state
    if started.is_from_backup:
        state.restored_at = state.now
    context.publish(state.controls)
    for agent in state.agents.values():
        context.publish(agent)
    if state.serving.revision:
        context.publish(state.serving)
    if state.watch_lists.revision:
        context.publish(state.watch_lists)
        context.output.broadcasts.append(state.watch_lists)
    for revision in list(state.sections.values()):
        sections.publish_section(context, revision)


def has_restored_input(context: CoordinatorContext, inputs: Sequence[CoordinatorInput]) -> bool:
    """True of the restore itself, and of a request that the restored dialog log still held."""
    restored_at = context.state.restored_at
    return bool(restored_at) and any(
        (isinstance(item, Started) and item.is_from_backup)
        or (isinstance(item, HandoffRequest) and item.handoff.requested_at < restored_at)
        for item in inputs
    )


def cancel_restored_needs(context: CoordinatorContext, reconciler: Reconciler) -> None:
    """Whoever was waiting when the backup was made has long since been served, or has left."""
    state = context.state
    for case in state.handoffs.values():
        is_open = case.ended_at is None and case.handoff.status != "shadow"
        if is_open and case.active_at < state.restored_at:
            reconciler.mark_changed(case)
            offers.end_need(context, case, "cancelled", "restored from a backup")
    reconciler.reconcile()
    for key, delivery in list(state.deliveries.items()):
        record = delivery.record
        since = record.requested_at if isinstance(record, Handoff) else record.since
        if since < state.restored_at:
            del state.deliveries[key]
