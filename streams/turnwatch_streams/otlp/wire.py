"""OTLP export requests and responses, in the protobuf and JSON encodings."""

import base64
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status as ErrorStatus
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs_service
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as trace_service
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from turnwatch_core.errors import InputError
from turnwatch_core.events import decode_json

PROTOBUF, JSON = "application/x-protobuf", "application/json"

Attributes = dict[str, Any]

_ID_FIELDS = ("traceId", "spanId", "parentSpanId")
_M = TypeVar("_M", bound=Message)


class LogRecord(NamedTuple):
    trace_id: bytes
    span_id: bytes
    name: str
    time: float
    body: Any
    attributes: Attributes
    resource: Attributes


class Span(NamedTuple):
    trace_id: bytes
    span_id: bytes
    parent_id: bytes  # empty for a root
    name: str
    start: float
    end: float
    attributes: Attributes
    resource: Attributes
    error: str | None = None  # the status message, if the status is ERROR
    is_client: bool = False
    has_remote_parent: bool = False
    has_dropped_attributes: bool = False
    events: tuple[tuple[str, Attributes], ...] = ()


def decode_spans(body: bytes, content_type: str) -> Iterator[Span]:
    request = _decode_request(trace_service.ExportTraceServiceRequest(), body, content_type)
    for group in request.resource_spans:
        resource = _convert_attributes(group.resource.attributes)
        for span in (span for scope in group.scope_spans for span in scope.spans):
            has_failed = span.status.code == trace_pb2.Status.STATUS_CODE_ERROR
            yield Span(
                span.trace_id,
                span.span_id,
                span.parent_span_id if any(span.parent_span_id) else b"",
                span.name,
                span.start_time_unix_nano / 1e9,
                max(span.start_time_unix_nano, span.end_time_unix_nano) / 1e9,
                _convert_attributes(span.attributes),
                resource,
                span.status.message if has_failed else None,
                span.kind == trace_pb2.Span.SPAN_KIND_CLIENT,
                bool(span.flags & trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK),
                span.dropped_attributes_count > 0,
                tuple((item.name, _convert_attributes(item.attributes)) for item in span.events),
            )


def decode_log_records(body: bytes, content_type: str) -> Iterator[LogRecord]:
    request = _decode_request(logs_service.ExportLogsServiceRequest(), body, content_type)
    for group in request.resource_logs:
        resource = _convert_attributes(group.resource.attributes)
        for record in (record for scope in group.scope_logs for record in scope.log_records):
            attributes = _convert_attributes(record.attributes)
            yield LogRecord(
                record.trace_id,
                record.span_id,
                record.event_name or str(attributes.get("event.name", "")),
                (record.time_unix_nano or record.observed_time_unix_nano) / 1e9,
                _convert_value(record.body),
                attributes,
                resource,
            )


def encode_trace_response(rejected_count: int, message: str, content_type: str) -> bytes:
    response = trace_service.ExportTraceServiceResponse()
    if message:  # a full success must leave `partial_success` unset
        response.partial_success.rejected_spans = rejected_count
        response.partial_success.error_message = message
    return _encode_message(response, content_type)


def encode_logs_response(rejected_count: int, message: str, content_type: str) -> bytes:
    response = logs_service.ExportLogsServiceResponse()
    if message:
        response.partial_success.rejected_log_records = rejected_count
        response.partial_success.error_message = message
    return _encode_message(response, content_type)


def encode_error(message: str, content_type: str) -> bytes:
    return _encode_message(ErrorStatus(message=message), content_type)


def _encode_message(message: Message, content_type: str) -> bytes:
    if content_type == JSON:
        return json_format.MessageToJson(message, indent=None).encode()
    return message.SerializeToString()


def _decode_request(request: _M, body: bytes, content_type: str) -> _M:
    try:
        if content_type == PROTOBUF:
            request.ParseFromString(body)
        elif isinstance(document := decode_json(body), dict):
            _convert_hex_ids(document)
            json_format.ParseDict(document, request, ignore_unknown_fields=True)
        else:
            raise InputError("the body must be a JSON object")
    except InputError:
        raise
    except (DecodeError, json_format.ParseError, ValueError, TypeError, RecursionError):
        # The parsers' own messages quote values, which may be personal data.
        raise InputError(f"the body is not an {type(request).__name__} in {content_type}") from None
    return request


def _convert_hex_ids(value: object) -> None:
    """OTLP's JSON has its ids in hex, where protobuf's JSON mapping expects base64."""
    if isinstance(value, list):
        for item in value:
            _convert_hex_ids(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _ID_FIELDS and isinstance(item, str):
                value[key] = base64.b64encode(bytes.fromhex(item)).decode()
            elif key != "attributes":
                _convert_hex_ids(item)


def _convert_attributes(pairs: Iterable[KeyValue]) -> Attributes:
    return {pair.key: _convert_value(pair.value) for pair in pairs}


def _convert_value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case "kvlist_value":
            return _convert_attributes(value.kvlist_value.values)
        case "array_value":
            return [_convert_value(item) for item in value.array_value.values]
        case "bytes_value" | None:
            return None
    return getattr(value, kind)
