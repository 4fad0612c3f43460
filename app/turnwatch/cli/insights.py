from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

import typer
from typer import Argument, Option

from turnwatch.cli.file_options import check_output
from turnwatch.cli.learning import Until, build_client, parse_period
from turnwatch.cli.options import DataDir, Token, Url
from turnwatch_core.errors import InputError

commands = typer.Typer()


@commands.command()
def insights(
    out: Annotated[Path, Argument(help="The file to write.")] = Path("insights.html"),
    since: Annotated[
        str | None,
        Option(
            help="From a date or time, or an age such as 30d.", show_default="7 days before --until"
        ),
    ] = None,
    until: Until = None,
    bot: Annotated[str | None, Option(help="A bot id.", show_default="all")] = None,
    time_zone: Annotated[str, Option(help="For dates and days, such as Asia/Tokyo.")] = "UTC",
    console_url: Annotated[
        str | None, Option(help="Where the numbers link to.", show_default="--url")
    ] = None,
    url: Url = None,
    token: Token = None,
    data_dir: DataDir = None,
) -> None:
    """Write how the bots did, against the period before, as one HTML file."""
    check_output(out, ".html")
    import msgspec

    from turnwatch.cli.export import build_period_query
    from turnwatch.services.insights import Report, render_page
    from turnwatch.services.insights.periods import load_time_zone

    query = build_period_query(*parse_period(since, until, load_time_zone(time_zone)))
    query |= {"time_zone": time_zone, "bot_id": bot or ""}
    client = build_client(url, token, data_dir)
    report = msgspec.convert(client.call("GET", f"/v1/insights?{urlencode(query)}"), Report)
    page = render_page(report, console_url or client.url)
    try:
        out.touch(0o600)  # it quotes customers
        out.write_text(page, "utf-8")
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    print(f"Wrote the report on {report.figures['dialogs'].count.dialogs:,} dialogs to {out}.")
