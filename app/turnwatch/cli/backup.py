import time
from pathlib import Path
from typing import Annotated

import typer

from turnwatch.cli.options import DataDir

commands = typer.Typer()

BackupFile = Annotated[Path, typer.Argument(metavar="FILE", help="A zip file.")]


@commands.command()
def backup(path: BackupFile, data_dir: DataDir = None) -> None:
    """Write the tables, keys and state to one file, while Turnwatch runs or not."""
    from turnwatch.bootstrap.backups import write_backup
    from turnwatch_core.settings import load_settings

    manifest = write_backup(load_settings(data_dir=data_dir), path)
    print(
        f"Wrote {path}: {sum(manifest.row_counts.values()):,} rows in "
        f"{path.stat().st_size / 1e6:,.1f} MB. It holds transcripts and keys, so keep it private."
    )


@commands.command()
def restore(path: BackupFile, data_dir: DataDir = None) -> None:
    """Load a backup into a new data directory or database. Its open handoffs are cancelled."""
    from turnwatch.bootstrap.backups import restore_backup
    from turnwatch_core.settings import load_settings

    manifest = restore_backup(load_settings(data_dir=data_dir), path)
    created_at = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(manifest.created_at))
    print(
        f"Restored {sum(manifest.row_counts.values()):,} rows, as of {created_at}. "
        "Start Turnwatch, and repeat every erasure made since then."
    )


@commands.command()
def recover(data_dir: DataDir = None) -> None:
    """Rebuild a damaged log or checkpoint of a stopped embedded Turnwatch from its tables."""
    from turnwatch.bootstrap.recovery import recover_state
    from turnwatch_core.settings import load_settings

    print("\n".join(recover_state(load_settings(data_dir=data_dir))) or "Nothing is damaged.")
