from typing import Annotated

import typer

from turnwatch.cli.options import Host, Model

commands = typer.Typer()
letters = typer.Typer(help="Kafka records that could not be read.", no_args_is_help=True)
commands.add_typer(letters, name="dead-letters")

ProbePort = Annotated[
    int, typer.Option(min=0, max=65_535, help="For health and metrics; 0 takes a free one.")
]


@commands.command()
def worker(host: Host = None, port: ProbePort = 8401, model: Model = None) -> None:
    """Score a share of a cluster's dialogs."""
    from turnwatch.bootstrap.cluster import run_worker
    from turnwatch_core.settings import load_settings

    run_worker(load_settings(host=host, model=model), port)


@commands.command()
def sink(host: Host = None, port: ProbePort = 8402) -> None:
    """Copy a cluster's results from Kafka to ClickHouse."""
    from turnwatch.bootstrap.cluster import run_sink
    from turnwatch_core.settings import load_settings

    run_sink(load_settings(host=host), port)


@commands.command()
def doctor(model: Model = None) -> None:
    """Check the settings, the model and each connection, and say what to fix."""
    from turnwatch.cli.doctor import run_checks
    from turnwatch_core.settings import load_settings

    is_healthy = True
    for finding in run_checks(load_settings(model=model)):
        print(finding, flush=True)
        is_healthy &= not finding.is_problem
    raise typer.Exit(0 if is_healthy else 1)


@letters.command("list")
def list_dead_letters(
    as_json: Annotated[bool, typer.Option("--json", help="One object a line.")] = False,
) -> None:
    """Each letter's id, source, reason and fields, the oldest first."""
    import msgspec

    from turnwatch_core.settings import load_settings
    from turnwatch_streams.runtime.cluster.resending import read_dead_letters

    for letter in read_dead_letters(load_settings()):
        plain = f"{letter.letter_id}  {letter.source}  {letter.reason}  {letter.value}"
        print(msgspec.json.encode(letter).decode() if as_json else plain)


@letters.command()
def resend(
    letter_ids: Annotated[list[str], typer.Argument(metavar="ID...")],
    corrections: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE", help="Correct a field; null removes it."),
    ] = None,
) -> None:
    """Send the original events again, corrected. If one is still bad, none is sent."""
    from turnwatch_core.settings import load_settings
    from turnwatch_streams.runtime.cluster.resending import resend_dead_letters

    count = resend_dead_letters(load_settings(), letter_ids, corrections or [])
    print(f"Sent {count:,} events.")
