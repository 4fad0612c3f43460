from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from turnwatch.cli.file_options import ChannelOption, LabelsOption, LayoutOption, read_dialog_files
from turnwatch.cli.options import KeepCategories, resolve_model_directory
from turnwatch_core.errors import InputError
from turnwatch_core.extras import require_extra

if TYPE_CHECKING:
    from turnwatch_core.dialogs import Dialog
    from turnwatch_inference.model.config import ModelConfig
    from turnwatch_inference.router.model import RouterConfig

commands = typer.Typer()

# As scores and the manual name them. The other heads only feed these.
_FIELD_OF_HEAD = {
    "failure": "risk",
    "handoff": "handoff_probability",
    "outcome": "completion",
    "satisfaction": "satisfaction",
    "sentiment": "sentiment",
    "asks_for_human": "asks_for_human",
    "nps": "nps",
    "category": "category",
}


@commands.command()
def train(
    files: list[Path],
    out: Annotated[Path, Option(help="Directory to write the model to.")],
    dev: Annotated[
        Path | None,
        Option(help="Dialogs to stop early and calibrate on.", show_default="cross-validation"),
    ] = None,
    start: Annotated[
        Path | None, Option("--from", help="Fine-tune this model directory, or `starter`.")
    ] = None,
    encoder: Annotated[
        str | None,
        Option(help="Fine-tune this Hugging Face encoder or directory as a Dialog Router instead."),
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    keep_categories: KeepCategories = False,
    survey: LabelsOption = None,
    channel: ChannelOption = None,
    layout: LayoutOption = None,
) -> None:
    """Fit every head that the dialogs' labels allow."""
    from turnwatch.cli.label_checks import check_dev, describe_labels

    if encoder and start:
        raise InputError("--encoder and --from both name a starting point: give one")
    require_extra("transformers" if encoder else "torch", "training")
    from turnwatch.cli.surveys import join_survey
    from turnwatch_inference.censoring import extract_bot_parts

    def read_dialogs(paths: list[Path]) -> list["Dialog"]:
        labelled = join_survey(read_dialog_files(paths, layout, channel), survey, layout)
        # A router also learns from the agents' turns.
        return list(labelled) if encoder else extract_bot_parts(labelled)[0]

    dialogs, held_out = read_dialogs(files), read_dialogs([dev]) if dev else []
    labels = describe_labels(dialogs)
    if dev:
        check_dev(dialogs, held_out)

    from turnwatch_inference.training import fitting
    from turnwatch_inference.training.options import Options

    _show(labels)
    start = start and resolve_model_directory(str(start))
    config: ModelConfig | RouterConfig
    if encoder:
        from turnwatch_inference.router.training import train_router

        config = train_router(dialogs, out, held_out, encoder, seed, _show).config
    else:
        options = Options(seed=seed, keeps_starter_categories=keep_categories)
        config = fitting.train(dialogs, out, held_out, start, options, _show).config
    fields = [field for head, field in _FIELD_OF_HEAD.items() if head in config.heads]
    typer.echo(f"Saved to {out}. It predicts {', '.join(fields)}.")
    typer.echo(f"It hands off at a risk of {config.threshold}.")
    if "failure" not in config.heads:
        typer.echo(
            "Without both failing and good dialogs, its risk only counts repeats and errors."
        )
    typer.echo(f"To judge it on other dialogs: turnwatch evaluate FILE --model {out}")


def _show(step: str) -> None:
    typer.echo(step, err=True)
