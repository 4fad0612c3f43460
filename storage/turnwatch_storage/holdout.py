"""The two arms of the holdout trial, for each bot."""

from msgspec import Struct, field

from turnwatch_storage.database import Database
from turnwatch_storage.figures import Scope, build_facts_sql

_IN_PERIOD = "occurred_at >= ifNull(%(since)s, 0) AND occurred_at < ifNull(%(until)s, inf)"
_BOT_DAY = "(ifNull(bot_id, ''), intDiv(episode, 86400))"
# Only days on which a bot had a holdout count: other live days have no control group.
IS_IN_TRIAL = f"""
    mode != 'shadow' AND {_BOT_DAY} IN (
        SELECT {_BOT_DAY} FROM dialogs WHERE state = 'closed' AND mode = 'holdout' AND {_IN_PERIOD}
    )
"""


class Arm(Struct):
    """Counts of the dialogs whose scores called for a handoff."""

    flagged: int = 0
    transferred: int = 0
    labelled: int = 0
    failed: int = 0  # for the customer, whoever served them


class BotArms(Struct):
    bot_id: str | None
    dialogs: int = 0  # flagged or not
    live: Arm = field(default_factory=Arm)
    holdout: Arm = field(default_factory=Arm)


class _Row(Struct):
    bot_id: str | None
    mode: str
    dialogs: int
    counts: tuple[int, int, int, int]  # the fields of `Arm`


def count_arms(database: Database, since: float = 0, until: float = 2**32) -> list[BotArms]:
    scope = Scope(
        f"{_IN_PERIOD} AND {IS_IN_TRIAL}",
        "episode >= toUInt32(%(since)s)",
        "toDateTime(toUInt32(%(since)s))",
    )
    sql = f"""
        SELECT bot_id, mode, count() AS dialogs,
            (countIf(flagged), countIf(flagged AND transferred), countIf(flagged AND labelled),
                countIf(flagged AND ended_badly)) AS counts
        FROM ({build_facts_sql(scope)}) GROUP BY bot_id, mode ORDER BY bot_id
    """
    bots: dict[str | None, BotArms] = {}
    for row in database.select(_Row, sql, since=since, until=until):
        arms = bots.setdefault(row.bot_id, BotArms(row.bot_id))
        arms.dialogs += row.dialogs
        setattr(arms, row.mode, Arm(*row.counts))
    return list(bots.values())
