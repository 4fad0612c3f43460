from pathlib import Path
from typing import Annotated

import typer

from turnwatch.cli.file_options import ChannelOption, LayoutOption, read_dialog_files
from turnwatch.cli.options import DataDir, Token, Url

commands = typer.Typer()


@commands.command()
def replay(
    file: Path,
    url: Url = None,
    token: Token = None,
    data_dir: DataDir = None,
    kafka: Annotated[
        bool, typer.Option("--kafka", help="Write to the cluster's input topic, not to the API.")
    ] = False,
    rate: Annotated[float, typer.Option(min=0, help="Events a second; 0: no limit.")] = 1000,
    at_once: Annotated[int, typer.Option(min=1, help="Dialogs in progress together.")] = 200,
    keep_open: Annotated[bool, typer.Option("--keep-open", help="Send no ends.")] = False,
    live: Annotated[
        bool, typer.Option("--live", help="Do not mark the turns as history: they can hand off.")
    ] = False,
    channel: ChannelOption = None,
    layout: LayoutOption = None,
) -> None:
    """Send recorded dialogs to a running Turnwatch, to be stored and scored."""
    from turnwatch.cli.api_client import ApiClient
    from turnwatch.cli.traffic import interleave_dialogs, mark_as_history, pace_batches
    from turnwatch_core.settings import load_settings

    settings = load_settings(data_dir=data_dir)
    client = None if kafka else ApiClient(settings, url, token)
    # Read it through first: a bad line must not leave half a file sent.
    sizes = [len(dialog.turns) for dialog in read_dialog_files([file], layout, channel)]
    dialogs = read_dialog_files([file], layout, channel, is_reported=False)
    events = interleave_dialogs(dialogs, at_once, ends=not keep_open, is_live=live)
    batches = pace_batches(events if live else mark_as_history(events), rate)
    if client:
        for batch in batches:
            client.call("POST", "/v1/events", batch)
    else:
        from turnwatch_streams.runtime.cluster.client import publish_blocking
        from turnwatch_streams.runtime.cluster.topics import Topics
        from turnwatch_streams.runtime.cluster.wire import encode_input_events

        publish_blocking(
            settings, (encode_input_events(Topics(settings), batch) for batch in batches)
        )
    print(f"Sent {len(sizes):,} dialogs, {sum(sizes):,} turns.")
