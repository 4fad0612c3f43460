import uuid

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from turnwatch_core.events import MAX_TEXT_LENGTH, End, Turn
from turnwatch_core.redaction import (
    compute_pseudonym,
    get_public_id,
    mask_dialog,
    mask_labels,
    mask_text,
    pseudonymise_event,
)

KEY = b"k" * 32


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("4111111111111111", "[card]"),
        ("card:4111-1111-1111-1111.", "card:[card]."),
        ("4111, 1111, 1111, 1111", "[card]"),
        ("4111\u00a01111\u00a01111\u00a01111", "[card]"),
        ("4111 1111 1111 1111 12/28", "[card] 12/28"),
        ("4111 1111 1111 1111 123", "[digits]"),
        ("amex 3782 822463 10005", "amex [card]"),
        ("卡号4111111111111111", "卡号[card]"),
        ("\uff14" + "\uff11" * 15, "[card]"),
        ("order 4111111111111111", "order [card]"),
        ("order 12-4111111111111111", "order [digits]"),
        ("mistyped 4111 1111 1111 1112", "mistyped [digits]"),
        ("DE89 3704 0044 0532 0130 00 is mine", "[iban] is mine"),
        ("gb29nwbk60161331926819", "[iban]"),
        ("mistyped DE89370400440532013001", "mistyped [iban]"),
        ("at 10 NL91 ABNA 0417 1643 00", "at 10 [iban]"),
        ("write to a.b+c@mail.example.co.uk, please", "write to [email], please"),
        ("?to=someone%40example.com", "?to=[email]"),
        ("it is some dot one at example dot com", "it is [email]"),
        ("+44 20 7946 0958", "[phone]"),
        ("+49 (0)30 123456-78", "[phone]"),
        ("(202) 555-0143 or 202.555.0144", "[phone] or [phone]"),
        ("06.12.10.11.12", "[phone]"),
        ("07911123456", "[phone]"),
        ("call me on 555-0143", "call me on [phone]"),
        ("078-05-1120", "[digits]"),
        ("123456789", "[digits]"),
        ("my PIN is 4821 and cvv: 123", "my PIN is [digits] and cvv: [digits]"),
        ("it's Four, one, one, one, double two", "it's [digits]"),
        ("forty one eleven eleven 11 eleven", "[digits]"),
        ("4, 1, 1, 1, 2, 2, 2, 2, 3", "[digits]"),
        ("null eins sieben eins", "[digits]"),
    ],
)
def test_personal_data_is_masked(text, masked):
    assert mask_text(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "where is order 48213377?",
        "my order number is 2025550143",
        "Order #123456789012",
        "cancel purchase 113542617735902",
        "ORD-2027-0012345 and 1Z999AA10123456784",
        "112-1234567-1234567",
        "from 2027-01-02 09:30:15 to 2027-01-03T10:00:00.123456+01:00",
        "02/01/2027 - 05/01/2027, or 2.1.2027 14:30",
        "48213 2027-01-02",
        "12.99 13.99 1,234,567.89",
        "sizes 10, 12, 14, 16, 18",
        "550e8400-e29b-41d4-a716-446655440000",
        "march twenty one twenty twenty seven",
        "one or two, at ten thirty",
        "w1459 w25 w57 w370 w316 w2199",
        "@support 2@3",
    ],
)
def test_orders_dates_and_prices_stay_readable(text):
    assert mask_text(text) == text


PIECES = st.sampled_from(
    [
        "4111",
        "1111",
        "07911",
        "123456",
        "0",
        "12",
        "2027-01-02",
        "09:30",
        "DE89370400440532013000",
        "a@b.co",
        "@",
        "+",
        "(",
        ")",
        "-",
        ".",
        ",",
        "#",
        "order",
        "phone",
        "pin",
        "one",
        "two",
        "ten",
        "dot",
        "at",
        "x",
        "[phone]",
        "[digits]",
        "AB",
    ]
    + [" "] * 12
)
TEXTS = st.lists(PIECES, max_size=16).map("".join) | st.text(max_size=40)


@settings(max_examples=1000, derandomize=True, deadline=None)
@given(TEXTS)
@example("orderDE89370400440532013000DE89370400440532013000")
def test_masking_twice_changes_nothing(text):
    assert mask_text(mask_text(text)) == mask_text(text)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(TEXTS, TEXTS, st.sampled_from(["4242424242424242", "4242 4242 4242 4242", "+12025550143"]))
def test_a_secret_is_masked_whatever_surrounds_it(before, after, secret):
    assert secret not in mask_text(f"{before} {secret} {after}")


@pytest.mark.parametrize(("keyed", "kept"), [("1", "1"), ("12#", "12#"), ("4821#", "[digits]#")])
def test_keypad_input_keeps_only_menu_choices(keyed, kept):
    turn = Turn("d", "user", keyed, modality="dtmf")
    mask_dialog([turn])
    assert turn.text == kept


def test_no_text_field_of_any_event_keeps_an_address():
    planted = "someone@example.com"
    names = "dialog_id text turn_id bot_id bot_version queue customer_id agent_id language intent"
    turn = Turn(
        role="user", grammar=planted, activity=planted, **dict.fromkeys(names.split(), planted)
    )
    end = End(dialog_id=planted, category=planted, agent_id=planted)
    mask_dialog([turn])
    mask_labels(end)
    for event in (turn, end):
        pseudonymise_event(event, KEY)
        assert planted not in repr(event)


def test_masked_text_stays_within_the_limit():
    turn = Turn("d", "user", "a@b.c " * (MAX_TEXT_LENGTH // 6))
    mask_dialog([turn])
    assert len(turn.text) == MAX_TEXT_LENGTH


@pytest.mark.parametrize(
    "id",
    [
        "7",
        "48213377",
        "1790000000",
        "1790000000412",
        "20270102093000",
        "2027-01-02T09:30:00+01:00",
        "CA0123456789abcdef0123456789abcdef",
        "chatwoot-3-1207",
    ],
)
def test_ordinary_ids_are_kept(id):
    assert get_public_id(id, KEY) == id


@settings(derandomize=True)
@given(st.uuids() | st.just(uuid.UUID("00000000-4111-1111-1111-1111aaaaaaaa")))
def test_uuids_are_kept(id):
    assert get_public_id(str(id), KEY) == str(id)


def test_personal_ids_get_distinct_stable_hashes():
    ids = [
        "+12025550143",
        "whatsapp:+12025550144",
        "2025550143",
        "447911123456",
        "07911123456",
        "someone@example.com",
        "call-4111111111111111",
        "DE89370400440532013000",
    ]
    hashed = [get_public_id(id, KEY) for id in ids]
    assert all(pseudonym.startswith("anon-") for pseudonym in hashed)
    assert len(set(hashed)) == len(ids)
    assert [get_public_id(pseudonym, KEY) for pseudonym in hashed] == hashed
    assert get_public_id(ids[0], b"another key") != hashed[0]


def test_customer_ids_are_always_hashed_and_only_once():
    turn = Turn("d", "user", customer_id="7")
    pseudonymise_event(turn, KEY)
    pseudonymise_event(turn, KEY)
    assert turn.customer_id == compute_pseudonym("7", KEY) != "7"
