"""Finding and exporting all that is stored about one customer or dialog."""

from collections.abc import Collection
from typing import Any

from turnwatch_storage.database import Database
from turnwatch_storage.erasure import KEY_EXPRESSIONS

_MAX_TURN_IDS = 20_000  # keeps a command within one Kafka record
_COPIES = ("recent_dialogs",)

OtherBots = dict[str, dict[str, list[int]]]  # by dialog id and bot id: the episodes


def list_customer_dialogs(database: Database, pseudonyms: Collection[str]) -> list[str]:
    """Also those whose `dialog_id` is the customer's number or address, as on SMS."""
    sql = """
        SELECT dialog_id FROM turns WHERE customer_id IN %(ids)s OR dialog_id IN %(ids)s
        UNION DISTINCT
        SELECT JSONExtractString(value, 'dialog_id') FROM dead_letters
        WHERE JSONExtractString(value, 'customer_id') IN %(ids)s
    """
    return sorted(dialog_id for (dialog_id,) in database.execute(sql, {"ids": list(pseudonyms)}))


def find_other_bots(
    database: Database, dialog_ids: Collection[str], pseudonyms: Collection[str]
) -> OtherBots:
    """The bots that use one of `dialog_ids`, under which they served none of `pseudonyms`."""
    sql = """
        SELECT dialog_id, bot_id, groupArray(episode) FROM dialogs FINAL
        WHERE dialog_id IN %(ids)s AND NOT has(%(customers)s, dialog_id)
            AND bot_id IS NOT NULL
        GROUP BY dialog_id, bot_id
        HAVING NOT max((episode, dialog_id) IN (
            SELECT episode, dialog_id FROM turns
            WHERE dialog_id IN %(ids)s AND has(%(customers)s, ifNull(customer_id, ''))
        ))
    """
    parameters = {"ids": list(dialog_ids), "customers": list(pseudonyms)}
    found: OtherBots = {dialog_id: {} for dialog_id in dialog_ids}
    for dialog_id, other_id, episodes in database.execute(sql, parameters) if found else ():
        found[dialog_id][other_id] = episodes
    return found


def list_stored_dialogs(database: Database, dialog_ids: Collection[str]) -> list[str]:
    """Those of `dialog_ids` of which any table has a row."""
    sql = " UNION DISTINCT ".join(
        f"SELECT DISTINCT {id_sql} FROM {table} WHERE {id_sql} IN %(ids)s"
        for table, (id_sql, _) in KEY_EXPRESSIONS.items()
    )
    return sorted(dialog_id for (dialog_id,) in database.execute(sql, {"ids": list(dialog_ids)}))


def list_turn_ids(database: Database, dialog_ids: Collection[str]) -> dict[str, list[str]]:
    sql = f"""
        SELECT dialog_id, groupUniqArray({_MAX_TURN_IDS})(turn_id) FROM turns
        WHERE dialog_id IN %(ids)s GROUP BY dialog_id
    """
    return dict(database.execute(sql, {"ids": list(dialog_ids)}))


def export_dialogs(database: Database, dialogs: OtherBots) -> dict[str, list[Any]]:
    """By table, every row that an erasure of these dialogs would delete."""
    spared = [
        [number for numbers in bots.values() for number in numbers] for bots in dialogs.values()
    ]
    return {
        table: database.select(
            dict,
            f"SELECT * FROM {table} FINAL WHERE {id_sql} IN %(ids)s "
            f"AND NOT has(%(spared)s[indexOf(%(ids)s, {id_sql})], {episode_sql}) "
            f"ORDER BY {id_sql}, {episode_sql}{', turn' * (table == 'turns')}",
            ids=list(dialogs),
            spared=spared or [[]],
        )
        for table, (id_sql, episode_sql) in KEY_EXPRESSIONS.items()
        if table not in _COPIES
    }
