"""The storm brake: when a backend fails, every dialog fails, and people cannot take them all."""

from turnwatch_core.records import Alert, Handoff
from turnwatch_streams.coordinator.context import CoordinatorContext, get_or_create_recent
from turnwatch_streams.coordinator.state import RequestRate

_START_FACTOR = 5
_END_FACTOR = 2
# The baseline is an average over this long. A storm counts little, so hours pass before a
# lasting rise becomes the new normal.
_BASELINE_MINUTES = 30
_STORM_BASELINE_MINUTES = 240
_MAX_GAP_MINUTES = 5  # a night without traffic must not make the morning a storm
_MAX_BOTS = 2000


def is_storm_active(context: CoordinatorContext, bot_id: str | None) -> bool:
    return f"storm {bot_id or ''}" in context.state.alerts


def count_healthy(context: CoordinatorContext, bot_id: str | None) -> None:
    _advance_rate(context, bot_id or "").healthy += 1


def count_request(context: CoordinatorContext, handoff: Handoff, min_per_minute: int) -> None:
    state, bot = context.state, handoff.bot_id or ""
    counts = _advance_rate(context, bot)
    counts.current += 1
    rate = _get_sliding_rate(counts, state.now)
    start_rate = max(min_per_minute, _START_FACTOR * counts.baseline)
    if rate > start_rate and not is_storm_active(context, bot):
        context.fire(
            f"storm {bot}",
            Alert(
                kind="storm",
                title=f"Many dialogs are failing at once{f' on {bot}' if bot else ''}",
                detail=f"{rate:.0f} handoff requests in the last minute, against a usual "
                f"{counts.baseline:.0f}. Predicted handoffs are held until it passes; customers "
                "who ask for a person still get one. Check the systems behind the bot.",
                since=state.now,
                bot_id=handoff.bot_id,
                examples=[handoff.dialog_id],
            ),
        )


def resolve_ended_storms(context: CoordinatorContext, min_per_minute: int) -> None:
    alerts = context.state.alerts.values()
    for bot in [alert.bot_id or "" for alert in alerts if alert.kind == "storm"]:
        counts = _advance_rate(context, bot)
        end_rate = max(min_per_minute / 2, _END_FACTOR * counts.baseline)
        if _get_sliding_rate(counts, context.state.now) <= end_rate:
            context.resolve(f"storm {bot}")


def _advance_rate(context: CoordinatorContext, bot: str) -> RequestRate:
    """The bot's counts, advanced to the current minute."""
    minute = int(context.state.now // 60)
    counts = get_or_create_recent(context.state.request_rates, bot, RequestRate(minute), _MAX_BOTS)
    for _ in range(min(minute - counts.minute, _MAX_GAP_MINUTES)):
        if counts.warmup_minutes < _BASELINE_MINUTES and counts.healthy > counts.current:
            # A new bot whose dialogs mostly end well is busy, not failing: learn that at once.
            span = counts.warmup_minutes = counts.warmup_minutes + 1
        else:
            span = _STORM_BASELINE_MINUTES if is_storm_active(context, bot) else _BASELINE_MINUTES
        counts.baseline += (counts.current - counts.baseline) / span
        counts.previous, counts.current, counts.healthy = counts.current, 0, 0
    counts.minute = minute
    return counts


def _get_sliding_rate(counts: RequestRate, now: float) -> float:
    """Requests in the last sixty seconds, taking the previous minute's as evenly spread."""
    return counts.current + counts.previous * (1 - now % 60 / 60)
