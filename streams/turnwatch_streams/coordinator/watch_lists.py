"""Changing the watch lists, and alerting on their matches."""

from turnwatch_core.messages import RemoveWatchList, SetWatchList, WatchMatch
from turnwatch_core.records import Alert, WatchLists
from turnwatch_core.watch_lists.definitions import MAX_TOTAL_CHARACTERS, MAX_WATCH_LISTS
from turnwatch_streams.coordinator.context import CoordinatorContext

_MAX_EXAMPLES = 20
_RESOLVE_AFTER_SECONDS = 300


def apply_command(
    context: CoordinatorContext, command: SetWatchList | RemoveWatchList
) -> str | None:
    """Returns the refusal, if any."""
    lists = {watch_list.name: watch_list for watch_list in context.state.watch_lists.lists}
    if isinstance(command, SetWatchList):
        lists[command.watch_list.name] = command.watch_list
    elif lists.pop(command.name, None) is None:
        return f"no watch list is named {command.name}"
    if len(lists) > MAX_WATCH_LISTS:
        return f"there are {MAX_WATCH_LISTS} watch lists already"
    if sum(len(text) for one in lists.values() for text in one.sentences) > MAX_TOTAL_CHARACTERS:
        return f"the watch lists would hold over {MAX_TOTAL_CHARACTERS:,} characters"
    context.state.watch_lists = WatchLists(list(lists.values()))
    context.publish(context.state.watch_lists)
    context.output.broadcasts.append(context.state.watch_lists)
    resolve_quiet_alerts(context)
    return None


def report_match(context: CoordinatorContext, match: WatchMatch) -> None:
    """One alert for each run of matches, so that a busy list pages once."""
    state, key = context.state, _get_alert_key(match.name)
    watch_list = next((one for one in state.watch_lists.lists if one.name == match.name), None)
    if watch_list is None or context.is_closed(match.dialog_id, match.episode):
        return  # it was removed meanwhile, or this is a replay
    firing = state.alerts.get(key)
    earlier = [one for one in firing.examples if one != match.dialog_id] if firing else []
    state.watch_matched_at[match.name] = state.now
    alert = Alert(
        kind="watch",
        title=f"The watch list {match.name} has matched",
        detail="The examples are the latest dialogs that matched it.",
        since=firing.since if firing else state.now,
        bot_id=watch_list.bot_id,
        examples=[match.dialog_id, *earlier][:_MAX_EXAMPLES],
        evidence={"watch_list": match.name},
    )
    context.fire(key, alert)


def resolve_quiet_alerts(context: CoordinatorContext) -> None:
    state = context.state
    alerting = {one.name for one in state.watch_lists.lists if one.action == "alert"}
    for name, matched_at in list(state.watch_matched_at.items()):
        if name not in alerting or state.now - matched_at >= _RESOLVE_AFTER_SECONDS:
            del state.watch_matched_at[name]
            context.resolve(_get_alert_key(name))


def _get_alert_key(name: str) -> str:
    return f"watch list {name}"
