"""A model is a directory. Its `model.json` says which kind it is, and in which format."""

from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import msgspec

from turnwatch_core.errors import InputError

FORMAT_VERSION = 1
MANIFEST = "model.json"
STARTER = Path(__file__).parent / "starter_model"


class Manifest(msgspec.Struct):
    format: int
    kind: str
    version: str  # names these very weights in every score
    config: dict[str, Any]


class _Format(msgspec.Struct):
    format: int


def read_manifest(directory: Path) -> Manifest:
    try:
        text = (directory / MANIFEST).read_bytes()
        found = msgspec.json.decode(text, type=_Format).format
        if found == FORMAT_VERSION:
            return msgspec.json.decode(text, type=Manifest)
    except OSError as error:
        raise InputError(
            f"{directory} is not a model directory: {MANIFEST}: {error.strerror}"
        ) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{directory / MANIFEST} is damaged: {error}") from None
    raise InputError(
        f"{directory} has model format {found}, and this Turnwatch reads format {FORMAT_VERSION}"
    )


def check_writable(directory: Path) -> None:
    """Refuses, before any training time is spent, a path that holds something else."""
    try:
        existing = next(path for path in (directory, *directory.parents) if path.exists())
        if (
            existing == directory
            and any(directory.iterdir())
            and not (directory / MANIFEST).exists()
        ):
            raise InputError(f"{directory} is neither empty nor a model directory")
        TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"cannot write a model to {directory}: {error.strerror}") from None


def write_manifest(directory: Path, kind: str, version: str, config: object) -> None:
    """Call it last: a directory without a manifest is never taken for a model."""
    manifest = Manifest(FORMAT_VERSION, kind, version, msgspec.to_builtins(config))
    (directory / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
