import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnwatch_core.errors import InputError
from turnwatch_core.events import End, Turn, parse_event, parse_events

TURN = {"dialog_id": "d", "role": "user"}

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)
names = st.sampled_from([*Turn.__struct_fields__, *End.__struct_fields__, "type", "labels"])


@given(st.sampled_from(["turn", "end"]), st.dictionaries(names, values, max_size=2))
def test_any_event_is_rejected_clearly_or_survives_the_log(kind, fields):
    try:
        [event] = parse_events(json.dumps(TURN | {"type": kind} | fields).encode())
    except InputError as error:
        assert "JSON" in str(error) or "`" in str(error)
    else:
        if isinstance(event, Turn):
            event.turn_id = event.turn_id or "stamped"
        assert msgspec.json.decode(msgspec.json.encode(event), type=type(event)) == event


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"role": "customer"}, "field `role`: expected one of agent, bot, user"),
        ({"dialog_id": None}, "required field `dialog_id`"),
        ({"dialog_id": "a\n"}, "field `dialog_id`"),
        ({"asr_confidence": 1.5}, "field `asr_confidence`"),
        ({"timestamp": "2027-01-02 09:30"}, "field `timestamp`.*offset"),
        ({"timestamp": 1_800_000_000_000}, "field `timestamp`.*milliseconds"),
        ({"text": "x" * 32_001}, "field `text`"),
        ({"type": "end", "nps": 11}, "field `nps`"),
        ({"type": "hello"}, "field `type`"),
    ],
)
def test_an_error_names_the_item_and_the_field(fields, cause):
    with pytest.raises(InputError, match=f"item 1: .*{cause}"):
        parse_events(json.dumps([TURN, TURN | fields]).encode())


def test_deep_nesting_is_rejected():
    with pytest.raises(InputError, match="nested"):
        parse_events(b"[" * 100_000)


def test_usual_spellings_are_understood():
    given = {"dialog_id": 7, "timestamp": "1970-01-01T01:00:01+01:00", "channel": None, "x": 1}
    assert parse_event(TURN | given | {"arrival": 5}) == Turn("7", "user", timestamp=1)
    assert parse_event({"type": "end", "dialog_id": "d", "labels": {"nps": 3}}).nps == 3
