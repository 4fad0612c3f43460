"""The directory that holds one instance's database and secrets."""

import fcntl
import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from turnwatch_core.errors import InputError


class DirectoryInUseError(InputError):
    """Another process holds the lock."""


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create the directory, and keep other instances out of it. A crash releases the lock."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (directory / "lock").open("w")
    except OSError as error:
        raise InputError(
            f"cannot use {directory} as the data directory: {error.strerror}"
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DirectoryInUseError(
                f"another Turnwatch is already using the data directory {directory}: "
                "stop it, or choose another --data-dir"
            ) from None
        yield


def load_or_create_secret(path: Path) -> str:
    """The secret in this file, which is generated on first use."""
    if not path.exists():
        write_private_file(path, secrets.token_hex(24) + "\n")
    if not (secret := read_secret(path)):
        raise InputError(f"{path} is empty: put it back, or delete it to have a new one generated")
    return secret


def read_secret(path: Path) -> str:
    """Empty if the file is missing. A crash can leave a file filled with zero bytes."""
    return path.read_text(errors="replace").strip().strip("\0") if path.exists() else ""


def compute_secret_digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def write_private_file(path: Path, content: str | bytes) -> None:
    """Replace the file in one step, readable by its owner alone."""
    temporary_path = path.with_name(f".{path.name}.tmp")
    with open(temporary_path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)
