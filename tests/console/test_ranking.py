import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnwatch.api.console import ranking as ranking_module
from turnwatch.api.console.ranking import TOMBSTONE_SECONDS, LiveRanking
from turnwatch.api.console.rows import is_clearly_worse
from turnwatch.api.console.team import TeamState
from turnwatch_core.records import Agent, Alert, Attention, Controls, DialogStatus, Erased


def build_status(dialog_id="a", episode=1, revision=1, **fields):
    return DialogStatus(dialog_id, episode, 0.0, 0.0, revision, **fields)


class Reader:
    """Applies changes as the page does."""

    def __init__(self, ranking):
        self.ranking, self.cursor, self.rows = ranking, None, {}

    def read(self):
        changes, self.cursor = self.ranking.get_changes_since(self.cursor), self.ranking.version
        if changes.reset:
            self.rows = {}
        self.rows = {
            dialog_id: row
            for dialog_id, row in self.rows.items()
            if (dialog_id, row["episode"]) not in changes.gone
        }
        self.rows |= {row["dialog_id"]: row for row in map(msgspec.json.decode, changes.dialogs)}
        return self.rows


@st.composite
def record_sequences(draw):
    """What a pipeline might publish about three dialogs."""
    records, latest = [], {}
    operations = st.tuples(
        st.sampled_from("abc"), st.sampled_from(["turn", "turn", "end", "erase"])
    )
    for dialog_id, operation in draw(st.lists(operations, max_size=25)):
        episode, revision, is_open = latest.get(dialog_id, (0, 0, False))
        if operation == "turn":
            episode, revision = (episode, revision + 1) if is_open else (episode + 1, 1)
            records.append(build_status(dialog_id, episode, revision))
        elif operation == "end" and is_open:
            records.append(build_status(dialog_id, episode, revision + 1, state="closed"))
        elif operation == "erase":
            records.append(Erased(dialog_id, episode))
        latest[dialog_id] = episode, revision, operation == "turn"
    return records


def list_open_dialogs(records):
    latest = {record.dialog_id: record for record in records}
    return [
        record
        for record in latest.values()
        if isinstance(record, DialogStatus) and record.state == "open"
    ]


@given(record_sequences(), st.data())
def test_every_reader_converges_however_storage_lags(records, data):
    ranking = LiveRanking()
    reader, written = Reader(ranking), 0
    joined = data.draw(st.integers(0, len(records)))
    for published in range(joined, len(records) + 1):
        written = data.draw(st.integers(written, published))
        if data.draw(st.booleans()):
            ranking.reconcile(list_open_dialogs(records[:written]), [], 0)
        if data.draw(st.booleans()):
            reader.read()
        ranking.apply_records(records[published : published + 1], 0)
    ranking.reconcile(
        list_open_dialogs(records), [], data.draw(st.sampled_from([0, 2 * TOMBSTONE_SECONDS]))
    )

    expected = {
        dialog.dialog_id: (dialog.episode, dialog.revision) for dialog in list_open_dialogs(records)
    }
    for rows in (reader.read(), Reader(ranking).read()):
        assert {name: (row["episode"], row["revision"]) for name, row in rows.items()} == expected


@pytest.mark.parametrize("ending", [build_status(revision=2, state="closed"), Erased("a", 1)])
def test_stale_storage_does_not_bring_a_dialog_back(ending):
    ranking = LiveRanking()
    ranking.apply_records([build_status(), ending], 0)
    for now in (1, 2 * TOMBSTONE_SECONDS, 4 * TOMBSTONE_SECONDS):
        ranking.reconcile([build_status()], [], now)
        assert Reader(ranking).read() == {}


def test_a_slow_reader_gets_each_dialog_once_and_ended_ones_are_forgotten():
    ranking = LiveRanking()
    ranking.apply_records([build_status(revision=revision) for revision in range(1, 1000)], 0)
    assert len(ranking.get_changes_since(0).dialogs) == 1
    ranking.apply_records([build_status(str(number), state="closed") for number in range(1000)], 0)
    assert len(ranking.get_changes_since(0).gone) == 1000

    ranking.reconcile([], [], 2 * TOMBSTONE_SECONDS)
    changes = ranking.get_changes_since(0)
    assert (changes.reset, len(changes.dialogs), changes.gone) == (True, 1, [])


def test_past_its_limit_the_ranking_lists_the_riskiest_and_the_claimed(monkeypatch):
    monkeypatch.setattr(ranking_module, "MAX_DIALOGS", 2)
    ranking = LiveRanking()
    reader = Reader(ranking)
    dialogs = [build_status(name, risk=0.9 - 0.2 * index) for index, name in enumerate("abcd")]
    ranking.apply_records([*dialogs, Attention("d", 1, claimed_by="day")], 0)
    assert set(reader.read()) == set("abcd")
    ranking.reconcile(dialogs[:2], [], 0)
    assert set(reader.read()) == set("abd")
    ranking.reconcile(dialogs[:1], [], 0)
    assert set(reader.read()) == set("abcd")


def test_a_claim_does_not_pass_to_the_next_episode():
    ranking = LiveRanking()
    ranking.apply_records([Attention("a", 1, claimed_by="day"), build_status()], 0)
    assert Reader(ranking).read()["a"]["claimed_by"] == "day"
    ranking.apply_records([build_status(revision=2, state="closed"), build_status(episode=2)], 0)
    assert "claimed_by" not in Reader(ranking).read()["a"]


def test_open_dialogs_that_share_an_id_are_listed_and_erased_separately():
    ranking = LiveRanking()
    ranking.apply_records([build_status(episode=episode) for episode in (1, 2, 3)], 0)
    assert len(ranking.get_changes_since(None).dialogs) == 3
    cursor, erased = ranking.version, Erased("a", 3, spared_episodes=[2])
    ranking.apply_records([erased], 0)
    changes = ranking.get_changes_since(cursor)
    assert (sorted(changes.gone), changes.erased) == ([("a", 1), ("a", 3)], [erased])
    assert Reader(ranking).read()["a"]["episode"] == 2


@pytest.mark.parametrize(
    ("before", "risk", "worse"),
    [(0.5, 0.58, False), (0.5, 0.61, True), (0.92, 0.95, False), (0.92, 0.97, True), (1, 1, False)],
)
def test_clearly_worse(before, risk, worse):
    assert is_clearly_worse(risk, before) is worse


def test_the_team_state_takes_the_newest_of_storage_and_feed():
    def alert(**fields):
        return Alert(alert_id="x", kind="storm", title="", detail="", since=0, **fields)

    team = TeamState()
    assert team.build_view([], 0).kill_switch is None
    team.stored = [
        Agent(agent_id="left", revision=1),
        alert(revision=1),
        Controls(True, 3),
    ]
    assert len(team.build_view([], 0).alerts) == 1
    removed = Agent(agent_id="left", removed=True, revision=2)
    team.apply_records([removed, alert(state="resolved", revision=2), Controls(False, 2)])
    view = team.build_view([], 0)
    assert (view.agents, view.alerts, view.kill_switch) == ([], [], True)


def test_the_suggested_agent_fits_the_dialog_and_does_not_already_have_it():
    team = TeamState()
    team.stored = [
        Agent(agent_id="billing-1", expertise={"billing": 0.5}, languages=["en"]),
        Agent(agent_id="orders-1", languages=["en"]),
    ]

    def get_suggested_agent(**fields):
        view = team.build_view([build_status(category="billing", **fields)], 0)
        return view.suggestions[0].agent_id

    assert get_suggested_agent() == "billing-1"
    assert get_suggested_agent(with_human=True, agent_id="billing-1", risk=1.0) == "orders-1"
    assert get_suggested_agent(language="fr") is None


def test_the_last_turn_time_covers_only_the_allowed_bots():
    ranking = LiveRanking()
    statuses = [build_status(bot_id, bot_id=bot_id) for bot_id in ("shop", "bank")]
    statuses[0].updated_at, statuses[1].updated_at = 10.0, 20.0
    ranking.apply_records(statuses, 0)
    limits = [None, frozenset({"shop"}), frozenset({"silent"})]
    assert list(map(ranking.get_last_turn_time, limits)) == [20.0, 10.0, None]
