"""The OTLP routes of a running server, called by the real SDK and by hand."""

import asyncio
import gzip
import json
import time
import zlib
from types import SimpleNamespace

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from tests.otlp.frameworks import CAPTURE, EXPECTED_TURNS, NO_CONTENT, RECORDED, summarize_turns
from tests.support.server import TOKEN, Server, run_turnwatch, wait_until
from turnwatch import Client
from turnwatch.api.otlp import MAX_BODY_BYTES
from turnwatch.services.otlp import OtlpReceiver
from turnwatch_core.errors import UnavailableError
from turnwatch_core.tool_risk import ERROR_REASON, FALSE_SUCCESS_REASON
from turnwatch_streams.otlp.wire import JSON, PROTOBUF

CARD = "4539148803436467"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("otlp")) as server:
        yield server


def build_messages(role, *parts):
    parts = [{"type": "text", "content": part} if isinstance(part, str) else part for part in parts]
    return [{"role": role, "parts": parts}]


def build_json_export(conversation_id, parent_id=""):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": conversation_id,
        "gen_ai.input.messages": json.dumps(build_messages("user", "Hello")),
        "gen_ai.output.messages": json.dumps(build_messages("assistant", "How can I help?")),
    }
    span = {
        "traceId": f"{zlib.crc32(conversation_id.encode()) + 1:032X}",
        "spanId": "eee19b7ec3c1b174",
        "parentSpanId": parent_id,
        "kind": 3,
        "startTimeUnixNano": str(time.time_ns()),
        "endTimeUnixNano": time.time_ns(),
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
        "fieldOfALaterVersion": 1,
    }
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()


def post_export(server, body, content_type=JSON, encoding="identity", path="/v1/traces", **headers):
    headers |= {"content-type": content_type, "content-encoding": encoding}
    return server.http.post(path, content=body, headers=headers)


def post_recording(server, name, signal):
    body = (RECORDED / f"{name}.{signal}.pb.gz").read_bytes()
    return post_export(server, body, PROTOBUF, "gzip", f"/v1/{signal}").raise_for_status()


def test_the_sdk_needs_only_its_standard_variables(server, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"authorization=Bearer%20{TOKEN}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    tracer = provider.get_tracer("bot")

    def call_model(inputs, outputs):
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": json.dumps(inputs),
            "gen_ai.output.messages": json.dumps(outputs),
        }
        tracer.start_span("chat", attributes=attributes).end()

    question = build_messages("user", "Please refund my order")
    call = {"type": "tool_call", "id": "1", "name": "refund", "arguments": {"card": CARD}}
    request = build_messages("assistant", call)
    result = build_messages("tool", {"type": "tool_call_response", "id": "1", "response": "None"})
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"}
    with tracer.start_as_current_span("turn", attributes={"gen_ai.conversation.id": "sdk"}):
        call_model(question, request)
        with pytest.raises(TimeoutError), tracer.start_as_current_span("tool", attributes=tool):
            raise TimeoutError("no answer")
        call_model(question + request + result, build_messages("assistant", "It is refunded."))
    provider.shutdown()

    dialog = server.wait_for_dialog("sdk", 2)
    assert dialog["bot_id"] == "shop"
    assert summarize_turns(dialog["turns"]) == [
        ("user", "Please refund my order", []),
        ("bot", "It is refunded.", [("refund", "error")]),
    ]
    assert dialog["turns"][1]["tool_calls"][0]["error"] == "TimeoutError: no answer"
    assert dialog["turns"][1]["handoff"]
    assert FALSE_SUCCESS_REASON in dialog["reasons"]
    assert CARD not in json.dumps(dialog)


def test_log_records_join_their_spans(server):
    for signal in ("logs", "traces", "logs", "traces"):
        assert post_recording(server, "chat-genai-logs", signal).content == b""
    turns = server.wait_for_dialog("recorded", len(EXPECTED_TURNS))["turns"]
    assert summarize_turns(turns) == EXPECTED_TURNS


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [("identity", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress)],
)
def test_json_is_answered_in_json(server, encoding, compress):
    body = compress(build_json_export(encoding))
    response = post_export(server, body, "application/json; charset=utf-8", encoding)
    assert (response.status_code, response.json()) == (200, {})
    assert server.wait_for_dialog(encoding, 2)["turns"][0]["text"] == "Hello"


def test_a_partial_success_and_an_alert_name_the_setting(server):
    partial = post_export(server, build_json_export("")).json()["partialSuccess"]
    assert partial["rejectedSpans"] == "1"
    assert "gen_ai.conversation.id" in partial["errorMessage"]
    response = ExportLogsServiceResponse.FromString(
        post_recording(server, NO_CONTENT, "logs").content
    )
    assert response.partial_success.rejected_log_records > 0
    assert CAPTURE in response.partial_success.error_message

    def get_details():
        details = {alert["bot_id"]: alert["detail"] for alert in server.get("/v1/alerts")["alerts"]}
        return details if {None, NO_CONTENT} <= details.keys() else None

    details = wait_until(get_details)
    assert "gen_ai.conversation.id" in details[None]
    assert CAPTURE in details[NO_CONTENT]


@pytest.mark.parametrize(
    ("body", "fields", "status", "cause"),
    [
        (b"\xff" + CARD.encode(), {}, 400, "not an ExportTraceServiceRequest"),
        (gzip.compress(b"x" * 99, mtime=0)[:-9], {"encoding": "gzip"}, 400, "not valid gzip"),
        (b"", {"encoding": "br"}, 415, "Content-Encoding"),
        (b"", {"authorization": "Bearer wrong"}, 401, "token"),
        (zlib.compress(bytes(MAX_BODY_BYTES + 1), 1), {"encoding": "deflate"}, 413, "64 MiB"),
    ],
    ids=["corrupt", "truncated", "encoding", "token", "oversized"],
)
def test_a_refusal_is_a_status_message(server, body, fields, status, cause):
    response = post_export(server, body, PROTOBUF, **fields)
    assert (response.status_code, response.headers["content-type"]) == (status, PROTOBUF)
    assert cause in Status.FromString(response.content).message


@pytest.mark.parametrize("body", ["[]", "{", f'{{"resourceSpans": "{CARD}"}}', '{"traceId": "z"}'])
def test_invalid_json_is_refused_without_quoting_it(server, body):
    response = post_export(server, body)
    assert (response.status_code, list(response.json())) == (400, ["message"])
    assert CARD not in response.text


def test_a_request_that_failed_in_an_outage_is_ingested_on_its_retry():
    ingested, outages = [], [UnavailableError("no broker")] * 2

    async def ingest(turns):
        if outages:
            raise outages.pop()
        ingested.extend(turn.text for turn in turns)

    async def export_with_retries():
        receiver, body = OtlpReceiver(SimpleNamespace(ingest=ingest)), build_json_export("d")
        for _ in range(2):
            with pytest.raises(UnavailableError):
                await receiver.receive_spans(body, JSON)
        await receiver.receive_spans(body, JSON)

    asyncio.run(export_with_retries())
    assert ingested == ["Hello", "How can I help?"]


def test_the_client_and_the_score_command_agree_on_tool_risk(server, tmp_path):
    with Client(server.url, TOKEN) as client:
        client.turn("client", "user", "Where is my order?")
        for _ in range(6):
            with pytest.raises(TimeoutError), client.tool_call("client", "track", {"order": 7}):
                raise TimeoutError("no answer")
        with client.tool_call("client", "get_clock") as call:
            call.result = object()
        client.turn("client", "bot", "One moment.", tool_calls=[{"name": "t", "result": "Error"}])
    turns = server.wait_for_dialog("client", 9)["turns"]
    assert [call["status"] for turn in turns[6:] for call in turn["tool_calls"]] == [
        "error",
        "ok",
        "error",
    ]
    assert ERROR_REASON in turns[6]["reasons"]
    assert any(turn["handoff"] for turn in turns)

    names = "role", "text", "timestamp", "tool_calls"
    dialog = {"dialog_id": "d", "turns": [{name: turn[name] for name in names} for turn in turns]}
    (tmp_path / "in.jsonl").write_text(json.dumps(dialog))
    result = run_turnwatch("score", "in.jsonl", "--json", cwd=tmp_path)
    risks = [json.loads(line)["risk"] for line in result.stdout.splitlines()]
    assert risks == pytest.approx([turn["risk"] for turn in turns], abs=1e-4), result.stderr


def test_a_shutdown_sends_the_turns_of_unfinished_traces(server):
    post_export(server, build_json_export("unfinished", parent_id="eee19b7ec3c1b173"))
    server.stop()
    server.start()
    assert server.wait_for_dialog("unfinished", 2)
