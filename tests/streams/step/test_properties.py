"""The promise: batching, ticks, crashes and late turns change nothing that people see."""

import random

from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from tests.support.pipeline import (
    START,
    Pipeline,
    make_agent_turn,
    make_assignment,
    make_bot_turn,
    make_end,
    make_feedback,
    make_user_turn,
)
from tests.support.scorer import ScriptedScorer
from turnwatch_core.events import Turn, TurnStamps, parse_event
from turnwatch_core.messages import Entry, Erase, HandOff, HandoffRequest, Tick
from turnwatch_core.records import Alert, Assigned, DeadLetter, DialogStatus, Labelled, ScoredTurn
from turnwatch_core.settings import Settings
from turnwatch_streams.step import DialogStep
from turnwatch_streams.step.erasures import TOMBSTONE_PREFIX
from turnwatch_streams.step.state import MAX_TURNS_LATE

SETTINGS = Settings(
    idle_seconds=100,
    remember_seconds=300,
    policy={"mode": "live"},
    routing={"max_wait_seconds": 1000, "lease_seconds": 60},
)
seeds = st.integers(0, 2**32)


def generate_log(rng, ticks=True):
    """Three dialogs with repeats, late turns, ends, commands and long silences."""
    now, entries, has_only_turns = START, [], rng.random() < 0.3
    for offset in range(400 if has_only_turns else 120):
        now += 1 if has_only_turns else rng.choice([0, 1, 1, 1, 5, 30, 90, 400])
        inputs = [generate_input(rng, now, has_only_turns) for _ in range(rng.randint(1, 3))]
        if rng.random() < 0.3 and ticks:
            inputs.insert(0, Tick(now))
        entries.append(Entry(offset, now, inputs))
    return [*entries, Entry(len(entries), now, [Tick(now + 2000)])]


def generate_input(rng, now, has_only_turns):
    dialog_id, draw = rng.choice("abc"), 1 if has_only_turns else rng.random()
    if draw < 0.01:
        return Erase(dialog_id, now, action_id=str(now), actor="x")
    if draw < 0.03:
        return HandOff(dialog_id, now, action_id=str(now), actor="x")
    if draw < 0.06:
        fields = make_assignment(rng.choice(["a1", None]), dialog_id)
    elif draw < 0.13:
        fields = rng.choice([make_end, make_feedback])(dialog_id, nps=rng.randrange(11))
    else:
        fields = rng.choice(
            [make_user_turn, make_user_turn, make_bot_turn, make_bot_turn, make_agent_turn]
        )(
            rng.choice(["fine", "fine", "risk 0.9", "risk 0.95 failure", "fraud"]),
            dialog_id,
            turn_id=str(rng.randrange(rng.choice([8, 3000]))),
            revision=rng.choice([0, 0, 0, 1, 2]),
            timestamp=rng.choice([None, now, now, now, now - 3, now - 20, now - 200]),
        )
    if dialog_id == "c":  # two bots use this id
        fields["bot_id"] = rng.choice(["shop", "shop", "bank", "bank", None])
    event = parse_event(fields)
    if isinstance(event, Turn) and rng.random() < 0.2:  # as if it had come without an id
        event.turn_id, event.stamps = f"{rng.random()}-0", TurnStamps(request_digest=1)
    event.arrival = now
    return event


def apply_in_batches(step, entries, batch_size):
    outputs = [
        step.apply(entries[start : start + batch_size])
        for start in range(0, len(entries), batch_size)
    ]
    return [record for output in outputs for record in output.records + output.signals]


def deduplicate_output(emitted):
    seen = {}
    for record in emitted:
        if isinstance(record, ScoredTurn):
            seen[record.event.dialog_id, record.episode, record.event.turn_id, record.revision] = (
                record
            )
        elif isinstance(record, DialogStatus) and record.state == "closed":
            seen[record.dialog_id, record.episode] = record
        elif isinstance(record, HandoffRequest):
            seen.setdefault(record.handoff.handoff_id, record)
        elif isinstance(record, Labelled | Assigned | DeadLetter):
            seen[repr(record)] = record
    return seen


def remove_erasures(entries):
    """An erasure also withholds the status from its own batch, which storage would delete."""
    for entry in entries:
        entry.inputs = [record for record in entry.inputs if not isinstance(record, Erase)]
    return entries


def build_step():
    return DialogStep(ScriptedScorer(), SETTINGS)


@settings(max_examples=30)
@given(seeds, st.integers(2, 200))
def test_batching_changes_nothing(seed, batch_size):
    entries = remove_erasures(generate_log(random.Random(seed)))
    one_by_one = deduplicate_output(apply_in_batches(build_step(), entries, 1))
    assert len(one_by_one) > 100
    assert deduplicate_output(apply_in_batches(build_step(), entries, batch_size)) == one_by_one


@settings(max_examples=30)
@given(seeds)
def test_ticks_change_only_when_outputs_are_emitted(seed):
    logs = (remove_erasures(generate_log(random.Random(seed), ticks)) for ticks in (True, False))
    with_ticks, without = (
        deduplicate_output(apply_in_batches(build_step(), log, 1)) for log in logs
    )
    assert with_ticks == without


@settings(max_examples=30)
@given(seeds, st.integers(0, 60), st.integers(0, 60))
@example(9, 29, 39)  # erasures that only their tombstones' checkpoint has
@example(44, 26, 33)
def test_a_crash_halfway_through_a_checkpoint_changes_nothing(seed, committed, extra_count):
    rng = random.Random(seed)
    entries, step = generate_log(rng), build_step()
    emitted = apply_in_batches(step, entries[:committed], 1)
    state = step.collect_changes()
    emitted += apply_in_batches(step, entries[committed : committed + extra_count], 1)
    state |= {
        key: value for key, value in step.collect_changes().items() if value and rng.random() < 0.5
    }

    restarted = build_step()
    restarted.restore({key: value for key, value in state.items() if value})
    emitted += apply_in_batches(restarted, entries[committed:], 1)
    assert deduplicate_output(emitted) == deduplicate_output(
        apply_in_batches(build_step(), entries, 1)
    )


@settings(max_examples=30)
@given(seeds, st.integers(1, 50))
def test_nothing_is_kept_once_dialogs_are_forgotten(seed, batch_size):
    scorer = ScriptedScorer()
    step = DialogStep(scorer, SETTINGS)
    apply_in_batches(step, generate_log(random.Random(seed)), batch_size)
    changes = step.collect_changes().items()
    dialogs = {key: value for key, value in changes if not key.startswith(TOMBSTONE_PREFIX)}
    assert dialogs == dict.fromkeys("abc")
    assert (scorer.cached, step.open_dialogs) == ({}, 0)


@settings(max_examples=20)
@given(seeds, st.integers(2, 250))
def test_late_turns_end_in_the_scores_of_an_ordered_dialog(seed, length):
    rng = random.Random(seed)
    turns = [
        rng.choice([make_user_turn, make_bot_turn])(
            f"risk 0.{n % 7}", turn_id=str(n), timestamp=START + n
        )
        for n in range(length)
    ]
    ordered, shuffled = Pipeline(), Pipeline()
    ordered.send(*turns)
    for turn in sorted(turns, key=lambda turn: turn["timestamp"] + rng.uniform(0, MAX_TURNS_LATE)):
        shuffled.send(turn)
    assume(not shuffled.get_records(Alert))  # by chance, the order can be that of a clock offset

    def get_outcome(pipeline):
        [dialog] = pipeline.get_dialogs()
        scores = [(turn.event, turn.position, turn.prediction) for turn in pipeline.get_turns()]
        return scores, dialog.risk, dialog.trend

    assert get_outcome(shuffled) == get_outcome(ordered)
