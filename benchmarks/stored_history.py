"""Synthetic traffic, generated inside ClickHouse: a busy day, and the dialogs open now."""

from turnwatch_storage.database import Database

TURNS_PER_DIALOG = 10
DIALOGS_PER_DAY = 1_000_000

_DIALOGS = """
    SELECT number, lower(hex(MD5(concat('{name}', toString(number))))) AS dialog_id,
        {started_at} AS started_at, toUInt32(started_at) AS episode,
        concat('bot-', toString(number % 8)) AS bot_id,
        concat('v', toString(number % 3)) AS bot_version,
        concat('queue-', toString(number % 5)) AS queue,
        concat('topic-', toString(number % 12)) AS category,
        'model-1' AS model_version, 'chat' AS channel,
        ['the customer repeated a question'] AS reasons
    FROM numbers({count})
"""
_SHARED = "dialog_id, episode, bot_id, bot_version, queue, category, model_version, reasons"
_RISK = "pow(cityHash64(dialog_id, {turn}) % 1000 / 1000, 4)"
_TEXT = "concat('I am still waiting for my order, the reference is ', dialog_id)"


def add_history(database: Database, now: float, count: int) -> None:
    """Closed dialogs at a steady rate. The higher their numbers, the older they are."""
    started_at = f"{now} - 120 - number * {86_400 / DIALOGS_PER_DAY}"
    dialogs = _DIALOGS.format(name="closed", started_at=started_at, count=count)
    _add_turns(database, dialogs)
    _add_status(database, dialogs, TURNS_PER_DIALOG, "closed")
    _add_handoffs(database, dialogs)
    database.execute(f"""
        INSERT INTO labels (dialog_id, episode, arrival, outcome, satisfaction, nps)
        SELECT dialog_id, if(number % 30 = 0, 0, episode), started_at + 110,
            if(number % 4 = 0, 'not_solved', 'solved'), 'met', number % 11
        FROM ({dialogs}) WHERE number % 3 = 0
    """)


def add_open_dialogs(database: Database, now: float, count: int) -> None:
    """Each turn's status is an insert of its own, as in life."""
    started_at = f"{now} - 100 - number * {120 / count}"
    dialogs = _DIALOGS.format(name="open", started_at=started_at, count=count)
    _add_turns(database, dialogs)
    _add_handoffs(database, dialogs)
    for revision in range(1, TURNS_PER_DIALOG + 1):
        _add_status(database, dialogs, revision, "open")


def _add_turns(database: Database, dialogs: str) -> None:
    database.execute(f"""
        INSERT INTO turns ({_SHARED}, turn_id, revision, turn, arrival, role, text, activity,
            status, risk, sentiment, unknown_words, handoff, stored_at)
        SETTINGS insert_allow_materialized_columns = 1
        SELECT {_SHARED}, toString(turn), 1, turn, started_at + 10 * turn,
            if(turn % 2, 'user', 'bot'), {_TEXT}, concat('step-', toString((number + turn) % 40)),
            'ok', {_RISK.format(turn="turn")}, 0, 0.02, number % 10 = 0 AND turn = 7,
            started_at + 10 * turn + 0.2
        FROM ({dialogs}) ARRAY JOIN range({TURNS_PER_DIALOG}) AS turn
    """)


def _add_status(database: Database, dialogs: str, turns: int, state: str) -> None:
    database.execute(f"""
        INSERT INTO dialogs ({_SHARED}, channel, revision, started_at, updated_at, state,
            turn_count, risk, peak_risk, threshold, trend, last_message, handoffs)
        SELECT {_SHARED}, channel, {turns}, started_at, started_at + {10 * turns}, '{state}',
            {turns}, trend[-1], arrayMax(trend), 0.8,
            arrayMap(turn -> {_RISK.format(turn="turn")}, range({turns})) AS trend,
            {_TEXT}, number % 10 = 0
        FROM ({dialogs})
    """)


def _add_handoffs(database: Database, dialogs: str) -> None:
    database.execute(f"""
        INSERT INTO handoffs (handoff_id, dialog_id, episode, ordinal, turn, trigger, requested_at,
            status, risk, reasons, channel, bot_id, queue, recent_turns, transferred_at, delivery)
        SELECT dialog_id, dialog_id, episode, 1, 7, 'risk', started_at + 70,
            'transferred', 0.9, reasons, channel, bot_id, queue,
            toJSONString(arrayWithConstant(8,
                map('dialog_id', dialog_id, 'role', 'user', 'text', {_TEXT}))),
            started_at + 72, 'delivered'
        FROM ({dialogs}) WHERE number % 10 = 0
    """)
