"""The title and the remedy of each problem, for the OTLP response and for its alert."""

from turnwatch_core.messages import ProblemKind

DIAGNOSES: dict[ProblemKind, tuple[str, str]] = {
    "otlp_no_conversation_id": (
        "Traced model calls have no conversation id",
        "They are not scored. Set the span attribute gen_ai.conversation.id or session.id: with "
        "OpenInference, using_session(id); with OpenLLMetry, "
        'Traceloop.set_association_properties({"session_id": id}); with LangGraph, thread_id. '
        "If only a parent span has it, end that span with each turn, and send all of a process's "
        "requests to one gateway.",
    ),
    "otlp_no_content": (
        "Traced model calls have no message content",
        "They are not scored. With OpenTelemetry's instrumentation, set "
        "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and "
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only. With OpenLLMetry, set "
        "TRACELOOP_TRACE_CONTENT=true. With OpenInference, unset the OPENINFERENCE_HIDE_* "
        "variables. If the messages are log records, export logs too: OTEL_LOGS_EXPORTER=otlp.",
    ),
    "otlp_truncated": (
        "The OpenTelemetry SDK truncated the messages of traced model calls",
        "They are not scored. Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=4096, and unset "
        "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT.",
    ),
    "otlp_invalid": (
        "Traced model calls have invalid values",
        "They are not scored. A span needs a trace id, a span id and times in nanoseconds since "
        "1970. The conversation id, user.id and service.name may have up to 256 characters, and "
        "turnwatch.channel must be chat or ivr.",
    ),
    "otlp_forbidden_bot": (
        "Traced model calls name a bot that their token is not allowed",
        "They are not scored. Set service.name or turnwatch.bot_id to one of the token's bots, or "
        "use another token.",
    ),
}
