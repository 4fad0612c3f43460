"""Real bots under real instrumentation, which know Turnwatch only by the OTEL_* variables.

python -m tests.otlp.bots FRAMEWORK INSTRUMENTATION CONVERSATION_ID

It runs in the environment of `make test-otel`.
"""

import json
import os
import sys
from contextlib import contextmanager
from importlib import import_module

from opentelemetry import logs, trace
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.otlp.mock_model import SCRIPT, SPECIALIST_INSTRUCTIONS, serve_model

INSTRUCTIONS = "You are a shop's support assistant."
QUESTIONS = [message for message, *_ in SCRIPT]
INSTRUMENTORS = {
    "openinference": {
        "openai": "openinference.instrumentation.openai:OpenAIInstrumentor",
        "agents": "openinference.instrumentation.openai_agents:OpenAIAgentsInstrumentor",
        "langgraph": "openinference.instrumentation.langchain:LangChainInstrumentor",
    },
    "openllmetry": {
        "openai": "opentelemetry.instrumentation.openai:OpenAIInstrumentor",
        "agents": "opentelemetry.instrumentation.openai_agents:OpenAIAgentsInstrumentor",
        "langgraph": "opentelemetry.instrumentation.langchain:LangchainInstrumentor",
    },
    "genai": {"openai": "opentelemetry.instrumentation.openai_v2:OpenAIInstrumentor"},
}


def lookup_order(order_id: str) -> str:
    """Find an order."""
    raise TimeoutError("the order system timed out")


def run_tool(client, name, arguments):
    if name == "lookup_order":
        return json.dumps({"error": "503 upstream timeout"})
    messages = [
        {"role": "system", "content": SPECIALIST_INSTRUCTIONS},
        {"role": "user", "content": json.loads(arguments)["input"]},
    ]
    completion = client.chat.completions.create(model="mock", messages=messages)
    return completion.choices[0].message.content


def create_chat_bot(conversation_id):
    """Resends the history, with the newest question wrapped in retrieved context."""
    from openai import OpenAI

    client, history = OpenAI(), [{"role": "system", "content": INSTRUCTIONS}]

    def answer(question):
        prompt = f"Context:\nOrders ship in two days.\n\nQuestion: {question}"
        messages = [*history, {"role": "user", "content": prompt}]
        while True:
            completion = client.chat.completions.create(model="mock", messages=messages)
            message = completion.choices[0].message
            messages.append(message.model_dump(exclude_none=True))
            if not message.tool_calls:
                history.extend([{"role": "user", "content": question}, messages[-1]])
                return
            for call in message.tool_calls:
                result = run_tool(client, call.function.name, call.function.arguments)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    return answer


def create_responses_bot(conversation_id):
    """Stateful: each call carries only its new input."""
    from openai import OpenAI

    client, state = OpenAI(), {}

    def answer(question):
        items = [{"role": "user", "content": question}]
        while items:
            response = client.responses.create(
                model="mock", instructions=INSTRUCTIONS, input=items, **state
            )
            state["previous_response_id"] = response.id
            items = [
                {
                    "type": "function_call_output",
                    "call_id": call.call_id,
                    "output": run_tool(client, call.name, call.arguments),
                }
                for call in response.output
                if call.type == "function_call"
            ]

    return answer


def create_agents_bot(conversation_id):
    from agents import Agent, Runner, function_tool

    specialist = Agent("specialist", instructions=SPECIALIST_INSTRUCTIONS, model="mock")
    tools = [function_tool(lookup_order), specialist.as_tool("ask_specialist", "Ask about returns")]
    agent, history = Agent("support", instructions=INSTRUCTIONS, model="mock", tools=tools), []

    def answer(question):
        result = Runner.run_sync(agent, [*history, {"role": "user", "content": question}])
        history[:] = result.to_input_list()

    return answer


def create_langgraph_bot(conversation_id):
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.prebuilt import ToolNode, create_react_agent

    model = ChatOpenAI(model="mock")
    specialist = create_react_agent(model, [], prompt=SPECIALIST_INSTRUCTIONS)

    def ask_specialist(input: str) -> str:
        """Ask about returns."""
        return specialist.invoke({"messages": [("user", input)]})["messages"][-1].content

    tools = ToolNode([lookup_order, ask_specialist], handle_tool_errors=True)
    graph = create_react_agent(model, tools, prompt=INSTRUCTIONS, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": conversation_id}}
    return lambda question: graph.invoke({"messages": [("user", question)]}, config)


BOTS = {
    "chat": ("openai", create_chat_bot),
    "responses": ("openai", create_responses_bot),
    "agents": ("agents", create_agents_bot),
    "langgraph": ("langgraph", create_langgraph_bot),
}


@contextmanager
def set_conversation_id(framework, instrumentation, conversation_id):
    """In the way that docs/opentelemetry.md gives for each instrumentation."""
    if framework == "langgraph":  # its `thread_id` is enough
        yield
    elif instrumentation == "openinference":
        from openinference.instrumentation import using_session

        with using_session(conversation_id):
            yield
    else:
        attributes = {"gen_ai.conversation.id": conversation_id}
        with trace.get_tracer("bot").start_as_current_span("turn", attributes=attributes):
            yield


def main(framework, instrumentation, conversation_id):
    tracer_provider, logger_provider = TracerProvider(), LoggerProvider()
    tracer_provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    logger_provider.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
    trace.set_tracer_provider(tracer_provider)
    logs.set_logger_provider(logger_provider)
    library, create_bot = BOTS[framework]
    if library == "agents":
        import_module("agents").set_trace_processors([])  # the default one uploads to OpenAI
    module_name, class_name = INSTRUMENTORS[instrumentation][library].split(":")
    getattr(import_module(module_name), class_name)().instrument()
    with serve_model() as url:
        os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="mock", LANGSMITH_TRACING="false")
        answer = create_bot(conversation_id)
        for question in QUESTIONS:
            with set_conversation_id(framework, instrumentation, conversation_id):
                answer(question)
    tracer_provider.shutdown()
    logger_provider.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
