"""Alerts for sources that are wired up wrongly, whose scores would mislead."""

from turnwatch_core.messages import DataProblem, ProblemKind, SharedId, Summary
from turnwatch_core.records import Alert
from turnwatch_streams.coordinator.context import CoordinatorContext, get_or_create_recent
from turnwatch_streams.otlp.diagnoses import DIAGNOSES

_ONE_SIDED_IN_A_ROW = 20
_RESOLVE_SECONDS = 3600
_MAX_BOTS = 2000
_PROBLEM_TEXTS: dict[ProblemKind, tuple[str, str]] = {
    "ambiguous_id": (
        "Events without a bot_id match the dialogs of several bots",
        "They joined none, and are kept as dead letters. Send bot_id with every event.",
    ),
    "reused_turn_id": (
        "One turn_id is used for different texts",
        "Each text was kept as a turn of its own. Give each turn its own turn_id. Mark a partial "
        "transcript with final: false, and a correction with a higher revision.",
    ),
    "clock_offset": (
        "The clocks that date a dialog's turns disagree",
        "One role's turns are dated before the turns that they answer, so such dialogs are "
        "ordered by arrival. Synchronise the senders' clocks.",
    ),
    "slow_clock": (
        "Turns are steadily dated long before they arrive",
        "A sender's clock is slow, or its time zone is wrong, or its turns are all delayed. They "
        "are treated as current. Check the clock, and the queue in front of Turnwatch.",
    ),
    **DIAGNOSES,
}


def check_one_sided(context: CoordinatorContext, summary: Summary) -> None:
    dialog, user_turns = summary.status, summary.tallies.user_turns
    bot = dialog.bot_id or ""
    if 0 < user_turns < dialog.turn_count:
        context.state.one_sided.pop(bot, None)
        context.resolve(f"one-sided {bot}")
        return
    run = get_or_create_recent(context.state.one_sided, bot, [], _MAX_BOTS)
    if dialog.turn_count < 2 or len(run) >= _ONE_SIDED_IN_A_ROW:
        return  # a greeting that nobody answered is normal
    run.append(dialog.dialog_id)
    if len(run) == _ONE_SIDED_IN_A_ROW:
        side = "customer" if user_turns else "bot"
        context.fire(
            f"one-sided {bot}",
            Alert(
                kind="data_quality",
                title=f"Only the {side}'s side is arriving{f' from {bot}' if bot else ''}",
                detail=f"{len(run)} dialogs in a row had turns from one side only. "
                "Send both sides, under the same dialog_id.",
                since=context.state.now,
                bot_id=dialog.bot_id,
                examples=run[-5:],
            ),
        )


def report_shared_id(context: CoordinatorContext, shared: SharedId) -> None:
    title = "One dialog id is used for many customers"
    detail = (
        "A dialog keeps changing customer, or never ends. Give each conversation its own dialog_id."
    )
    _report_problem(context, "shared id", shared, title, detail)


def report_data_problem(context: CoordinatorContext, problem: DataProblem) -> None:
    _report_problem(context, problem.kind, problem, *_PROBLEM_TEXTS[problem.kind])


def resolve_past_problems(context: CoordinatorContext) -> None:
    for subject, at in list(context.state.problem_seen_at.items()):
        if context.state.now - at > _RESOLVE_SECONDS:
            del context.state.problem_seen_at[subject]
            context.resolve(subject)


def _report_problem(
    context: CoordinatorContext, kind: str, source: SharedId | DataProblem, title: str, detail: str
) -> None:
    """One alert for each kind and bot, which fires until the problem has stopped for an hour."""
    seen_at, subject = context.state.problem_seen_at, f"{kind} {source.bot_id or ''}"
    if subject not in seen_at:
        if len(seen_at) >= _MAX_BOTS:
            return
        alert = Alert(
            kind="data_quality",
            title=f"{title} on {source.bot_id}" if source.bot_id else title,
            detail=detail,
            since=context.state.now,
            bot_id=source.bot_id,
            examples=[source.dialog_id] if source.dialog_id else [],
        )
        context.fire(subject, alert)
    seen_at[subject] = context.state.now
