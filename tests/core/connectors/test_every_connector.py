"""What holds for every platform."""

from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.pipeline import Pipeline
from tests.support.platforms import PLATFORMS, replace_each_value
from turnwatch_core.errors import InputError
from turnwatch_core.events import MAX_TEXT_LENGTH, Event, Turn

pytestmark = pytest.mark.parametrize("platform", PLATFORMS, ids=lambda platform: platform.name)

LOOP = [("my parcel", "Say again?"), ("my parcel", "Say again?")]
TRANSCRIPT = [("user", "my parcel"), ("bot", "Say again?")] * 2


def map_payloads(platform, payloads):
    return [event for payload in payloads for event in platform.to_events(payload)]


def get_transcript(platform, payloads):
    pipeline = Pipeline()
    for payload in payloads:
        pipeline.send(*msgspec.to_builtins(platform.to_events(payload)))
    return [(turn.event.role, turn.event.text) for turn in pipeline.get_turns()]


def test_a_customer_who_repeats_themselves_makes_two_turns(platform):
    dialog_id, payloads = platform.build_payloads(1, LOOP)
    assert get_transcript(platform, payloads) == TRANSCRIPT
    assert {event.dialog_id for event in map_payloads(platform, payloads)} == {dialog_id}


def test_payloads_that_are_delivered_again_make_no_turns(platform):
    _, payloads = platform.build_payloads(1, LOOP)
    assert get_transcript(platform, payloads + payloads) == TRANSCRIPT


def test_unknown_fields_are_ignored(platform):
    _, payloads = platform.build_payloads(1, LOOP)
    assert get_transcript(platform, [payload | {"new": [{}]} for payload in payloads]) == TRANSCRIPT


def test_overlong_text_is_cut_not_lost(platform):
    _, payloads = platform.build_payloads(1, [("a" * 150_000, "b")])
    assert get_transcript(platform, payloads) == [("user", "a" * MAX_TEXT_LENGTH), ("bot", "b")]


def test_turn_ids_do_not_reveal_masked_text(platform):
    def get_turn_ids(text):
        events = map_payloads(platform, platform.build_payloads(1, [(text, "Thanks")])[1])
        return [event.turn_id for event in events if isinstance(event, Turn)]

    assert get_turn_ids("my pin is 1234") == get_turn_ids("my pin is 9876")


EDGE_VALUES = st.sampled_from([1e308, -1, 10**30, "nan", "", "\x00", "x" * 300, "0001-01-01T00:00"])
SCALARS = EDGE_VALUES | st.none() | st.booleans() | st.integers() | st.text(max_size=5)


@settings(max_examples=60)
@given(SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.text(max_size=3), SCALARS))
def test_a_damaged_payload_gives_valid_events_or_an_input_error(platform, value):
    for payload in platform.build_payloads(1, LOOP[:1])[1]:
        for damaged in replace_each_value(payload, value):
            with suppress(InputError):
                events = platform.to_events(damaged)
                stored = msgspec.json.encode(events)
                assert msgspec.json.decode(stored, type=list[Event]) == events
