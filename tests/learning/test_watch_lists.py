import pytest

from tests.support.pipeline import Pipeline, make_bot_turn, make_user_turn
from tests.support.scorer import ScriptedScorer
from turnwatch_core.messages import Entry, RemoveWatchList, SetWatchList
from turnwatch_core.records import Alert, DialogStatus, Erased, WatchLists
from turnwatch_core.watch_lists.definitions import MAX_WATCH_LISTS, WatchList
from turnwatch_core.watch_lists.matching import build_matchers, embed_sentences
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_streams.step import DialogStep

EXAMPLES = (
    "I want to cancel my subscription",
    "please end my contract",
    "how do I cancel my membership?",
    "I'd like to close my account for good",
    "cancel my plan, I am leaving",
)
COUNTER_EXAMPLES = ("I want to cancel my order", "I do not want to cancel my subscription")
MATCHING = "cancel my subscription please"


def build_watch_list(action="tag", name="leaving", **fields):
    return WatchList(name, EXAMPLES, COUNTER_EXAMPLES, action, **fields)


def get_tags(pipeline):
    return {dialog.dialog_id: dialog.tags for dialog in pipeline.get_dialogs()}


def test_the_starter_matches_paraphrases():
    scorer = load_scorer()
    [matcher] = build_matchers([build_watch_list()], scorer)
    expected = dict.fromkeys(
        [*EXAMPLES, "can you terminate my subscription"], True
    ) | dict.fromkeys([*COUNTER_EXAMPLES, "where is my parcel?", "¿Cuánto cuesta?", "?"], False)
    vectors = embed_sentences(scorer, list(expected))
    scores = map(matcher.compute_score, expected, vectors)
    assert {text: score >= 1 for text, score in zip(expected, scores, strict=True)} == expected


def test_a_list_tags_customers_of_its_bot_from_its_creation_to_its_removal():
    pipeline = Pipeline()
    pipeline.send(make_user_turn(MATCHING, "before", bot_id="shop"))
    assert pipeline.run_command(SetWatchList, build_watch_list(bot_id="shop")) is None
    pipeline.restart()
    pipeline.send(
        *(make_user_turn(MATCHING, "twice", bot_id="shop") for _ in range(2)),
        make_user_turn(MATCHING, "other bot", bot_id="bank"),
        make_bot_turn(MATCHING, "bot's turn", bot_id="shop"),
        make_user_turn("where is my parcel?", "unrelated", bot_id="shop"),
    )
    assert pipeline.run_command(RemoveWatchList, "leaving") is None
    assert "no watch list" in pipeline.run_command(RemoveWatchList, "leaving")
    pipeline.send(make_user_turn(MATCHING, "after", bot_id="shop"))
    assert {name: tags for name, tags in get_tags(pipeline).items() if tags} == {
        "twice": ["leaving"]
    }
    assert pipeline.get_handoffs() == pipeline.get_records(Alert) == []


def test_a_list_hands_off_like_a_request_even_in_the_holdout():
    pipeline = Pipeline(policy={"mode": "live"}, learning={"holdout": 0.5})
    pipeline.run_command(SetWatchList, build_watch_list("handoff"))
    pipeline.send(*(make_user_turn(MATCHING, f"d{index}") for index in range(10)))
    pipeline.send(make_user_turn(MATCHING, "old", history=True))
    handoffs = {handoff.dialog_id: handoff for handoff in pipeline.get_handoffs()}
    assert handoffs.pop("old").status == "shadow"
    assert [handoff.status for handoff in handoffs.values()] == ["transferred"] * 10
    assert handoffs["d0"].reasons[0] == "matches the watch list leaving"


def test_a_run_of_matches_is_one_alert_which_forgets_erased_dialogs_and_resolves():
    pipeline = Pipeline()
    pipeline.run_command(SetWatchList, build_watch_list("alert"))
    pipeline.send(make_user_turn(MATCHING, "old", history=True))
    assert get_tags(pipeline) == {"old": ["leaving"]} and pipeline.get_records(Alert) == []
    pipeline.send(*(make_user_turn(MATCHING, name) for name in "abac"))
    pipeline.submit_to_coordinator(Erased("b", int(pipeline.now)))
    [alert] = pipeline.get_latest(Alert, lambda alert: alert.alert_id).values()
    assert (alert.kind, alert.examples) == ("watch", ["c", "a"])
    assert len(pipeline.coordinator.deliveries) == 1
    pipeline.advance_clock(300)
    assert pipeline.get_records(Alert)[-1].state == "resolved"


def test_the_number_of_lists_is_bounded():
    pipeline = Pipeline()
    refusals = [
        pipeline.run_command(SetWatchList, build_watch_list(name=f"list {index}"))
        for index in range(MAX_WATCH_LISTS + 1)
    ]
    assert not any(refusals[:-1]) and "already" in refusals[-1]


@pytest.mark.parametrize("batch_size", [1, 2, 5])
def test_the_log_alone_decides_which_lists_apply(batch_size):
    pipeline = Pipeline()
    turns = []
    pipeline.submit = lambda *events: turns.extend(events)
    pipeline.send(*(make_user_turn(MATCHING, name) for name in "abc"))
    inputs = [turns[0], WatchLists([build_watch_list()], 1), turns[1], WatchLists([], 2), turns[2]]
    entries = [Entry(offset, pipeline.now, [item]) for offset, item in enumerate(inputs)]
    state, records = {}, []
    for start in range(0, len(entries), batch_size):
        step = DialogStep(ScriptedScorer(), pipeline.settings)
        step.restore(state)
        records += step.apply(entries[start : start + batch_size]).records
        state |= step.collect_changes()
    tags = {one.dialog_id: one.tags for one in records if isinstance(one, DialogStatus)}
    assert tags == {"a": [], "b": ["leaving"], "c": []}
