"""The commands that train, list and change the serving model."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from turnwatch.cli.learning import Json, Since, Until, build_client, parse_period, print_json
from turnwatch.cli.options import DataDir, KeepCategories, Token, Url, resolve_model_directory
from turnwatch_core.errors import InputError
from turnwatch_core.extras import require_extra

if TYPE_CHECKING:
    from turnwatch.cli.api_client import ApiClient

commands = typer.Typer()


@commands.command()
def retrain(
    since: Since = None,
    until: Until = None,
    held_out: Annotated[
        float, Option(min=0.05, max=0.5, help="The share of dialogs to judge by, all recent.")
    ] = 0.2,
    include_live: Annotated[bool, Option(help="Also learn from live-mode dialogs.")] = True,
    keep_categories: KeepCategories = False,
    out: Annotated[Path | None, Option(help="Also keep the challenger in this directory.")] = None,
    promote: Annotated[bool, Option(help="Promote the challenger if it is better.")] = True,
    url: Url = None,
    token: Token = None,
    data_dir: DataDir = None,
) -> None:
    """Train a challenger on the stored dialogs, and promote it if it beats the serving model."""
    require_extra("torch", "retraining")
    from turnwatch.cli import export, learning_reports, promotion
    from turnwatch_inference.censoring import extract_bot_parts
    from turnwatch_inference.training.challenge import retrain_and_compare
    from turnwatch_inference.training.options import Options

    client = build_client(url, token, data_dir)
    lines = export.fetch_dialog_lines(client, *parse_period(since, until))
    stored = list(export.parse_dialog_lines(lines))
    dialogs, counts = extract_bot_parts(
        dialog for dialog in stored if include_live or dialog.handling.mode != "live"
    )
    learning_reports.print_evidence(counts, live_count=len(stored) - len(dialogs))

    with tempfile.TemporaryDirectory() as temporary_directory:
        serving = Path(temporary_directory, "serving")
        challenger = out or Path(temporary_directory, "challenger")
        promotion.download_model(client, promotion.fetch_overview(client).serving, serving)
        categories = promotion.read_categories(serving)
        options = Options(
            keeps_starter_categories=keep_categories or _has_skill(client, categories)
        )
        comparison = retrain_and_compare(
            dialogs, serving, challenger, held_out, lambda step: typer.echo(step, err=True), options
        )
        learning_reports.print_comparison(comparison)
        if categories and not promotion.read_categories(challenger):
            print("It predicts no category: label some, or give --keep-categories.")
        if not comparison.challenger_is_better:
            print("The challenger is not clearly better, so nothing changes.")
            if out:
                print(f"To serve it anyway: turnwatch promote {out}")
            return
        version = promotion.upload_model(client, challenger)
    _preview_and_promote(client, version, is_dry_run=not promote)


@commands.command()
def models(
    json: Json = False, url: Url = None, token: Token = None, data_dir: DataDir = None
) -> None:
    """List the model versions, and say how online learning is doing."""
    from turnwatch.cli import learning_reports, promotion

    show = print_json if json else learning_reports.print_models
    show(promotion.fetch_overview(build_client(url, token, data_dir)))


@commands.command("promote")
def promote_model(
    model: Annotated[str, Argument(help="A model directory, a stored version, or `starter`.")],
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only store it, and show the change in handoffs.")
    ] = False,
    keep_budget: Annotated[
        bool, Option(help="Map each risk_threshold to the one that hands off as many dialogs.")
    ] = True,
    url: Url = None,
    token: Token = None,
    data_dir: DataDir = None,
) -> None:
    """Serve another model, without a restart."""
    from turnwatch.cli import promotion

    client = build_client(url, token, data_dir)
    known, directory = promotion.fetch_overview(client), resolve_model_directory(model)
    if model in (entry.version for entry in known.models):
        version = model
    elif model == known.configured:  # `models` lists it, but only a stored one can be promoted
        with tempfile.TemporaryDirectory() as temporary_directory:
            promotion.download_model(client, model, Path(temporary_directory))
            version = promotion.upload_model(client, Path(temporary_directory))
    elif directory.exists():
        version = promotion.upload_model(client, directory)
    else:
        raise InputError(
            f"{model} is neither a directory nor a version that `turnwatch models` lists"
        )
    _preview_and_promote(client, version, is_dry_run=dry_run, keeps_budget=keep_budget)


@commands.command()
def rollback(url: Url = None, token: Token = None, data_dir: DataDir = None) -> None:
    """Return to the model that served before the latest promotion."""
    from turnwatch.cli import promotion

    print(f"Rolled back to {promotion.roll_back_promotion(build_client(url, token, data_dir))}.")


def _preview_and_promote(
    client: "ApiClient", version: str, *, is_dry_run: bool, keeps_budget: bool = True
) -> None:
    from turnwatch.cli import learning_reports, promotion
    from turnwatch.services.learning.volumes import build_mappings

    changes = promotion.fetch_volumes(client, version)
    if not keeps_budget:
        for change in changes:
            change.candidate = change.unadjusted
    learning_reports.print_volumes(changes)
    if is_dry_run:
        print(f"To serve it: turnwatch promote {version}")
    else:
        promotion.promote_version(client, version, build_mappings(changes))
        print(f"Promoted {version}. `turnwatch rollback` undoes it.")


def _has_skill(client: "ApiClient", categories: list[str]) -> bool:
    """Whether handoffs are routed by one of `categories`."""
    agents = client.call("GET", "/v1/agents")["agents"]
    return any(skill in categories for agent in agents for skill in agent["skills"])
