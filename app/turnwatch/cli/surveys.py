"""Labels from a survey file: sent to a server, or joined to a file's dialogs."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turnwatch.cli.file_options import SURVEY_LAYOUT_PREFIX, LayoutOption
from turnwatch.cli.options import DataDir, Token, Url
from turnwatch_core.errors import InputError

if TYPE_CHECKING:
    from turnwatch_core.dialogs import Dialog
    from turnwatch_core.events import Labels

commands = typer.Typer()

_BATCH_SIZE = 500


@commands.command("labels")
def send_labels(
    file: Annotated[Path, typer.Argument(help="A table of dialog ids, with ratings or outcomes.")],
    url: Url = None,
    token: Token = None,
    data_dir: DataDir = None,
    layout: LayoutOption = None,
) -> None:
    """Send a survey's answers to a running Turnwatch, as the labels of its stored dialogs."""
    from msgspec import to_builtins

    from turnwatch.cli.api_client import ApiClient
    from turnwatch_core.settings import load_settings

    survey = _read_survey(file, layout)
    client = ApiClient(load_settings(data_dir=data_dir), url, token)
    ids, unknown_ids = list(survey), []
    for start in range(0, len(ids), _BATCH_SIZE):
        batch = [
            {"dialog_id": dialog_id} | to_builtins(survey[dialog_id])
            for dialog_id in ids[start : start + _BATCH_SIZE]
        ]
        unknown_ids += client.call("POST", "/v1/labels", batch)["unknown"]
    if len(unknown_ids) == len(ids):
        raise InputError(f"{file}: none of its {len(ids):,} ids names a stored dialog")
    print(f"Labelled {len(ids) - len(unknown_ids):,} dialogs.")
    if unknown_ids:
        print(f"{len(unknown_ids):,} ids name no stored dialog, such as {unknown_ids[0]}.")


def join_survey(
    dialogs: Iterable["Dialog"], path: Path | None, layout: list[str] | None
) -> Iterator["Dialog"]:
    """`dialogs`, with the labels from the survey at `path` over their own."""
    own_layout = [one for one in layout or [] if one.startswith(SURVEY_LAYOUT_PREFIX)]
    survey, match_count = _read_survey(path, own_layout) if path else {}, 0
    for dialog in dialogs:
        if labels := survey.get(dialog.dialog_id):
            dialog.labels = dialog.labels.merge_newer(labels)
            match_count += 1
        yield dialog
    if path and not match_count:
        raise InputError(f"{path}: none of its {len(survey):,} ids names one of these dialogs")
    if path:
        typer.echo(f"{path}: {match_count:,} of its {len(survey):,} ids name a dialog", err=True)


def _read_survey(path: Path, layout: list[str] | None) -> dict[str, "Labels"]:
    from turnwatch_core.files import Layout
    from turnwatch_core.files.surveys import read_survey

    settings = (one.removeprefix(SURVEY_LAYOUT_PREFIX) for one in layout or [])
    return read_survey(path, Layout.parse(settings))
