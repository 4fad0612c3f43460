"""Dead letters: what is kept of a record that could not be read or published."""

import hashlib
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec

from turnwatch_core.formats import Format, NewerFormatError, split_batch
from turnwatch_core.records import DeadLetter
from turnwatch_core.redaction import mask_text
from turnwatch_streams import metrics
from turnwatch_streams.machine import Output
from turnwatch_streams.runtime.cluster.client import Publisher, RecordRejectedError
from turnwatch_streams.runtime.cluster.topics import Topics
from turnwatch_streams.runtime.cluster.wire import IncomingRecord, OutgoingRecord, encode_output

log = logging.getLogger(__name__)

_MAX_FIELDS = 50
_MAX_LENGTH = 300
_NO_OFFSET = -1
_JSON_TYPE_NAMES = {
    str: "string",
    bool: "boolean",
    dict: "object",
    list: "array",
    type(None): "null",
}
_DECODE_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)
_T = TypeVar("_T")


def get_record_id(record: IncomingRecord) -> str:
    """The same on every replay."""
    return hashlib.blake2b(f"{record.location} {record.at}".encode(), digest_size=8).hexdigest()


def build_dead_letter(
    record: IncomingRecord, error: Exception, content: object = None, item: int | None = None
) -> DeadLetter:
    """`item` is the index of `content` in the record's array.

    Only names and types are kept: what could not be understood cannot be masked reliably.
    """
    metrics.REJECTED.labels("dead_letter").inc()
    if isinstance(content, dict):
        fields = list(content.items())[:_MAX_FIELDS]
        shape = {
            _mask_text(name): _JSON_TYPE_NAMES.get(type(value), "number") for name, value in fields
        }
        description = msgspec.json.encode(shape).decode()
    else:
        description = f"{len(record.value)} bytes"
    letter_id, source = get_record_id(record), record.location
    if item is not None:
        letter_id, source = f"{letter_id}-{item}", f"{source}/{item}"
    return DeadLetter(letter_id, record.at, source, _mask_text(str(error)), description)


def decode_or_dead_letter(
    record: IncomingRecord, log_format: Format[list[_T]], dead_letters: list[DeadLetter]
) -> list[_T]:
    """The items of an internal record. Each malformed one becomes a dead letter instead.

    Raises NewerFormatError, so that the record stays uncommitted for an upgraded process.
    """
    with suppress(*_DECODE_ERRORS):
        return log_format.decode(record.value)
    reason = ValueError(f"malformed; only Turnwatch may write {record.topic}")
    if not (parts := _split_value(record.value)):
        dead_letters.append(build_dead_letter(record, reason))
    items: list[_T] = []
    for index, part in enumerate(parts):
        try:
            items += log_format.decode(part)
        except _DECODE_ERRORS:
            dead_letters.append(build_dead_letter(record, reason, item=index))
    return items


def decode_known_items(record: IncomingRecord, log_format: Format[list[_T]]) -> list[_T]:
    """The items that this release can read, for a reader that stores and commits nothing."""
    with suppress(NewerFormatError, *_DECODE_ERRORS):
        return log_format.decode(record.value)
    items: list[_T] = []
    for part in _split_value(record.value):
        with suppress(NewerFormatError, *_DECODE_ERRORS):
            items += log_format.decode(part)
    return items


async def publish_or_dead_letter(
    publisher: Publisher, topics: Topics, records: Sequence[OutgoingRecord]
) -> None:
    """Publish through any outage. An item that Kafka rejects by itself becomes a dead letter.

    Failing instead would stop the pipeline at the same item after every restart.
    """
    try:
        await publisher.publish_with_retry(records)
    except RecordRejectedError as error:
        if len(records) == 1:
            [record] = records
            records = [record._replace(value=part) for part in _split_value(record.value or b"")]
            if len(records) <= 1:
                return await _publish_rejection(publisher, topics, record, error)
        for record in records:
            await publish_or_dead_letter(publisher, topics, [record])


async def _publish_rejection(
    publisher: Publisher, topics: Topics, record: OutgoingRecord, error: RecordRejectedError
) -> None:
    log.error("%s, on %s; it is now a dead letter", error, record.topic)
    location = record.topic, record.partition or 0, _NO_OFFSET
    letter = build_dead_letter(IncomingRecord(*location, time.time(), record.value or b""), error)
    await publisher.publish_with_retry(encode_output(topics, 0, Output([letter])))


def _split_value(value: bytes) -> list[bytes]:
    try:
        return split_batch(value)
    except _DECODE_ERRORS:
        return []


def _mask_text(text: str) -> str:
    return mask_text(text[: 10 * _MAX_LENGTH])[:_MAX_LENGTH]
