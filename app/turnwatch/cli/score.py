import gc
from pathlib import Path
from typing import Annotated

import typer

from turnwatch.cli.file_options import ChannelOption, LayoutOption, read_dialog_files
from turnwatch.cli.options import Model

commands = typer.Typer()


@commands.command()
def score(
    file: Path,
    model: Model = None,
    json: Annotated[bool, typer.Option("--json", help="One score per line, on stdout.")] = False,
    channel: ChannelOption = None,
    layout: LayoutOption = None,
) -> None:
    """Score recorded dialogs, without a server."""
    from turnwatch.cli import score_report
    from turnwatch_core.settings import load_settings
    from turnwatch_inference.engine.loading import load_scorer
    from turnwatch_streams.offline import run_offline

    settings = load_settings(model=model)
    dialogs, scorer = read_dialog_files([file], layout, channel), load_scorer(settings.model)
    gc.freeze()  # or every full collection walks torch's objects
    outputs = run_offline(dialogs, scorer, settings)
    show = score_report.write_json_lines if json else score_report.print_riskiest
    show(record for output in outputs for record in output.records)
