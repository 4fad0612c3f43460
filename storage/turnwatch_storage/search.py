"""Searching the dialogs that have ended, newest first by the time at which they took place."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from turnwatch_core.errors import InputError
from turnwatch_core.events import Channel, Labels, Outcome
from turnwatch_core.records import DialogStatus
from turnwatch_storage import figures
from turnwatch_storage.database import Database
from turnwatch_storage.holdout import IS_IN_TRIAL
from turnwatch_storage.queries import build_outcomes_sql
from turnwatch_storage.subject_regions import SubjectRegion

HandoffFilter = Literal[
    "none", "any", "shadow", "transferred", "picked_up", "cancelled", "abandoned"
]
TrialArm = Literal["live", "holdout"]
SortKey = tuple[float, str, int]  # `occurred_at`, `dialog_id` and `episode`

_MAX_TERMS = 8
_IDS_PER_QUERY = 100  # keeps a query under the server's size limit
_MATCH_CONTEXT_LENGTH, _MATCH_LENGTH = 16, 200
# A page is usually filled from the newest dialogs, so the search goes back in growing windows.
_WINDOW_ENDS_SECONDS = (0, 86_400, 6 * 86_400, 24 * 86_400, math.inf)
_SORT_KEY = "occurred_at DESC, dialog_id DESC, episode DESC"
_EQUALITY_FILTERS = ("bot_id", "bot_version", "channel", "queue", "category")
_HANDOFF_CONDITIONS: dict[HandoffFilter, str] = {
    "shadow": "status = 'shadow'",
    "transferred": "status = 'transferred'",
    "picked_up": "picked_up_at IS NOT NULL",
    "cancelled": "status = 'cancelled'",
    "abandoned": "status = 'abandoned'",
}
_NAMED_CONDITIONS = {
    "prompt": (figures.build_prompts_sql, "name = %(prompt)s"),
    "failed_prompt": (figures.build_failed_prompts_sql, "name = %(failed_prompt)s"),
    "tool": (figures.build_tool_calls_sql, "name = %(tool)s"),
    "failed_tool": (figures.build_tool_calls_sql, "name = %(failed_tool)s AND is_error"),
}
# The expression of the index `by_bigrams`. It skips granules; ILIKE is the quicker within the rest.
_INDEXED_TEXT = "lowerUTF8(ifNull(text, ''))"
_IN_WINDOW = "episode BETWEEN %(first_episode)s AND %(last_episode)s"


class DialogFilter(Struct, frozen=True, kw_only=True):
    text: str | None = None  # words and "quoted phrases", each of which some turn must contain
    dialog_id: str | None = None  # an alternative to `text`
    bot_id: str | None = None
    bot_version: str | None = None
    channel: Channel | None = None
    queue: str | None = None
    category: str | None = None
    reason: str | None = None  # given for any turn
    tag: str | None = None  # a watch list's name
    outcome: Outcome | None = None
    handoff: HandoffFilter | None = None
    since: float | None = None
    until: float | None = None  # exclusive
    # The rest select the dialogs behind a number in Insights.
    bots: list[str] | None = None  # any of these
    has_bot_id: bool | None = None
    condition: figures.Condition | None = None
    prompt: str | None = None  # the bot said it
    failed_prompt: str | None = None
    tool: str | None = None  # the bot called it
    failed_tool: str | None = None
    subject: SubjectRegion | None = None
    arm: TrialArm | None = None  # the flagged dialogs on that side of the holdout trial


class FoundDialog(NamedTuple):
    status: DialogStatus
    labels: Labels
    match: str | None  # from the first turn that contains the longest term


def get_sort_key(dialog: DialogStatus) -> SortKey:
    assert dialog.occurred_at is not None  # the column has a default
    return dialog.occurred_at, dialog.dialog_id, dialog.episode


def find_dialogs(
    database: Database, dialog_filter: DialogFilter, limit: int, after: SortKey | None = None
) -> list[DialogStatus]:
    """Fewer than `limit` only if there are no more."""
    search = _Search(database, dialog_filter)
    found: dict[tuple[str, int], DialogStatus] = {}
    for window in search.iter_windows(after):
        # Rows of one dialog that are not merged yet make a batch yield fewer dialogs than rows.
        while True:
            row_limit = limit - len(found)
            rows = search.select_rows(window, after, row_limit)
            for row in rows:
                found.setdefault((row.dialog_id, row.episode), row)
                after = get_sort_key(row)
            if len(found) == limit:
                return list(found.values())
            if len(rows) < row_limit:
                break
    return list(found.values())


def count_dialogs(database: Database, dialog_filter: DialogFilter) -> int:
    search = _Search(database, dialog_filter)
    return sum(map(search.count_rows, search.iter_windows(None, (0, math.inf))))


def add_details(
    database: Database, dialogs: Sequence[DialogStatus], text: str | None
) -> Iterator[FoundDialog]:
    terms = _split_terms(text)
    for start in range(0, len(dialogs), _IDS_PER_QUERY):
        batch = dialogs[start : start + _IDS_PER_QUERY]
        labels = _select_labels(database, batch)
        matches = _select_matches(database, batch, terms[0]) if terms else {}
        for dialog in batch:
            key = dialog.dialog_id, dialog.episode
            yield FoundDialog(dialog, labels.get(key, Labels()), matches.get(key))


def list_filter_values(database: Database) -> dict[str, list[str]]:
    """What the stored dialogs hold, for each filter of free text."""
    columns = [f"arraySort(groupUniqArray({name})) AS {name}" for name in ("bot_id", "bot_version")]
    columns.append("arraySort(groupUniqArrayArray(reasons)) AS reason")
    columns.append("arraySort(groupUniqArrayArray(tags)) AS tag")
    [values] = database.select(dict[str, list[str]], f"SELECT {', '.join(columns)} FROM dialogs")
    return values


class _Search:
    def __init__(self, database: Database, dialog_filter: DialogFilter) -> None:
        self._database = database
        self._filter = dialog_filter
        terms = _split_terms(dialog_filter.text)
        self._patterns = {f"term_{index}": _build_pattern(term) for index, term in enumerate(terms)}
        self._parameters = msgspec.structs.asdict(dialog_filter) | self._patterns
        del self._parameters["subject"]
        conditions = ["state = 'closed'", "occurred_at >= %(start)s", "occurred_at < %(end)s"]
        conditions += [
            f"{name} = %({name})s"
            for name in _EQUALITY_FILTERS
            if self._parameters[name] is not None
        ]
        if dialog_filter.tag is not None:
            conditions.append("has(tags, %(tag)s)")
        if dialog_filter.handoff:
            conditions.append("handoffs = 0" if dialog_filter.handoff == "none" else "handoffs > 0")
        if dialog_filter.bots:
            conditions.append("bot_id IN %(bots)s")
        if dialog_filter.has_bot_id is not None:
            conditions.append("(ifNull(bot_id, '') != '') = %(has_bot_id)s")
        if dialog_filter.arm:
            conditions.append(f"flagged AND mode = %(arm)s AND {IS_IN_TRIAL}")
        self._own_condition = " AND ".join(conditions)  # those on `dialogs` alone

    def iter_windows(
        self, after: SortKey | None, ends_seconds: Sequence[float] = _WINDOW_ENDS_SECONDS
    ) -> Iterator[dict[str, float]]:
        """Those with candidates. Each has their range of episodes, which leads other keys."""
        [(newest,)] = self._database.execute("SELECT max(occurred_at) FROM dialogs")
        newest = min(newest, after[0]) if after else newest
        until = math.inf if self._filter.until is None else self._filter.until
        end = min(math.nextafter(newest, math.inf), until)
        sql = f"""
            SELECT minOrNull(episode), max(episode), toUInt32(min(started_at))
            FROM dialogs WHERE {self._own_condition}
        """
        for near_seconds, far_seconds in pairwise(ends_seconds):
            since = -math.inf if self._filter.since is None else self._filter.since
            window = {"start": max(end - far_seconds, since), "end": end - near_seconds}
            if window["start"] >= window["end"]:
                return
            [(first, last, arrival)] = self._database.execute(sql, self._parameters | window)
            if first is not None:
                yield window | {
                    "first_episode": first,
                    "last_episode": last,
                    "first_arrival": arrival,
                }

    def count_rows(self, window: dict[str, float]) -> int:
        conditions = " AND ".join([self._own_condition, *self._iter_joined_conditions()])
        sql = f"SELECT uniqExact(episode, dialog_id) FROM dialogs WHERE {conditions}"
        [(count,)] = self._database.execute(sql, self._parameters | window)
        return int(count)

    def select_rows(
        self, window: dict[str, float], after: SortKey | None, limit: int
    ) -> list[DialogStatus]:
        conditions = [self._own_condition, *self._iter_joined_conditions()]
        if after:
            conditions.append("(occurred_at, dialog_id, episode) < %(after)s")
        sql = f"""
            SELECT * FROM dialogs WHERE {" AND ".join(conditions)}
            ORDER BY {_SORT_KEY}, revision DESC LIMIT %(limit)s
        """
        parameters = self._parameters | window | {"after": after, "limit": limit}
        return self._database.select(DialogStatus, sql, **parameters)

    def _iter_joined_conditions(self) -> Iterator[str]:
        if self._patterns:
            # Each term is sought only in the dialogs that hold the longer ones.
            condition = _IN_WINDOW
            for name in self._patterns:
                contains = f"text ILIKE %({name})s AND {_INDEXED_TEXT} LIKE %({name})s"
                condition = _build_membership("turns", f"{condition} AND {contains}")
            yield f"(dialog_id = %(dialog_id)s OR {condition})"
        if self._filter.reason is not None:
            yield _build_membership("turns", f"{_IN_WINDOW} AND has(reasons, %(reason)s)")
        if self._filter.handoff in _HANDOFF_CONDITIONS:
            condition = _HANDOFF_CONDITIONS[self._filter.handoff]
            yield _build_membership("handoffs FINAL", f"{_IN_WINDOW} AND {condition}")
        if self._filter.outcome:
            candidates = f"SELECT dialog_id FROM dialogs WHERE {self._own_condition}"
            outcomes = build_outcomes_sql(f"dialog_id IN ({candidates})")
            yield _build_membership(f"({outcomes})", "outcome = %(outcome)s")
        yield from self._iter_insight_conditions()

    def _iter_insight_conditions(self) -> Iterator[str]:
        scope = figures.Scope(self._own_condition, _IN_WINDOW, "toDateTime(%(first_arrival)s)")
        if self._filter.condition:
            yield _build_membership(f"({figures.build_facts_sql(scope)})", self._filter.condition)
        for name, (build_sql, condition) in _NAMED_CONDITIONS.items():
            if self._parameters[name] is not None:
                yield _build_membership(f"({build_sql(scope)})", condition)
        if self._filter.subject:
            condition = self._filter.subject.build_condition_sql()
            yield _build_membership("dialog_traces FINAL", f"{_IN_WINDOW} AND {condition}")


def _build_membership(table: str, condition: str) -> str:
    return f"(episode, dialog_id) IN (SELECT episode, dialog_id FROM {table} WHERE {condition})"


def _split_terms(text: str | None) -> list[str]:
    """The longest first, as it is usually the rarest."""
    matches = re.finditer(r'"([^"]+)"|[^\s"]+', (text or "").lower())
    terms = dict.fromkeys(match[1] or match[0] for match in matches)
    if len(terms) > _MAX_TERMS:
        raise InputError(f"parameter `q`: over {_MAX_TERMS} terms; put a phrase in double quotes")
    return sorted(terms, key=len, reverse=True)


def _build_pattern(term: str) -> str:
    return "%" + re.sub(r"[%_\\]", r"\\\g<0>", term) + "%"


def _select_labels(
    database: Database, dialogs: Sequence[DialogStatus]
) -> dict[tuple[str, int], Labels]:
    sql = build_outcomes_sql("dialog_id IN %(ids)s")
    rows = database.select(dict[str, Any], sql, ids=[dialog.dialog_id for dialog in dialogs])
    return {(row["dialog_id"], row["episode"]): msgspec.convert(row, Labels) for row in rows}


def _select_matches(
    database: Database, dialogs: Sequence[DialogStatus], term: str
) -> dict[tuple[str, int], str]:
    sql = f"""
        WITH positionCaseInsensitiveUTF8(text, %(term)s) AS match_start,
            greatest(1, match_start - {_MATCH_CONTEXT_LENGTH}) AS start
        SELECT dialog_id, episode,
            argMin(if(start > 1, '…', '') || substringUTF8(text, start, {_MATCH_LENGTH}), arrival)
        FROM turns WHERE (episode, dialog_id) IN %(keys)s AND text ILIKE %(pattern)s
        GROUP BY dialog_id, episode
    """
    keys = [(dialog.episode, dialog.dialog_id) for dialog in dialogs]
    rows = database.execute(sql, {"keys": keys, "term": term, "pattern": _build_pattern(term)})
    return {(dialog_id, episode): match for dialog_id, episode, match in rows}
