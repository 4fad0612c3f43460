"""Listing dead letters, and sending their originals again."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from turnwatch_core.errors import InputError
from turnwatch_core.events import Event, Turn, decode_json
from turnwatch_core.records import DeadLetter
from turnwatch_core.settings import Settings
from turnwatch_streams.runtime.cluster.client import publish_blocking, read_partition
from turnwatch_streams.runtime.cluster.forwarder import parse_source_item
from turnwatch_streams.runtime.cluster.topics import Topics
from turnwatch_streams.runtime.cluster.wire import encode_input_events


def read_dead_letters(settings: Settings) -> Iterator[DeadLetter]:
    seen = set()
    for record in read_partition(settings, Topics(settings).dead_letters):
        letter = msgspec.json.decode(record.value, type=DeadLetter)
        if letter.letter_id not in seen:
            seen.add(letter.letter_id)
            yield letter


def resend_dead_letters(
    settings: Settings, letter_ids: Sequence[str], corrections: Sequence[str]
) -> int:
    """`corrections` read `field=value`. Returns how many events were sent."""
    fields = dict(map(_parse_correction, corrections))
    events: list[Event] = []
    letters = {
        letter.letter_id: letter
        for letter in read_dead_letters(settings)
        if letter.letter_id in letter_ids
    }
    for letter_id in letter_ids:
        try:
            if letter_id not in letters:
                raise InputError("there is no such letter")
            events += _read_corrected_events(settings, letters[letter_id], fields)
        except InputError as error:
            raise InputError(f"{letter_id}: {error}") from None
    publish_blocking(settings, [encode_input_events(Topics(settings), events)])
    return len(events)


def _parse_correction(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes FIELD=VALUE, not {text}")
    with suppress(InputError):
        return name, decode_json(value)
    return name, value


def _read_corrected_events(
    settings: Settings, letter: DeadLetter, fields: dict[str, Any]
) -> list[Event]:
    topics = Topics(settings)
    topic, partition, offset, *item = letter.source.split("/")
    if topic not in topics.sources:
        raise InputError(f"it was written to {topic}; send it to {topics.turns} instead")
    record = next(read_partition(settings, topic, int(partition), int(offset)), None)
    if record is None or (record.offset, record.at) != (int(offset), letter.at):
        raise InputError(f"the original has expired from {topic}")
    document = decode_json(record.value)
    original = document[int(item[0])] if item else document
    events = parse_source_item(
        settings, topic, original | fields if isinstance(original, dict) else original
    )
    for (
        event
    ) in events:  # at its old position in the dialog, and only once however often it is sent
        event.timestamp = record.at if event.timestamp is None else event.timestamp
        if isinstance(event, Turn):
            event.turn_id = event.turn_id or letter.letter_id
    return events
