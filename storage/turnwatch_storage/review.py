"""Closed dialogs that await a label, and what the labels of each source say."""

from typing import NamedTuple

from turnwatch_core.records import DialogStatus
from turnwatch_storage.database import Database
from turnwatch_storage.queries import build_outcomes_sql

_REVIEW_DAYS = 30
_IS_RATED = "coalesce(outcome, satisfaction) IS NOT NULL"
_IS_FAILED = "(ifNull(outcome, '') = 'not_solved' OR ifNull(satisfaction, '') = 'unsatisfied')"
_IS_BY_PERSON = "ifNull(label_source, 'person') NOT IN ('system', 'judge')"
_IS_RECENT = f"episode > toUnixTimestamp(now()) - {_REVIEW_DAYS * 86_400}"
_OF_BOT = "(%(bot_id)s IS NULL OR ifNull(bot_id, '') = %(bot_id)s)"
# Feedback goes to a dialog's latest episode, so no earlier one can be labelled.
_LATEST_CLOSED = f"""
    SELECT * FROM (
        SELECT * FROM dialogs FINAL WHERE {_IS_RECENT} AND {_OF_BOT}
        ORDER BY episode DESC LIMIT 1 BY dialog_id, bot_id
    ) WHERE state = 'closed' AND turn_count > 1
"""


class Agreement(NamedTuple):
    """Counts of the dialogs that both a person and the judge have labelled."""

    compared: int
    agreed: int
    person_failed: int
    judge_failed: int


def list_unreviewed_dialogs(
    database: Database, bot_id: str | None, limit: int
) -> list[DialogStatus]:
    """The latest that no person has labelled."""
    sql = f"""
        {_LATEST_CLOSED} AND (dialog_id, episode) NOT IN (
            SELECT dialog_id, episode FROM ({_build_rated_sql(_IS_BY_PERSON)})
        ) ORDER BY episode DESC, dialog_id LIMIT %(limit)s
    """
    return database.select(DialogStatus, sql, bot_id=bot_id, limit=limit)


def has_later_episode(database: Database, dialog: DialogStatus) -> bool:
    sql = f"SELECT 1 FROM dialogs WHERE dialog_id = %(id)s AND episode > %(episode)s AND {_OF_BOT}"
    parameters = {"id": dialog.dialog_id, "episode": dialog.episode, "bot_id": dialog.bot_id}
    return bool(database.execute(sql, parameters))


def count_sample_failures(database: Database, bot_id: str | None) -> tuple[int, int]:
    """How many recent dialogs were reviewed as a random sample, and how many of them failed."""
    sql = f"""
        SELECT count(), countIf(failed) FROM ({_build_rated_sql("label_source = 'sample'")})
        WHERE (dialog_id, episode) IN (
            SELECT dialog_id, episode FROM dialogs WHERE {_IS_RECENT} AND {_OF_BOT}
        )
    """
    [(labelled, failed)] = database.execute(sql, {"bot_id": bot_id})
    return labelled, failed


def count_judge_agreement(database: Database, bot_id: str | None) -> Agreement:
    sql = f"""
        SELECT count(), countIf(person.failed = judge.failed),
            countIf(person.failed), countIf(judge.failed)
        FROM ({_build_rated_sql(_IS_BY_PERSON)}) AS person
        JOIN ({_build_rated_sql("label_source = 'judge'")}) AS judge USING (dialog_id, episode)
        WHERE (dialog_id, episode) IN (
            SELECT dialog_id, episode FROM dialogs WHERE {_IS_RECENT} AND {_OF_BOT}
        )
    """
    return Agreement(*database.execute(sql, {"bot_id": bot_id})[0])


def _build_rated_sql(source_condition: str) -> str:
    outcomes = build_outcomes_sql(f"time > now() - INTERVAL {_REVIEW_DAYS} DAY", source_condition)
    return f"SELECT dialog_id, episode, {_IS_FAILED} AS failed FROM ({outcomes}) WHERE {_IS_RATED}"


def count_judge_requests(database: Database) -> int:
    """Since midnight UTC, by all gateways."""
    sql = "SELECT count() FROM judge_requests WHERE time >= toStartOfDay(now('UTC'))"
    return int(database.execute(sql)[0][0])


def find_unjudged_dialog(database: Database, *, is_labelled: bool) -> DialogStatus | None:
    """A random one of the last day. `is_labelled` prefers one that a person has labelled."""
    sql = f"""
        {_LATEST_CLOSED} AND episode > toUnixTimestamp(now()) - 86400
            AND sipHash64(dialog_id, episode) NOT IN (SELECT dialog_hash FROM judge_requests)
        ORDER BY (dialog_id, episode) IN (
            SELECT dialog_id, episode FROM ({_build_rated_sql(_IS_BY_PERSON)})
        ) = %(is_labelled)s DESC, rand() LIMIT 1
    """
    found = database.select(DialogStatus, sql, bot_id=None, is_labelled=is_labelled)
    return next(iter(found), None)


def add_judge_request(database: Database, dialog: DialogStatus) -> None:
    sql = "INSERT INTO judge_requests SELECT now(), sipHash64(%(id)s, toUInt32(%(episode)s))"
    database.execute(sql, {"id": dialog.dialog_id, "episode": dialog.episode})
