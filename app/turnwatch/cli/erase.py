"""The commands for personal data that is already stored."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from turnwatch.cli.options import DataDir, Token, Url

if TYPE_CHECKING:
    from turnwatch.cli.api_client import ApiClient

commands = typer.Typer()

_NOTHING_FOUND_STATUS = 3


@commands.command()
def erase(
    dialog: Annotated[str | None, typer.Option(help="A dialog_id.")] = None,
    bot: Annotated[str | None, typer.Option(help="Its bot_id, if several bots use it.")] = None,
    customer: Annotated[str | None, typer.Option(help="A customer_id.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the dialogs.")] = False,
    url: Url = None,
    token: Token = None,
    data_dir: DataDir = None,
) -> None:
    """Remove a dialog, or all of a customer's, from a running Turnwatch, for good.

    Exits with status 3 if nothing is stored under that id.
    """
    from turnwatch_core.errors import InputError

    if bool(dialog) == bool(customer):
        raise InputError("give either --dialog or --customer")
    client = _connect_client(data_dir, url, token)
    subject = {"dialog_id": dialog} if dialog else {"customer_id": customer}
    subject |= {"bot_id": bot} if bot else {}
    # Listed first, since an erasure that is repeated after a timeout no longer finds them.
    dialog_ids = set(client.call("POST", "/v1/erasures/preview", subject)["dialog_ids"])
    if not dry_run:
        dialog_ids.update(client.call("POST", "/v1/erasures", subject)["erased"])
    for dialog_id in sorted(dialog_ids):
        print(f"{'Would erase' if dry_run else 'Erased'} {dialog_id}")
    if not dialog_ids:
        _exit_with_nothing_found()


@commands.command()
def export_customer(
    customer: Annotated[str, typer.Argument(help="A customer_id.")],
    url: Url = None,
    token: Token = None,
    data_dir: DataDir = None,
) -> None:
    """Print, as JSON, all that a running Turnwatch has stored about a customer.

    Exits with status 3 if nothing is stored under that id.
    """
    import msgspec

    client = _connect_client(data_dir, url, token)
    export = client.call("POST", "/v1/customer-exports", {"customer_id": customer})
    if not export["dialog_ids"]:
        _exit_with_nothing_found()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(export)) + b"\n")


@commands.command()
def remask(url: Url = None, token: Token = None, data_dir: DataDir = None) -> None:
    """Apply today's masking to the dialogs that a running Turnwatch stored earlier."""
    client = _connect_client(data_dir, url, token)
    episode_count = turn_count = 0
    request: dict[str, object] = {}
    while (page := client.call("POST", "/v1/remaskings", request))["next"]:
        episode_count += page["episodes"]
        turn_count += page["changed_turns"]
        request = {"after": page["next"]}
    print(f"Read {episode_count:,} dialogs, and masked more in {turn_count:,} turns.")


def _connect_client(data_dir: DataDir, url: Url, token: Token) -> "ApiClient":
    from turnwatch.cli.api_client import ApiClient
    from turnwatch_core.settings import load_settings

    return ApiClient(load_settings(data_dir=data_dir), url, token)


def _exit_with_nothing_found() -> None:
    print(
        "Nothing is stored under that id: it is already erased, or spelled otherwise. "
        "Give a phone number with its country code.",
        file=sys.stderr,
    )
    raise typer.Exit(_NOTHING_FOUND_STATUS)
