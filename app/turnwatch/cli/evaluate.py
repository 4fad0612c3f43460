from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from turnwatch.cli.file_options import (
    ChannelOption,
    LabelsOption,
    LayoutOption,
    check_output,
    read_dialog_files,
)
from turnwatch.cli.options import Model
from turnwatch_core.errors import InputError

if TYPE_CHECKING:
    from turnwatch_inference.evaluation.report import Report

commands = typer.Typer()


@commands.command()
def evaluate(
    file: Path,
    model: Model = None,
    json: Annotated[bool, Option("--json", help="The report as JSON, on stdout.")] = False,
    html: Annotated[
        Path | None, Option(help="Also write the report, with plots, to this file.", dir_okay=False)
    ] = None,
    survey: LabelsOption = None,
    channel: ChannelOption = None,
    layout: LayoutOption = None,
) -> None:
    """Judge a model on labelled dialogs, beside baselines and a simple rule."""
    if html:
        check_output(html, ".html", ".htm", source=file)
    import msgspec

    from turnwatch.cli.surveys import join_survey
    from turnwatch_core.settings import load_settings
    from turnwatch_inference.censoring import extract_bot_parts
    from turnwatch_inference.engine.loading import load_scorer
    from turnwatch_inference.evaluation.report import build_report
    from turnwatch_inference.evaluation.scored import score_all

    scorer = load_scorer(load_settings(model=model).model)
    dialogs, _ = extract_bot_parts(
        join_survey(read_dialog_files([file], layout, channel), survey, layout)
    )
    if not (scored := score_all(scorer, dialogs)):
        raise InputError(f"{file} has no dialog with a turn")
    report = build_report(scored, scorer.version, scorer.threshold)
    if json:
        typer.echo(msgspec.json.format(msgspec.json.encode(report)))
    else:
        _print_report(report)
    if html:
        from turnwatch_inference.evaluation.page import render_page

        try:
            html.write_text(render_page(report, scored, file.name), encoding="utf-8")
        except OSError as error:
            raise InputError(f"cannot write {html}: {error.strerror}") from None


def _print_report(report: "Report") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from turnwatch_inference.evaluation.tables import build_tables, format_summary

    console = Console(markup=False, emoji=False, highlight=False)
    console.print(format_summary(report))
    for note in report.notes:
        console.print(note, style="yellow")
    for title, caption, header, rows in build_tables(report):
        columns = [Column(name, overflow="fold") for name in header]
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
        for row in rows:
            table.add_row(*row)
        console.print(f"\n{title}", style="bold")
        console.print(table)
        if caption:
            console.print(caption, style="dim")
