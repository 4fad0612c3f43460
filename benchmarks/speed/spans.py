"""Recorded dialogs as OTLP/JSON requests."""

import os
import time
from itertools import pairwise

import msgspec

from benchmarks.speed.traffic import Dialogs
from turnwatch_core.events import Turn


def build_otlp_request(dialogs: Dialogs) -> tuple[object, int]:
    """A trace for each customer's turn that the bot answers, and the number of their turns."""
    exchanges = [
        (question, reply)
        for turns in dialogs
        for question, reply in pairwise(turns)
        if (question.role, reply.role) == ("user", "bot") and question.text and reply.text
    ]
    spans = [_build_span(*exchange) for exchange in exchanges]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}, 2 * len(exchanges)


def _build_span(question: Turn, reply: Turn) -> object:
    def encode_message(role: str, turn: Turn) -> str:
        return msgspec.json.encode([{"role": role, "content": turn.text}]).decode()

    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": question.dialog_id,
        "gen_ai.input.messages": encode_message("user", question),
        "gen_ai.output.messages": encode_message("assistant", reply),
    }
    return {
        "traceId": os.urandom(16).hex(),
        "spanId": os.urandom(8).hex(),
        "name": "chat",
        "startTimeUnixNano": time.time_ns(),
        "endTimeUnixNano": time.time_ns(),
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
    }
