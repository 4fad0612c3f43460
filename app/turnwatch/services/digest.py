"""The Insights report as a notification: headline figures, and the whole page for e-mail."""

from datetime import datetime
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from turnwatch.services.insights import (
    Figure,
    Report,
    build_period,
    build_report,
    format_value,
    render_page,
)
from turnwatch.services.insights.builder import build_limit_filters
from turnwatch_core.errors import UnavailableError
from turnwatch_core.notifications.messages import Attachment, Content
from turnwatch_core.notifications.schedule import DigestPeriod
from turnwatch_core.notifications.targets import Target
from turnwatch_storage.database import Database

_HEADLINE_FIGURES = ("dialogs", "contained", "failed", "handed_off", "unanswered", "pickup_median")


def render_digest(
    database: Database | None, holdout_share: float, target: Target, period: DigestPeriod
) -> tuple[Content, Attachment]:
    if database is None:
        raise UnavailableError("a worker needs TURNWATCH_CLICKHOUSE to build a digest")
    if target.bots:
        database = database.limit_to_bots(set(target.bots))
    report = build_report(
        database, build_period(period.since, period.until, period.time_zone), None, holdout_share
    )
    first_day, last_day = (
        datetime.fromtimestamp(at, ZoneInfo(period.time_zone)).date()
        for at in (period.since, period.until - 1)
    )
    days = str(first_day) if first_day == last_day else f"{first_day} to {last_day}"
    title = f"Insights for {days}" + (f": {', '.join(target.bots)}" if target.bots else "")
    bounds = {"since": f"{period.since:.0f}", "until": f"{period.until:.0f}"}
    parameters = {**bounds, **build_limit_filters(database.bot_ids)}
    fragment = f"/insights?{urlencode(parameters, quote_via=quote)}"
    page = render_page(report, str(target.console_url).rstrip("/"))
    return (
        Content(title, _format_headlines(report), fragment),
        Attachment(f"turnwatch-insights-{last_day}.html", page),
    )


def _format_headlines(report: Report) -> str:
    lines = [
        f"{report.definitions[name].title}: {_format_figure(report.figures[name])}"
        for name in _HEADLINE_FIGURES
    ]
    return "\n".join([*lines, f"Drift alerts: {len(report.alerts)}"])


def _format_figure(figure: Figure) -> str:
    if figure.previous is None or figure.previous.value is None:
        return format_value(figure)
    change = f", {figure.change}" if figure.change else ""
    return f"{format_value(figure)} (before: {format_value(figure.previous)}{change})"
