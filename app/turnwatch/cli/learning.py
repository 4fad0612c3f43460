import time
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlencode

import typer
from typer import Argument, Option

from turnwatch.cli.file_options import (
    ChannelOption,
    LabelsOption,
    LayoutOption,
    check_output,
    read_dialog_files,
)
from turnwatch.cli.options import DataDir, Token, Url, resolve_model_directory
from turnwatch_core.errors import InputError

if TYPE_CHECKING:
    from turnwatch.cli.api_client import ApiClient

commands = typer.Typer()

_TIME_FORMATS = "a date or time (UTC unless it says otherwise), or an age such as 30d or 12h"
Since = Annotated[
    str | None, Option(help=f"From {_TIME_FORMATS}.", show_default="the oldest stored")
]
Until = Annotated[str | None, Option(help="Up to this, in the same form.", show_default="now")]
Json = Annotated[bool, Option("--json", help="JSON on stdout.")]


@commands.command()
def export(
    out: Annotated[Path, Argument(help="The dialog file to write: .jsonl or .jsonl.gz.")],
    since: Since = None,
    until: Until = None,
    url: Url = None,
    token: Token = None,
    data_dir: DataDir = None,
) -> None:
    """Write the stored dialogs and their labels to a dialog file."""
    check_output(out, ".jsonl", ".jsonl.gz")
    from turnwatch.cli.export import fetch_dialog_lines, write_dialog_file

    count = write_dialog_file(
        fetch_dialog_lines(build_client(url, token, data_dir), *parse_period(since, until)), out
    )
    print(f"Wrote {count:,} dialogs to {out}.")


@commands.command()
def backtest(
    file: Annotated[Path | None, Argument(help="Dialogs.", show_default="the stored ones")] = None,
    model: Annotated[
        Path | None,
        Option(
            help="Model directory, or `starter`.",
            parser=resolve_model_directory,
            metavar="DIR",
            show_default="the one that is serving",
        ),
    ] = None,
    thresholds: Annotated[str, Option(metavar="FROM:TO:STEP")] = "0.05:0.95:0.05",
    budget: Annotated[
        float | None, Option(min=0, max=1, help="The share of dialogs that agents can take.")
    ] = None,
    cost_ratio: Annotated[
        float | None, Option(min=0, help="How many false alarms one missed failure is worth.")
    ] = None,
    handle_minutes: Annotated[float, Option(min=0, help="An agent's time per handoff.")] = 6,
    json: Json = False,
    plot: Annotated[Path | None, Option(help="Also draw it, as .png, .svg or .pdf.")] = None,
    since: Since = None,
    until: Until = None,
    include_live: Annotated[
        bool, Option("--include-live", help="Also use live-mode dialogs, cut at their handoffs.")
    ] = False,
    survey: LabelsOption = None,
    url: Url = None,
    token: Token = None,
    data_dir: DataDir = None,
    channel: ChannelOption = None,
    layout: LayoutOption = None,
) -> None:
    """Show what each risk threshold would have done, on a file or a stored period."""
    steps = _parse_thresholds(thresholds)
    if file and (since or until):
        raise InputError("--since and --until select stored dialogs: leave out the file")
    if plot:
        check_output(plot, ".png", ".svg", ".pdf")
    from turnwatch.cli import export, learning_reports, promotion
    from turnwatch.cli.surveys import join_survey
    from turnwatch.services.learning import backtest as trials
    from turnwatch_core.sections import POLICY
    from turnwatch_core.settings import load_settings
    from turnwatch_inference.engine.loading import load_scorer

    settings = load_settings(model=model, data_dir=data_dir)
    if file:
        dialogs = read_dialog_files([file], layout, channel)
    else:
        client = build_client(url, token, data_dir)
        lines = export.fetch_dialog_lines(client, *parse_period(since, until))
        dialogs = export.parse_dialog_lines(lines)
        policy = POLICY.validate(client.call("GET", "/v1/policy"))
        settings = settings.model_copy(update={"policy": policy})
    selected = trials.select_dialogs(
        join_survey(dialogs, survey, layout), include_live=include_live
    )
    serving = None if model else promotion.find_serving_model(settings, url, token)
    with promotion.open_serving_model(serving, settings) as directory:
        scorer = load_scorer(directory)
        result = trials.run_backtest(selected, scorer, settings, steps, handle_minutes)
    result.mappings = serving.overview.thresholds if serving else []
    if budget is not None:
        result.within_budget = trials.find_threshold_within_budget(result.trials, budget)
    if cost_ratio is not None:
        result.cheapest = trials.find_cheapest_threshold(result.trials, cost_ratio)
    if json:
        print_json(result)
    else:
        learning_reports.print_backtest(result, budget, cost_ratio)
    if plot:
        learning_reports.plot_backtest(result, plot)


@commands.command()
def impact(
    since: Since = None,
    until: Until = None,
    json: Json = False,
    url: Url = None,
    token: Token = None,
    data_dir: DataDir = None,
) -> None:
    """Say, for each bot, how many failures its handoffs avoided. This needs learning.holdout."""
    import msgspec

    from turnwatch.cli import export, learning_reports
    from turnwatch.services.learning.impact import Impact

    query = urlencode(export.build_period_query(*parse_period(since, until)))
    report = build_client(url, token, data_dir).call("GET", f"/v1/impact?{query}")
    if json:
        print_json(report)
    else:
        learning_reports.print_impacts(msgspec.convert(report["bots"], list[Impact]))


def build_client(url: str | None, token: str | None, data_dir: Path | None) -> "ApiClient":
    from turnwatch.cli.api_client import ApiClient
    from turnwatch_core.settings import load_settings

    return ApiClient(load_settings(data_dir=data_dir), url, token)


def parse_period(
    since: str | None, until: str | None, time_zone: tzinfo = UTC
) -> tuple[float | None, float | None]:
    start, end = (_parse_time(text, time_zone) if text else None for text in (since, until))
    if start is not None and end is not None and start >= end:
        raise InputError(f"--since {since} is not before --until {until}")
    return start, end


def _parse_time(text: str, time_zone: tzinfo) -> float:
    try:
        if unit := {"d": 86_400, "h": 3600}.get(text[-1]):
            return max(0, time.time() - int(text[:-1]) * unit)
        moment = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise InputError(f"{text} is not {_TIME_FORMATS}") from None
    return max(0, moment.replace(tzinfo=moment.tzinfo or time_zone).timestamp())


def _parse_thresholds(text: str) -> list[float]:
    try:
        low, high, step = map(float, text.split(":"))
        if not (0 <= low <= high <= 1 and 0.001 <= step <= 1):
            raise ValueError
    except ValueError:
        raise InputError(
            "--thresholds must look like 0.5:0.9:0.02, within 0 to 1, in steps of at least 0.001"
        ) from None
    return [round(low + index * step, 6) for index in range(int((high - low) / step + 1e-9) + 1)]


def print_json(value: object) -> None:
    import msgspec

    typer.echo(msgspec.json.format(msgspec.json.encode(value)))
