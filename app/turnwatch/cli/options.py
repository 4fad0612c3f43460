"""Options that several commands share. One that is left out falls back on the settings."""

from pathlib import Path
from typing import Annotated

from typer import Option


def resolve_model_directory(name: str) -> Path:
    """`starter` names the starter model, unless a model of that name lies here."""
    from turnwatch_inference.manifest import MANIFEST, STARTER

    return STARTER if name == "starter" and not Path(name, MANIFEST).exists() else Path(name)


Host = Annotated[str | None, Option(help="Address to listen on.", show_default="127.0.0.1")]
Port = Annotated[int | None, Option(help="Port; 0 takes a free one.", show_default="8400")]
DataDir = Annotated[
    Path | None, Option(help="Directory for the database and token.", show_default="turnwatch-data")
]
Model = Annotated[
    Path | None,
    Option(
        help="Model directory.",
        parser=resolve_model_directory,
        metavar="DIR",
        show_default="the starter model",
    ),
]
Url = Annotated[str | None, Option(help="A running Turnwatch.", show_default="the local one")]
Token = Annotated[str | None, Option(help="API token.", show_default="the local one")]
KeepCategories = Annotated[
    bool,
    Option("--keep-categories", help="Keep the starter's categories if the labels teach none."),
]
