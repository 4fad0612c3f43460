"""Removing a dialog, or all of a customer's, and showing what that would remove."""

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from turnwatch.api.access import Admin
from turnwatch.api.bodies import build_response, read_struct
from turnwatch.api.openapi import describe_route
from turnwatch.services import erasure
from turnwatch.services.erasure import CustomerExport, Subject
from turnwatch_core.events import Id

router = APIRouter(tags=["privacy"])


class ErasureResult(Struct):
    erased: list[str]


class ErasurePreview(Struct):
    dialog_ids: list[str]


class ExportRequest(Struct):
    customer_id: Id


@router.post(
    "/v1/erasures", openapi_extra=describe_route(request_type=Subject, response_type=ErasureResult)
)
async def erase(caller: Admin, request: Request) -> Response:
    """Name one dialog or one customer. Answers, with the dialogs found, once they are gone."""
    subject = await read_struct(request, Subject)
    erased = await erasure.erase_subject(caller.gateway, subject, caller.name)
    return build_response(ErasureResult(erased))


@router.post(
    "/v1/erasures/preview",
    openapi_extra=describe_route(request_type=Subject, response_type=ErasurePreview),
)
async def preview_erasure(caller: Admin, request: Request) -> Response:
    """The dialogs that the same request to `/v1/erasures` would remove."""
    subject = await read_struct(request, Subject)
    return build_response(ErasurePreview(await erasure.preview_erasure(caller.gateway, subject)))


@router.post(
    "/v1/customer-exports",
    openapi_extra=describe_route(request_type=ExportRequest, response_type=CustomerExport),
)
async def export_customer(caller: Admin, request: Request) -> Response:
    """Every stored row of a customer's dialogs. A POST, to keep the id out of proxies' logs."""
    customer_id = (await read_struct(request, ExportRequest)).customer_id
    return build_response(await erasure.export_customer(caller.gateway, customer_id, caller.name))
