"""The roster, suggested agents, the kill switch, alerts and supervisors' latest handoffs."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence

from msgspec import Struct

from turnwatch_core.bot_limits import BotLimit, is_bot_allowed
from turnwatch_core.records import Action, Agent, Alert, Controls, DialogStatus, Record
from turnwatch_streams.coordinator.roster import is_free, select_best_agent

TeamRecord = Agent | Alert | Controls
# Languages are senders' free text, so there could be as many kinds of dialog as dialogs.
_MAX_SUGGESTIONS = 200
_HAND_OFF_RETENTION_SECONDS = 60


class Suggestion(Struct):
    """Who would get a dialog of this topic and language that `holder` (None: the bot) has."""

    category: str | None
    language: str | None
    holder: str | None
    agent_id: str | None


class TeamView(Struct):
    agents: list[Agent]
    suggestions: list[Suggestion]
    alerts: list[Alert]
    kill_switch: bool | None  # None until it has been read
    hand_offs: list[Action]  # so that a dialog's claimant can be told


class TeamState:
    def __init__(self) -> None:
        self.stored: list[TeamRecord] = []
        self._from_feed: dict[tuple[type, str], TeamRecord] = {}
        self._hand_offs: deque[Action] = deque(maxlen=100)

    def apply_records(self, records: Sequence[Record]) -> None:
        _keep_newest(self._from_feed, records)
        for record in records:
            if isinstance(record, Action) and record.kind == "hand_off" and not record.refusal:
                self._hand_offs.append(record)

    def build_view(
        self, dialogs: Iterable[DialogStatus], now: float, bots: BotLimit = None
    ) -> TeamView:
        """`dialogs` are the open ones of `bots`."""
        hand_offs = [
            action for action in self._hand_offs if now - action.at < _HAND_OFF_RETENTION_SECONDS
        ]
        if bots is not None:
            dialogs = list(dialogs)
            keys = {(dialog.dialog_id, dialog.episode) for dialog in dialogs}
            hand_offs = [
                action for action in hand_offs if (action.dialog_id, action.episode) in keys
            ]
        newest = dict(self._from_feed)
        _keep_newest(newest, self.stored)
        records = newest.values()
        agents = [record for record in records if isinstance(record, Agent) and not record.removed]
        alerts = [
            record
            for record in records
            if isinstance(record, Alert)
            and record.state == "firing"
            and is_bot_allowed(record.bot_id, bots)
        ]
        return TeamView(
            sorted(agents, key=lambda agent: agent.agent_id),
            _build_suggestions(agents, dialogs),
            sorted(alerts, key=lambda alert: (-alert.since, alert.alert_id)),
            next((record.kill_switch for record in records if isinstance(record, Controls)), None),
            hand_offs,
        )


def _keep_newest(newest: dict[tuple[type, str], TeamRecord], records: Iterable[Record]) -> None:
    for record in records:
        if isinstance(record, TeamRecord):
            key = type(record), _get_record_key(record)
            if key not in newest or newest[key].revision < record.revision:
                newest[key] = record


def _get_record_key(record: TeamRecord) -> str:
    if isinstance(record, Agent):
        return record.agent_id
    return record.alert_id if isinstance(record, Alert) else ""


def _build_suggestions(agents: list[Agent], dialogs: Iterable[DialogStatus]) -> list[Suggestion]:
    """One for each kind of dialog: a change of load must not resend every row."""
    kinds = Counter(
        (dialog.category, dialog.language, dialog.agent_id if dialog.with_human else None)
        for dialog in dialogs
        if not dialog.with_human or dialog.risk >= dialog.threshold
    )
    free = list(filter(is_free, agents))
    suggestions = []
    for (category, language, holder), _ in kinds.most_common(_MAX_SUGGESTIONS):
        others = (agent for agent in free if agent.agent_id != holder)
        best = select_best_agent(others, {category: 1.0} if category else {}, language)
        suggestions.append(Suggestion(category, language, holder, best.agent_id if best else None))
    return sorted(suggestions, key=repr)
