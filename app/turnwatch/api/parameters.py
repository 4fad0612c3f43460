"""Refusing unknown query parameters: a misspelt filter must not return unfiltered results."""

from collections.abc import Iterator

from fastapi import Request
from fastapi.dependencies.models import Dependant

from turnwatch_core.errors import InputError

# Platforms append parameters of their own to the addresses that they call.
_TOLERANT_PATHS = ("/v1/connectors/", "/v1/traces", "/v1/logs")


async def reject_unknown_parameters(request: Request) -> None:
    if not request.scope["query_string"]:
        return
    route = request.scope["route"]
    if not route.path.startswith("/v1/") or route.path.startswith(_TOLERANT_PATHS):
        return
    known = set(_iter_parameter_names(route.dependant))
    if unknown := sorted(request.query_params.keys() - known):
        expected = ", ".join(f"`{name}`" for name in sorted(known)) or "none"
        raise InputError(f"unknown parameter `{unknown[0][:80]}`; this call takes {expected}")


def _iter_parameter_names(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for dependency in dependant.dependencies:
        yield from _iter_parameter_names(dependency)
