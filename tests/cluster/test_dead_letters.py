"""One unreadable item of a packed record must not take the others with it."""

import json

import pytest

from turnwatch_core.events import Turn
from turnwatch_core.formats import NewerFormatError
from turnwatch_streams.machine import STEP_LOG
from turnwatch_streams.runtime.cluster.dead_letters import decode_known_items, decode_or_dead_letter
from turnwatch_streams.runtime.cluster.wire import IncomingRecord

TURNS = [Turn("d", "user", "hello", str(index)) for index in range(100)]
NEWER_ITEMS = [{"type": "added_later"}, {"type": "turn", "dialog_id": "d", "role": "added_later"}]


def build_record(extra_item, version=1):
    items = json.loads(STEP_LOG.encode(TURNS))["data"]
    items.insert(50, extra_item)
    return IncomingRecord(
        "dialogs", 0, 7, 1.0, json.dumps({"format": version, "data": items}).encode()
    )


@pytest.mark.parametrize("item", NEWER_ITEMS)
def test_a_record_from_a_newer_release_is_left_for_an_upgraded_reader(item):
    dead_letters = []
    with pytest.raises(NewerFormatError):
        decode_or_dead_letter(build_record(item), STEP_LOG, dead_letters)
    assert dead_letters == []


@pytest.mark.parametrize("item", [7, {"type": "turn"}, {"type": "tick", "now": None}])
def test_only_the_malformed_item_becomes_a_dead_letter(item):
    dead_letters = []
    assert decode_or_dead_letter(build_record(item), STEP_LOG, dead_letters) == TURNS
    assert [letter.source for letter in dead_letters] == ["dialogs/0/7/50"]


@pytest.mark.parametrize("item", [*NEWER_ITEMS, 7])
def test_a_live_view_skips_only_what_it_cannot_read(item):
    assert decode_known_items(build_record(item), STEP_LOG) == TURNS
    assert decode_known_items(build_record(item, version=99), STEP_LOG) == []
