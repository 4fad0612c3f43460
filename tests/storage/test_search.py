"""The search of ended dialogs, against a plain reading of its definition."""

import time

import pytest
from msgspec.structs import replace

from turnwatch_core.errors import InputError
from turnwatch_core.events import Labels, Turn
from turnwatch_core.records import DialogStatus, Handoff, Labelled, ScoredTurn
from turnwatch_core.scoring import Prediction
from turnwatch_storage import search
from turnwatch_storage.database import Database
from turnwatch_storage.schema import migrate
from turnwatch_storage.search import DialogFilter
from turnwatch_storage.writer import Writer

NOW = int(time.time())
TEXTS = ["I want a REFUND", "100% wrong_item \\ it's", "我的订单没到", "Où est l'ÉTÉ", "طلبي", None]
AGES_DAYS = [0, 0, 0.5, 1, 3, 6, 30, 400]  # in and on the edges of the search's windows


def build_dialog(index):
    """The status, texts, reasons, outcome and handoff status. All are stored today."""
    status = DialogStatus(
        f"dialog-{index % 30}",
        NOW - 100 + index,
        NOW - 100.0 + index,
        NOW,
        revision=2,
        state="open" if index % 11 == 10 else "closed",
        bot_id=f"bot-{index % 2}",
        handoffs=int(index % 4 > 1),
        occurred_at=NOW - AGES_DAYS[index % 8] * 86_400.0,
    )
    texts = [TEXTS[index % 6], TEXTS[index % 5]]
    outcome = [None, "solved", "not_solved"][index % 3]
    handoff = [None, None, "shadow", "abandoned"][index % 4]
    return status, texts, ["a loop"] if index % 7 == 0 else [], outcome, handoff


DIALOGS = list(map(build_dialog, range(48)))


@pytest.fixture(scope="module")
def database(clickhouse):
    database = Database(f"{clickhouse.url}_search")
    migrate(database, retention_days=90)
    records = []
    for status, texts, reasons, outcome, handoff in DIALOGS:
        key = {"dialog_id": status.dialog_id, "episode": status.episode}
        for position, text in enumerate(texts):
            turn = Turn(dialog_id=status.dialog_id, role="user", text=text, turn_id=f"{position}")
            prediction = Prediction(0.1, reasons=[] if position else reasons)
            records.append(
                ScoredTurn(replace(turn, arrival=NOW), status.episode, 0, position, prediction)
            )
        for delay, value in [(0, "partially_solved"), (0.5, outcome)] if outcome else []:
            records.append(
                Labelled(**key, arrival=status.episode + delay, labels=Labels(outcome=value))
            )
        if handoff:
            fields = {"ordinal": 1, "turn": 0, "trigger": "risk", "requested_at": NOW, "risk": 0.9}
            records.append(Handoff(**key, **fields, handoff_id="x", status=handoff))
    statuses = [status for status, *_ in DIALOGS]
    Writer(database).write([*records, *(replace(status, revision=1) for status in statuses)])
    Writer(database).write(statuses)
    return database


def list_expected(
    terms, bot_id=None, reason=None, outcome=None, handoff=None, since=None, until=None
):
    keys = [
        search.get_sort_key(status)
        for status, texts, reasons, dialog_outcome, dialog_handoff in DIALOGS
        if status.state == "closed"
        and all(any(term.lower() in (text or "").lower() for text in texts) for term in terms)
        and bot_id in (None, status.bot_id)
        and reason in (None, *reasons)
        and outcome in (None, dialog_outcome)
        and handoff in (None, dialog_handoff, "any" if dialog_handoff else "none")
        and (since is None or status.occurred_at >= since)
        and (until is None or status.occurred_at < until)
    ]
    return sorted(keys, reverse=True)


@pytest.mark.parametrize(
    ("terms", "fields"),
    [
        *(([term], {}) for term in ["refun", "want a", "%", "_", "\\", "订单", "été", "طلب"]),
        *(([term], {}) for term in ["0% w", "g_i", "m \\ i", "没", "où"]),
        (["it's", "refund"], {}),
        ([], {"bot_id": "bot-1"}),
        ([], {"reason": "a loop"}),
        ([], {"outcome": "solved", "handoff": "none"}),
        ([], {"handoff": "abandoned"}),
        ([], {"handoff": "any", "since": NOW - 86_400}),
        ([], {"since": NOW - 30 * 86_400, "until": NOW - 86_400}),
    ],
)
def test_pages_hold_each_matching_dialog_once_in_order(database, terms, fields):
    limit = 7
    dialog_filter = DialogFilter(text=" ".join(f'"{term}"' for term in terms), **fields)
    found, after = [], None
    while len(page := search.find_dialogs(database, dialog_filter, limit, after)) == limit:
        found, after = found + page, search.get_sort_key(page[-1])
    found += page
    assert list(map(search.get_sort_key, found)) == list_expected(terms, **fields) != []
    assert all(dialog.revision == 2 for dialog in found)


def test_a_search_finds_an_id_and_gives_the_matching_text(database):
    by_id = search.find_dialogs(database, DialogFilter(text="dialog-1", dialog_id="dialog-1"), 9)
    details = search.add_details(database, by_id, "WRONG")
    assert [(found.labels.outcome, found.match) for found in details] == [("solved", TEXTS[1])] * 2
    with pytest.raises(InputError, match="over 8 terms"):
        search.find_dialogs(database, DialogFilter(text="a b c d e f g h i"), 1)
