"""Runs each framework under each instrumentation against a real server: `make test-otel`.

python -m tests.otlp.frameworks PYTHON [--record]

PYTHON has requirements.txt installed. `--record` rewrites the exports in recorded/ instead.
"""

import argparse
import gzip
import os
import subprocess
import tempfile
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.otlp.mock_model import SCRIPT
from tests.support.server import TOKEN, Server, wait_until

RECORDED = Path(__file__).parent / "recorded"
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
LATEST = {"OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental"}
# Each is named FRAMEWORK-INSTRUMENTATION[-MODE], and has its own environment variables.
SCENARIOS = {
    f"{framework}-{instrumentation}": {}
    for framework in ("chat", "responses", "agents", "langgraph")
    for instrumentation in ("openinference", "openllmetry")
} | {
    "chat-genai-span": LATEST | {CAPTURE: "span_only"},
    "chat-genai-event": LATEST | {CAPTURE: "event_only"},
    "chat-genai-logs": {CAPTURE: "true"},
}
NO_CONTENT = "chat-genai-default"
_TOOL_STATUSES = {"lookup_order": "error", "ask_specialist": "ok"}
EXPECTED_TURNS = [
    turn
    for message, tools, reply in SCRIPT
    for turn in (("user", message, []), ("bot", reply, [(t, _TOOL_STATUSES[t]) for t in tools]))
]


def summarize_turns(rows):
    return [
        (row["role"], row["text"], [(call["name"], call["status"]) for call in row["tool_calls"]])
        for row in rows
    ]


def run_bot(python, name, url, dialog_id, **variables):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("OTEL_")}
    variables |= SCENARIOS.get(name, {}) | {
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{TOKEN}",
        "OTEL_SERVICE_NAME": name,
    }
    command = [python, "-W", "ignore", "-m", "tests.otlp.bots", *name.split("-")[:2], dialog_id]
    subprocess.run(command, env=inherited | variables, check=True)


def check_scenarios(python):
    with tempfile.TemporaryDirectory() as directory, Server(Path(directory)) as server:
        run_bot(python, NO_CONTENT, server.url, "empty")
        for name in SCENARIOS:
            for batch_size in ("512", "1"):
                dialog_id = f"{name}-{batch_size}"
                variables = {
                    "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": batch_size,
                    "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
                }
                run_bot(python, name, server.url, dialog_id, **variables)
                turns = server.wait_for_dialog(dialog_id, len(EXPECTED_TURNS))["turns"]
                assert summarize_turns(merge_tool_turns(turns)) == EXPECTED_TURNS, turns
                print(f"{name}, batches of up to {batch_size} spans: ok", flush=True)
        [alert] = wait_until(lambda: server.get("/v1/alerts")["alerts"])
        assert (alert["bot_id"], CAPTURE in alert["detail"]) == (NO_CONTENT, True), alert
        print(f"{NO_CONTENT}: {alert['title']}")


def merge_tool_turns(rows):
    """Moves the calls of a bot turn without text to the turn after it."""
    calls = []
    for row in rows:
        calls += row["tool_calls"]
        if row["text"]:
            yield row | {"tool_calls": calls}
            calls = []


def record_scenarios(python):
    bodies = defaultdict(bytes)  # concatenated protobuf messages are one message

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies[self.path] += self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in (*SCENARIOS, NO_CONTENT):
            bodies.clear()
            run_bot(python, name, f"http://127.0.0.1:{server.server_port}", "recorded")
            bodies["/v1/traces"] = remove_stack_traces(bodies["/v1/traces"])
            for path, body in bodies.items():
                signal = path.removeprefix("/v1/")
                (RECORDED / f"{name}.{signal}.pb.gz").write_bytes(gzip.compress(body, mtime=0))
        server.shutdown()


def remove_stack_traces(body):
    request = ExportTraceServiceRequest.FromString(body)
    for group in request.resource_spans:
        for span in (span for scope in group.scope_spans for span in scope.spans):
            span.ClearField("events")
            span.status.message = span.status.message.partition("Traceback")[0]
    return request.SerializeToString()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    (record_scenarios if arguments.record else check_scenarios)(arguments.python)
