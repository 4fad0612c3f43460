from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turnwatch_core.errors import InputError
from turnwatch_core.extras import require_extra

if TYPE_CHECKING:
    from turnwatch_dashboards.grafana.documents import Documents

commands = typer.Typer()
grafana = typer.Typer(help="Install the Grafana dashboards and alert rules.", no_args_is_help=True)
commands.add_typer(grafana, name="grafana")

ConsoleUrl = Annotated[
    str | None,
    typer.Option(help="Where browsers reach the console.", show_default="the local one"),
]


@grafana.command()
def push(
    url: Annotated[str, typer.Argument(help="Grafana's address.")],
    token: Annotated[str, typer.Option(envvar="GRAFANA_TOKEN", help="A service account's token.")],
    datasource: Annotated[
        str | None,
        typer.Option(help="Name or uid of a ClickHouse data source.", show_default="the only one"),
    ] = None,
    console_url: ConsoleUrl = None,
) -> None:
    """Create or update them in a running Grafana."""
    require_extra("grafana", "pushing")
    from turnwatch_dashboards.grafana.push import push

    for step in push(url, token, datasource, _build_documents(console_url)):
        print(step)


@grafana.command()
def write(
    directory: Annotated[Path, typer.Argument(metavar="FOLDER")],
    console_url: ConsoleUrl = None,
    tls: Annotated[bool, typer.Option("--tls", help="Reach ClickHouse over TLS.")] = False,
) -> None:
    """Write them as a provisioning directory, for Grafana to read when it starts."""
    try:
        _build_documents(console_url).write(directory, tls=tls)
    except OSError as error:
        raise InputError(f"cannot write to {directory}: {error.strerror}") from None
    print(f"Wrote {directory}. Mount it at /etc/grafana/provisioning.")


def _build_documents(console_url: str | None) -> "Documents":
    from turnwatch_core.settings import load_settings
    from turnwatch_dashboards.grafana.documents import Documents

    return Documents(console_url or load_settings().get_api_url())
