"""OpenAPI schemas for the msgspec types in requests and responses."""

from typing import Any

import msgspec
from fastapi import FastAPI

from turnwatch_core.events import INGRESS_STAMPS

_components: dict[str, Any] = {}


def describe_route(
    *,
    request_type: Any = None,
    response_type: Any = None,
    list_key: str | None = None,
    status: int = 200,
) -> dict[str, Any]:
    """A route's `openapi_extra`. With `list_key`, the response is a list under that key."""
    extra: dict[str, Any] = {}
    if request_type is not None:
        extra["requestBody"] = {
            "required": True,
            **_build_json_content(_build_schema(request_type)),
        }
    if response_type is not None:
        schema = _build_schema(response_type)
        if list_key:
            schema = {
                "type": "object",
                "properties": {list_key: {"type": "array", "items": schema}},
            }
        extra["responses"] = {str(status): _build_json_content(schema)}
    return extra


def install_schemas(app: FastAPI) -> None:
    generate = app.openapi

    def build_document() -> dict[str, Any]:
        document = generate()
        schemas = document.setdefault("components", {}).setdefault("schemas", {})
        schemas |= _components
        schemas["HTTPValidationError"] = {
            "type": "object",
            "properties": {"detail": {"type": "string"}},
        }
        return document

    app.openapi = build_document  # type: ignore[method-assign]


def _build_json_content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _build_schema(struct_type: Any) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components(
        [struct_type], ref_template="#/components/schemas/{name}"
    )
    if turn := components.get("Turn"):
        _adapt_event_schema(turn)
        turn["required"].remove("type")
    for name in components.keys() & {"End", "Feedback", "Assignment"}:
        _adapt_event_schema(components[name])
    _components.update(components)
    return schema


def _adapt_event_schema(event: dict[str, Any]) -> None:
    """Where `parse_event` differs from the type that it returns."""
    fields = event["properties"]
    fields["timestamp"]["anyOf"].insert(0, {"type": "string", "format": "date-time"})
    for name in fields.keys() & INGRESS_STAMPS:
        fields[name]["readOnly"] = True
