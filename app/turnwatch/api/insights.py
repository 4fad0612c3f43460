"""The Insights report: as JSON, or as one HTML file."""

import time
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from turnwatch.api.access import BotViewer
from turnwatch.api.bodies import build_response
from turnwatch.api.history import BotIds, Instant, Text, build_download_headers, to_epoch_seconds
from turnwatch.api.openapi import describe_route
from turnwatch.services.insights import Report, build_period, build_report, render_page

router = APIRouter(tags=["insights"])

_DEFAULT_PERIOD_SECONDS = 7 * 86_400


def _build_requested_report(
    caller: BotViewer,
    bots: BotIds,
    since: Instant = None,
    until: Instant = None,
    bot_id: Text = None,
    time_zone: Annotated[str, Query(max_length=64, description="An IANA name")] = "UTC",
) -> Report:
    # A period that is still running is compared with as much of the previous one.
    end = min(time.time(), to_epoch_seconds(until) if until else time.time())
    start = to_epoch_seconds(since) if since else end - _DEFAULT_PERIOD_SECONDS
    gateway, database = caller.gateway, caller.gateway.queries.database
    report = build_report(
        database.limit_to_bots(set(bots)) if bots else database,
        build_period(start, end, time_zone),
        bot_id or None,
        gateway.settings.learning.holdout,
    )
    report.is_simulated = gateway.simulated
    return report


RequestedReport = Annotated[Report, Depends(_build_requested_report)]


@router.get("/v1/insights", openapi_extra=describe_route(response_type=Report))
def get_report(report: RequestedReport) -> Response:
    """How the bots did in a period, by default the last 7 days, against the period before."""
    return build_response(report)


@router.get(
    "/v1/insights.html", responses={200: {"content": {"text/html": {}}}}, response_class=Response
)
def export_report(report: RequestedReport, request: Request, console_url: Text = None) -> Response:
    """The same report as one file. Its numbers link to `console_url`, by default this server."""
    return Response(
        render_page(report, console_url or str(request.base_url)),
        headers=build_download_headers("insights.html"),
        media_type="text/html",
    )
