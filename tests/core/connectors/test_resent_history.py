"""Histories that are sent again, through the connector and the step."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.pipeline import Pipeline, make_user_turn
from turnwatch_core.connectors.openai import to_events


def send_history(pipeline, texts, **fields):
    """Upper-case texts are the bot's."""
    messages = [
        {"role": "assistant" if text.isupper() else "user", "content": text} for text in texts
    ]
    payload = {"dialog_id": "d", "messages": messages} | fields
    pipeline.send(*msgspec.to_builtins(to_events(payload)))


def get_transcript(pipeline):
    return " ".join(turn.event.text for turn in pipeline.get_turns())


def ingest_histories(*histories):
    pipeline = Pipeline()
    for history in histories:
        send_history(pipeline, history.split())
    return get_transcript(pipeline)


def generate_exchanges(words):
    return st.lists(st.tuples(words, words), min_size=1, max_size=12).map(
        lambda pairs: [word for question, reply in pairs for word in (question, reply.upper())]
    )


@settings(max_examples=30)
@given(generate_exchanges(st.sampled_from("ab")), st.integers(1, 4))
def test_a_whole_history_is_exact_through_loops(dialog, step):
    ends = [*range(step, len(dialog), step), len(dialog)]
    histories = [" ".join(dialog[:end]) for end in ends]
    assert ingest_histories(*histories, *histories) == " ".join(dialog)


@settings(max_examples=30)
@given(st.integers(6, 10), st.booleans())
def test_a_sliding_window_gives_each_turn_once(window, bot_repeats_itself):
    dialog = [
        word for n in range(12) for word in (f"q{n}", "SORRY" if bot_repeats_itself else f"A{n}")
    ]
    histories = [" ".join(dialog[:end][-window:]) for end in range(2, 25, 2) for _ in range(2)]
    assert ingest_histories(*histories) == " ".join(dialog)


def test_a_trimmed_history_may_repeat_what_was_said_before():
    assert ingest_histories("hi WHAT no WHAT", "WHAT no", "no WHAT no WHAT") == (
        "hi WHAT no WHAT no WHAT"
    )


@pytest.mark.parametrize("resumed", ["a A b B c C", "b B c C"])
def test_a_thread_that_resumes_after_its_turns_were_dropped_adds_only_the_new_ones(resumed):
    pipeline = Pipeline()
    send_history(pipeline, ["a", "A", "b", "B"], timestamp=pipeline.now)
    pipeline.advance_clock(2 * pipeline.settings.idle_seconds)
    for _ in range(2):
        send_history(pipeline, resumed.split(), timestamp=pipeline.now)
    assert (get_transcript(pipeline), len(pipeline.get_dialogs())) == ("a A b B c C", 2)


def test_a_summary_or_a_kept_first_message_is_not_new():
    assert ingest_histories("a A b B", "summary b B c C", "a c C d D") == "a A b B c C d D"


def test_a_regenerated_reply_is_one_more_turn():
    assert ingest_histories("a A b B", "a A b X", "a A b X c C", "b X c C d") == "a A b B X c C d"


def test_an_equal_reply_does_not_hide_a_new_question():
    assert ingest_histories("a SORRY", "b SORRY") == "a SORRY b SORRY"


@pytest.mark.parametrize("question_count", [4, 55])
@pytest.mark.parametrize("questions", ["abc", "a"])
@pytest.mark.parametrize("prompt", ["{}", "context: see page 3. question: {}"])
@pytest.mark.parametrize("keeps_prompts", [True, False])
def test_a_routed_question_is_one_turn(question_count, questions, prompt, keeps_prompts):
    pipeline, history, expected = Pipeline(), [], []
    for index in range(question_count):
        question = f"why {questions[index % len(questions)]}?"
        pipeline.send(make_user_turn(question))
        send_history(pipeline, [*history, prompt.format(question), "SORRY"])
        history += [prompt.format(question) if keeps_prompts else question, "SORRY"]
        expected += [question, "SORRY"]
    assert get_transcript(pipeline) == " ".join(expected)


def test_a_routed_question_that_the_history_rewrites_is_one_turn():
    pipeline, history = Pipeline(), []
    for index in range(3):
        pipeline.send(make_user_turn(f"q{index}"))
        history += [f"rewritten {index}", f"A{index}"]
        send_history(pipeline, history)
    assert get_transcript(pipeline) == "q0 A0 q1 A1 q2 A2"
