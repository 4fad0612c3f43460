"""Old turns from native producers, on their way to the dialog log. No broker takes part."""

import threading
import time
from functools import partial

import msgspec

from tests.support.pipeline import Pipeline, make_user_turn
from turnwatch.services.stored_turns import stamp_stored_turns
from turnwatch_core.records import Erased
from turnwatch_core.settings import Settings
from turnwatch_storage.writer import Writer
from turnwatch_streams.machine import STEP_LOG
from turnwatch_streams.runtime.cluster.forwarder import Forwarder
from turnwatch_streams.runtime.cluster.stored_turns import StoredTurnLookup
from turnwatch_streams.runtime.cluster.wire import IncomingRecord

EXPORT = [make_user_turn(text, turn_id=text, history=True) for text in ("old", "new")]


def store_export(lookup):
    """The texts that a step with no memory of the dialog stores."""
    settings = Settings(kafka="127.0.0.1:9092")
    record = IncomingRecord("turns", 0, 0, time.time(), msgspec.json.encode(EXPORT))
    _, [outgoing] = Forwarder(settings, b"key", None, lookup)._convert_records([record], True)
    pipeline = Pipeline(now=time.time())
    pipeline.submit(*STEP_LOG.decode(outgoing.value))
    return [turn.event.text for turn in pipeline.get_turns()]


def test_an_overlapping_export_is_stored_once(database):
    earlier = Pipeline(now=time.time() - 7200)
    earlier.send(EXPORT[0])
    Writer(database).write(earlier.records)
    assert store_export(StoredTurnLookup(partial(stamp_stored_turns, database))) == ["new"]


def test_an_erased_dialog_stays_erased_in_a_step_that_lost_its_state(database):
    Writer(database).write([Erased(EXPORT[0]["dialog_id"], int(time.time()) - 7200)])
    assert store_export(StoredTurnLookup(partial(stamp_stored_turns, database))) == []


def test_hung_storage_is_waited_for_only_once():
    calls, has_ended = [], threading.Event()
    lookup = StoredTurnLookup(lambda turns: calls.append(has_ended.wait()), timeout_seconds=0.05)
    texts = [store_export(lookup) for _ in range(2)]
    has_ended.set()
    lookup._executor.shutdown()
    assert (texts, len(calls)) == ([["old", "new"]] * 2, 1)
