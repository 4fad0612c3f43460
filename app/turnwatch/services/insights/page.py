"""The report as one HTML file, with no script and nothing to fetch."""

import re
from functools import partial
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from turnwatch.services.insights.periods import Period
from turnwatch.services.insights.report import Figure, Report
from turnwatch_core.errors import InputError

_TEMPLATES = Environment(
    loader=PackageLoader("turnwatch.services.insights", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render_page(report: Report, console_url: str | None = None) -> str:
    """With `console_url`, each number links to its dialogs in that console."""
    if console_url and not re.match(r"https?://", console_url):
        raise InputError(f"the console's URL must start with http:// or https://: {console_url}")
    return _TEMPLATES.get_template("page.html.jinja").render(
        report=report,
        console_url=console_url and console_url.partition("#")[0].rstrip("/") + "/",
        encode_query=partial(urlencode, quote_via=quote),
        format_value=format_value,
        format_interval=_format_interval,
        format_change=_format_change,
        format_period=_format_period,
    )


def format_value(figure: Figure) -> str:
    """Such as 1,204, 72% or 18 s. A dash if it is unknown."""
    if figure.value is None:
        return "-"
    if figure.unit == "share":
        return _format_share(figure.value)
    if figure.unit == "seconds":
        minutes, seconds = divmod(round(figure.value), 60)
        return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
    return f"{figure.value:,.0f}"


def _format_share(share: float) -> str:
    """Near either end a decimal is kept, so that a few dialogs do not round to none."""
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.1 else f"{share:.0%}"


def _format_interval(figure: Figure) -> str:
    return " to ".join(map(_format_share, figure.interval)) if figure.interval else "-"


def _format_change(figure: Figure) -> str:
    """Empty if there is nothing to compare with."""
    before = figure.previous.value if figure.previous else None
    if figure.value is None or before is None or (figure.unit != "share" and not before):
        return ""
    if figure.unit == "share":
        return f"{100 * (figure.value - before):+.1f} pts"
    return f"{figure.value / before - 1:+.0%}"


def _format_period(period: Period) -> str:
    since, until = map(period.to_datetime, (period.since, period.until))
    return f"{since:%d %b %Y, %H:%M} to {until:%d %b %Y, %H:%M}"
