"""A scripted model behind the OpenAI Chat Completions and Responses APIs, on loopback."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The customer's message, the tools that the model calls in sequence, and its reply.
SCRIPT = [
    ("Hello, I have a question about an order", [], "Of course. What would you like to know?"),
    ("Where is order 1042?", ["lookup_order"], "I could not reach the order system."),
    ("Can I return it?", ["ask_specialist"], "Returns are free for 30 days."),
    ("Can I return it?", ["ask_specialist"], "Returns are free for 30 days."),
]
SPECIALIST_INSTRUCTIONS = "You are the returns specialist."
SPECIALIST_TASK = "State the returns policy"
_ARGUMENTS = {"lookup_order": {"order_id": "1042"}, "ask_specialist": {"input": SPECIALIST_TASK}}
_USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
_RESPONSES_USAGE = {
    "input_tokens": 1,
    "output_tokens": 1,
    "total_tokens": 2,
    "input_tokens_details": {"cached_tokens": 0},
    "output_tokens_details": {"reasoning_tokens": 0},
}


def select_output(items):
    """The name of a tool to call or else None, and the reply."""
    index = max(index for index, item in enumerate(items) if item.get("role") == "user")
    question = json.dumps(items[index]["content"])
    result_count = sum(
        item.get("role") == "tool" or item.get("type") == "function_call_output"
        for item in items[index:]
    )
    for message, tools, reply in SCRIPT:
        if message in question:
            return (tools[result_count], None) if result_count < len(tools) else (None, reply)
    return None, "Policy 7b: returns within 30 days are free of charge, with no exceptions at all."


def build_completion(request):
    tool, reply = select_output(request["messages"])
    message = {"role": "assistant", "content": reply}
    if tool:
        function = {"name": tool, "arguments": json.dumps(_ARGUMENTS[tool])}
        call_id = f"call_{uuid.uuid4().hex}"
        message["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if tool else "stop"}
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": 1,
        "model": "mock",
        "choices": [choice],
        "usage": _USAGE,
    }


def build_response(request, histories):
    items = request["input"]
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    items = histories.get(request.get("previous_response_id"), []) + items
    tool, reply = select_output(items)
    suffix = uuid.uuid4().hex
    if tool:
        output = {"type": "function_call", "id": f"fc_{suffix}", "call_id": f"call_{suffix}"}
        output |= {"name": tool, "arguments": json.dumps(_ARGUMENTS[tool])}
    else:
        content = [{"type": "output_text", "text": reply, "annotations": []}]
        output = {"type": "message", "id": f"msg_{suffix}", "role": "assistant", "content": content}
    histories[f"resp_{suffix}"] = [*items, output]
    return {
        "id": f"resp_{suffix}",
        "object": "response",
        "created_at": 1,
        "model": "mock",
        "status": "completed",
        "instructions": request.get("instructions"),
        "output": [output | {"status": "completed"}],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _RESPONSES_USAGE,
    }


class Handler(BaseHTTPRequestHandler):
    histories = {}

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        is_chat = self.path.endswith("/chat/completions")
        answer = build_completion(request) if is_chat else build_response(request, self.histories)
        body = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serve_model():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
