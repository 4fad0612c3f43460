"""What a model call adds to its dialog: the newest question, tool results and output.

The rest of its input is a resent history, which earlier calls have reported.
"""

import re
from dataclasses import dataclass
from itertools import takewhile

from turnwatch_core.events import MAX_TEXT_LENGTH
from turnwatch_core.tool_calls import MAX_TOOL_CALLS, is_error_result
from turnwatch_streams.otlp.messages import Message, ToolRequest, ToolResult, decode_if_json

_PERSONA_LENGTH = 60  # the rest of a system prompt may change with each retrieval
_MAX_BARE_MESSAGE_LENGTH = 400

_CONTEXT = r"(?:context|documents?|sources?|passages?|knowledge(?:[ _]base)?|search[ _]results)"
_QUESTION = r"(?:(?:user|customer)(?:'s)?[ _])?(?:question|query|message|input)"
_CONTEXT_LABEL = re.compile(
    rf"\b{_CONTEXT}\b[^\n:]{{0,80}}(?::|\n)|<(?:retrieved_)?{_CONTEXT}[ >]", re.IGNORECASE
)
_CONTEXT_START = re.compile(
    rf"[#*<\[ ]{{0,5}}(?:(?:relevant|retrieved|additional)[ _])?{_CONTEXT}[*\]]{{0,2}}[:>\n]",
    re.IGNORECASE,
)
_CONTEXT_END = re.compile(rf"</(?:retrieved_)?{_CONTEXT}>", re.IGNORECASE)
_QUESTION_LABEL = re.compile(
    rf"^[#* ]{{0,5}}(?:{_QUESTION}|user|customer)\*{{0,2}}(?::\*{{0,2}}|$)|<{_QUESTION}>",
    re.IGNORECASE | re.MULTILINE,
)
_QUESTION_END = re.compile(
    rf"</{_QUESTION}>|\n{_CONTEXT_START.pattern}|\n[#* ]{{0,5}}(?:helpful )?(?:answer|assistant):",
    re.IGNORECASE,
)
_REPLY_KEY = re.compile(
    r"(?:^|_)(?:reply|response|answer|message|text)(?:_to_\w+)?$", re.IGNORECASE
)
_LABEL = re.compile(r"[\w-]{1,40}", re.ASCII)
# Without this, a user message is the customer's own, and a reply may well repeat one of its words.
_CLASSIFYING = re.compile(
    r"classif|categor|\blabel|\bintent|\bone (?:of|word)\b"
    r"|\b(?:answer|reply|respond) (?:with|only)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Prompt:
    persona: str  # the start of the system prompt, which tells one agent from another
    history_length: int  # the assistant's messages before the question
    previous_reply: str | None
    earlier_texts: tuple[str, ...]  # the customer's, between `previous_reply` and `question`
    question: str | None
    step_count: int  # the messages after the question
    is_continuation: bool  # tool results follow the question
    results: tuple[
        tuple[ToolRequest | None, ToolResult], ...
    ]  # the newest; only errors have a value
    requests: tuple[ToolRequest, ...]
    reply: str | None  # None for a tool request, a label or other structured output


def build_prompt(inputs: list[Message], outputs: list[Message]) -> Prompt:
    instructions = "\n".join(message.text for message in inputs if message.role == "system")
    messages = [message for message in inputs if message.role in ("user", "assistant", "tool")]
    messages = _drop_context_messages(messages)
    steps = list(takewhile(lambda message: message.role != "user", reversed(messages)))[::-1]
    history = messages[: len(messages) - len(steps)]
    texts = [m.text for m in takewhile(lambda message: message.role == "user", reversed(history))]
    replies = [message.text for message in history if message.role == "assistant"]
    requests = [request for message in outputs for request in message.requests]
    output = next((message.text for message in outputs if message.text), "")
    class_lists = "\n".join([instructions, *filter(_CLASSIFYING.search, texts[:1])])
    return Prompt(
        persona=instructions.strip().partition("\n")[0][:_PERSONA_LENGTH],
        history_length=len(replies),
        previous_reply=_parse_reply(replies[-1], "") if replies else None,
        earlier_texts=tuple(t for t in texts[3:0:-1] if 0 < len(t) <= _MAX_BARE_MESSAGE_LENGTH),
        question=extract_question(texts[0]) if texts else None,
        step_count=len(steps),
        is_continuation=any(message.results for message in steps),
        results=_pair_newest_results(steps),
        requests=tuple(requests[-MAX_TOOL_CALLS:]),
        reply=None if requests else _parse_reply(output, class_lists),
    )


def extract_question(text: str) -> str:
    """The customer's words in a prompt template that also holds retrieved context.

    >>> extract_question("Context:\\nOrders ship in two days.\\n\\nQuestion: Where is mine?")
    'Where is mine?'
    """
    if _CONTEXT_LABEL.search(text):
        if labels := list(_QUESTION_LABEL.finditer(text)):
            question = text[labels[-1].end() :]
        else:
            question = _CONTEXT_END.split(text)[-1].strip() or text.replace("<", "\n<", 1)
        text = _QUESTION_END.split(question, maxsplit=1)[0].strip() or text
    return text.strip()[:MAX_TEXT_LENGTH]


def may_hold_context(question: str) -> bool:
    """Whether `question` could be a prompt template whose context has no label."""
    return len(question) > _MAX_BARE_MESSAGE_LENGTH or "\n\n" in question


def _drop_context_messages(messages: list[Message]) -> list[Message]:
    """Without the user messages that hold only retrieved context, unless no other is left."""
    kept = [
        message
        for message in messages
        if message.role != "user"
        or not _CONTEXT_START.match(message.text)
        or not _CONTEXT_START.match(extract_question(message.text))
    ]
    return kept if kept and kept[-1].role != "assistant" else messages


def _pair_newest_results(steps: list[Message]) -> tuple[tuple[ToolRequest | None, ToolResult], ...]:
    requests = {request.call_id: request for message in steps for request in message.requests}
    newest = list(takewhile(lambda message: message.role == "tool", reversed(steps)))[::-1]
    results = [result for message in newest for result in message.results][-MAX_TOOL_CALLS:]
    return tuple((requests.get(result.call_id), _drop_success(result)) for result in results)


def _drop_success(result: ToolResult) -> ToolResult:
    """A successful result can be large, and is not stored."""
    return result if is_error_result(result.value) else result._replace(value=None)


def _parse_reply(output: str, prompt_text: str) -> str | None:
    output = output.strip()
    value = decode_if_json(output.removeprefix("```json").removesuffix("```"))
    if isinstance(value, dict):
        replies = (v for key, v in value.items() if isinstance(v, str) and _REPLY_KEY.search(key))
        output = next(replies, "")
    elif isinstance(value, list) or _is_label(output, prompt_text):
        return None
    return output[:MAX_TEXT_LENGTH] or None


def _is_label(output: str, prompt_text: str) -> bool:
    """Whether `output` is one of the classes that a classifier's prompt lists."""
    return bool(_LABEL.fullmatch(output) and re.search(rf"\b{output}\b", prompt_text))
