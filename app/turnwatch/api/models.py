"""Model versions, and the stored dialogs that new ones are trained on."""

import asyncio
import time
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from msgspec import Struct

from turnwatch.api.access import Admin, BotViewer, Caller
from turnwatch.api.bodies import build_action_response, build_response, read_body, read_struct
from turnwatch.api.openapi import describe_route
from turnwatch.services.learning import archives, promotions, registry, volumes
from turnwatch.services.learning.export import build_dialog_line
from turnwatch_core.messages import Promote, RollBack
from turnwatch_core.records import Action, StoredModel, ThresholdMapping
from turnwatch_storage.history import History
from turnwatch_storage.model_quality import ModelQuality, list_model_quality
from turnwatch_storage.models import ModelEntry, ModelStore

router = APIRouter(tags=["models"])

_PAGE_DIALOGS = 500
_QUALITY_PERIOD_SECONDS = 30 * 86_400
MAX_EPOCH_SECONDS = 2**32 - 1
_ZIP = {"application/zip": {"schema": {"type": "string", "format": "binary"}}}

Time = Annotated[float, Query(ge=0, le=MAX_EPOCH_SECONDS, description="Epoch seconds")]


class Download(Struct):
    archive: bytes


class Promotion(Struct, forbid_unknown_fields=True):
    thresholds: tuple[ThresholdMapping, ...] | None = None


class Page(Struct):
    dialogs: list[dict[str, Any]]
    next: str | None


def _open_model_store(caller: Caller) -> ModelStore:
    return ModelStore(caller.gateway.queries.database)


def _get_entry(caller: Caller, version: str) -> ModelEntry:
    if entry := _open_model_store(caller).get_entry(version):
        return entry
    raise HTTPException(404, "no such model is stored")


@router.get("/v1/models", openapi_extra=describe_route(response_type=registry.Overview))
def list_models(caller: BotViewer) -> Response:
    return build_response(
        registry.build_overview(_open_model_store(caller), caller.gateway.settings)
    )


@router.get(
    "/v1/model-quality", openapi_extra=describe_route(response_type=ModelQuality, list_key="models")
)
def report_model_quality(caller: BotViewer) -> Response:
    """How each version has done on the dialogs that it scored in the last 30 days."""
    since = time.time() - _QUALITY_PERIOD_SECONDS
    return build_response({"models": list_model_quality(caller.gateway.queries.database, since)})


@router.post(
    "/v1/models",
    openapi_extra=describe_route(response_type=ModelEntry) | {"requestBody": {"content": _ZIP}},
)
async def store_model(caller: Admin, request: Request) -> Response:
    """Store a zipped model directory, without promoting it. 422 unless it loads and scores."""
    archive = await read_body(request, archives.MAX_BYTES)
    return build_response(
        await asyncio.to_thread(
            registry.store_model, _open_model_store(caller), archive, caller.name
        )
    )


@router.get("/v1/models/{version}", openapi_extra=describe_route(response_type=Download))
def download_model(caller: Admin, version: str) -> Response:
    """The zipped folder, in Base64."""
    if archive := registry.get_model_archive(
        _open_model_store(caller), caller.gateway.settings, version
    ):
        return build_response(Download(archive))
    raise HTTPException(404, "no such model")


@router.post(
    "/v1/models/{version}/forecast",
    openapi_extra=describe_route(response_type=volumes.VolumeChange, list_key="changes"),
)
def forecast_promotion(caller: Admin, version: str) -> Response:
    """The share of recent dialogs that would be flagged, before and after promoting this model."""
    changes = promotions.forecast_promotion(caller.gateway, _get_entry(caller, version))
    return build_response({"changes": changes})


@router.post("/v1/models/{version}/promote", openapi_extra=describe_route(response_type=Action))
async def promote(caller: Admin, version: str, request: Request) -> Response:
    """Without `thresholds`, each `risk_threshold` is mapped so that it keeps its budget."""
    gateway, mappings = caller.gateway, (await read_struct(request, Promotion)).thresholds
    entry = await asyncio.to_thread(_get_entry, caller, version)
    if mappings is None:
        mappings = await asyncio.to_thread(promotions.compute_mappings, gateway, entry)
    command = Promote(
        StoredModel(entry.version, entry.digest, mappings),
        await asyncio.to_thread(promotions.read_trained_until, gateway, entry),
        **caller.build_command_fields(),
    )
    return build_action_response(await gateway.execute_command(command))


@router.post("/v1/models/{version}/rollback", openapi_extra=describe_route(response_type=Action))
async def roll_back(caller: Admin, version: str) -> Response:
    """Return to the model that served before this one. 409 unless it is the latest promotion."""
    return build_action_response(
        await caller.gateway.execute_command(RollBack(version, **caller.build_command_fields()))
    )


@router.get("/v1/export", openapi_extra=describe_route(response_type=Page))
def export(
    caller: Admin,
    since: Time = 0,
    until: Time = MAX_EPOCH_SECONDS,
    after: Annotated[str | None, Query(pattern=r"^[0-9]{1,10} ", max_length=300)] = None,
) -> Response:
    """Closed dialogs that took place in the period, oldest first. `next` is the next `after`."""
    second, _, dialog_id = (after or str(int(since))).partition(" ")
    history = History(caller.gateway.queries.database)
    dialogs = history.list_closed_dialogs((int(second), dialog_id), until, _PAGE_DIALOGS)
    last = dialogs[-1].status if dialogs else None
    next_cursor = f"{int(last.occurred_at or 0)} {last.dialog_id}" if last else None
    return build_response(Page([build_dialog_line(dialog) for dialog in dialogs], next_cursor))
