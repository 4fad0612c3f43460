import re
from copy import copy

import pytest
from msgspec.structs import replace
from pydantic import ValidationError

from turnwatch_core.connectors.mapping import compute_turn_id
from turnwatch_core.events import Turn
from turnwatch_core.redaction import (
    Masker,
    build_rules,
    compute_pseudonym,
    get_customer_pseudonym,
    list_spellings,
)
from turnwatch_core.settings import Masking
from turnwatch_core.tool_calls import ToolCall
from turnwatch_inference.features.words import split_words

ASK_ORDER, ASK_PIN = "What is your order number?", "Please enter your PIN."


def make_bot(text, **fields):
    return Turn("d", "bot", text, **fields)


def make_user(text, **fields):
    return Turn("d", "user", text, **fields)


def mask_each(*turns, masker=None):
    masker = masker or Masker()
    for turn in turns:
        masker.mask_turns([turn])
    return [turn.text for turn in turns if turn.role == "user"]


@pytest.mark.parametrize(
    "turns",
    [
        [make_bot(None, expected_modality="dtmf"), make_user("4821#")],
        [make_bot(None, activity="CollectPin"), make_user("well it says 4821 on this old letter")],
        [make_bot(ASK_ORDER), make_user("48213"), make_user("4821")],
        [make_bot(ASK_PIN), make_bot(ASK_ORDER), make_user("4821")],
        [make_bot(ASK_ORDER, turn_id="1"), make_user("4821", turn_id="4")],
        [make_bot(ASK_ORDER, timestamp=30), make_user("4821", timestamp=20)],
        [make_user("48213", timestamp=2), make_bot(ASK_ORDER, timestamp=1), make_user("4821")],
        [make_bot(ASK_PIN, bot_id="a"), make_bot(ASK_ORDER, bot_id="b"), make_user("4821")],
        [
            *(make_bot(ASK_PIN, turn_id="a"), make_user("4821", turn_id="b")),
            *(make_bot(ASK_ORDER, turn_id="c"), make_user("4821", turn_id="b")),
        ],
    ],
    ids=[
        *("keypad", "activity", "answered", "two_questions", "id_gap"),
        *("early", "late_question", "two_bots", "retry"),
    ],
)
def test_a_number_is_masked_when_its_question_is_in_doubt(turns):
    assert "4821" not in mask_each(*turns)[-1]


def test_a_keyed_order_number_and_its_retry_stay():
    answers = [make_user("48213", modality="dtmf") for _ in range(2)]
    assert mask_each(make_bot(ASK_ORDER), *answers) == ["48213", "48213"]


def test_a_stale_context_keeps_no_number():
    masker, answer = Masker(), make_user("4821")
    masker.mask_turns([make_bot(ASK_ORDER)])
    masker.mask_turns([answer], is_context_current=False)
    assert answer.text == "[digits]"


def test_an_answer_before_its_question_in_one_request_is_masked():
    answer = make_user("sunshine", timestamp=2)
    Masker().mask_turns([answer, make_bot("What is your password?", timestamp=1)])
    assert answer.text == "[password]"


@pytest.mark.parametrize(
    ("earlier", "question", "expected"),
    [
        ([make_user("sunshine")], make_bot("Your password?"), ["[password]"]),
        ([make_user("Ada", timestamp=2)], make_bot("Your name?", timestamp=1), ["[name]"]),
        (
            [make_bot(ASK_ORDER, timestamp=1), make_user("4821", timestamp=4)],
            make_bot(ASK_PIN, timestamp=3),
            ["[digits]"],
        ),
        ([make_user("sunshine", timestamp=1)], make_bot("Your password?", timestamp=2), []),
        ([make_bot(ASK_ORDER), make_user("48213")], make_bot(ASK_PIN), []),
    ],
    ids=["undated", "name", "pin", "in_order", "undated_in_order"],
)
@pytest.mark.parametrize("is_other_process", [False, True])
def test_a_late_question_revises_its_answer(earlier, question, expected, is_other_process):
    masker = Masker()
    earlier = [replace(turn, turn_id=f"id-{turn.role}") for turn in earlier]
    if is_other_process:
        masker.apply_accepted(earlier)
    else:
        mask_each(*earlier, masker=masker)
    revisions = masker.mask_turns([copy(question)])
    assert [(turn.turn_id, turn.revision, turn.text) for turn in revisions] == [
        ("id-user", 1, text) for text in expected
    ]


@pytest.mark.parametrize(("text", "expected"), [("summer", "[password]"), ("agent", "agent")])
def test_a_lone_word_after_a_missing_turn_is_masked(text, expected):
    assert mask_each(make_bot("Hello", turn_id="1"), make_user(text, turn_id="4")) == [expected]


def test_an_order_number_stays_when_the_customers_clock_is_behind():
    turns = [make_bot("Hello", timestamp=1000), make_user("my parcel", timestamp=825)]
    turns += [make_bot(ASK_ORDER, timestamp=1010), make_user("48213", timestamp=835)]
    assert mask_each(*turns)[-1] == "48213"


def test_a_process_that_never_saw_a_value_masks_its_read_back():
    masker = Masker()
    masker.apply_accepted([make_bot("Your name and PIN?"), make_user("[name], [digits]")])
    reply = make_bot("Thanks, Zebulon. I heard 4821, and you owe $120.")
    masker.mask_turns([reply])
    assert reply.text == "Thanks, [name 2]. I heard [digits 2], and you owe $120."


def test_only_equal_values_are_equal_to_the_model():
    answers = ("4821", "4822", "four eight two one")
    masked = mask_each(*(turn for text in answers for turn in (make_bot(ASK_PIN), make_user(text))))
    assert masked == ["[digits]", "[digits 2]", "[digits]"]
    first, second, third = map(split_words, masked)
    assert first == third
    assert set(first).isdisjoint(second)


@pytest.mark.parametrize("texts", [("4821", "4822"), ("it is sunshine", "it is moonbeam")])
def test_a_generated_turn_id_does_not_depend_on_a_secret(texts):
    assert len({compute_turn_id("context", text) for text in texts}) == 1


def test_tool_arguments_are_masked_by_their_keys():
    arguments = '{"cardPin":4821,"first_name":"Ada","order_id":"48213","password":"sunsh'
    turn = make_bot(None, tool_calls=(ToolCall("verify", arguments=arguments),))
    mask_each(turn)
    assert turn.tool_calls[0].arguments == (
        '{"cardPin":"[digits]","first_name":"[name]","order_id":"48213","password":"[password]"'
    )


def test_a_deployment_keeps_kinds_and_adds_patterns_but_keeps_no_secret():
    masker = Masker(build_rules(Masking(keep=["name", "birth_date"], patterns=[r"M-\d{3}"])))
    text = "My name is Ada Okonkwo, member M-123, born 03/14/1985, PIN 4821"
    assert mask_each(make_user(text), masker=masker) == [
        "My name is Ada Okonkwo, member [custom], born 03/14/1985, PIN [digits]"
    ]
    for fields, cause in (({"keep": ["card"]}, "birth_date"), ({"patterns": ["("]}, "regular")):
        with pytest.raises(ValidationError, match=re.escape(cause)):
            Masking(**fields)


@pytest.mark.parametrize(
    "spellings",
    [
        ["+12025550143", "+1 202 555 0143", "+1 (202) 555-0143", "whatsapp:+12025550143"],
        ["+447911123456", "00447911123456", "+44 7911 123456"],
        ["ada@example.com", "Ada@Example.com", "mailto:ada@example.com"],
    ],
)
def test_each_spelling_finds_new_and_old_hashes(spellings):
    assert {get_customer_pseudonym(id, b"key") for id in spellings} == {
        compute_pseudonym(spellings[0], b"key")
    }
    assert all(list_spellings(id) >= set(spellings) for id in spellings)


@pytest.mark.parametrize("id", ["7", "000123", "Customer-17", "1234-5678", "auth0|Abc"])
def test_other_ids_have_one_spelling(id):
    assert list_spellings(id) == {id}
