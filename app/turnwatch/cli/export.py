"""Fetching stored dialogs from the API, for a file or for training."""

import gzip
import tempfile
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec

from turnwatch.cli.api_client import ApiClient
from turnwatch.services.learning.export import Line
from turnwatch_core.dialogs import Dialog
from turnwatch_core.errors import InputError
from turnwatch_core.files.json_lines import parse_dialog


def fetch_dialog_lines(
    client: ApiClient, since: float | None, until: float | None
) -> Iterator[Line]:
    """The closed dialogs that took place in the period, oldest first."""
    # The server pages by whole seconds, and within one by id.
    for _, second in groupby(
        _fetch_pages(client, since, until), lambda line: int(line["occurred_at"])
    ):
        yield from sorted(second, key=lambda line: line["occurred_at"])


def build_period_query(since: float | None, until: float | None) -> dict[str, Any]:
    return {name: at for name, at in (("since", since), ("until", until)) if at is not None}


def _fetch_pages(client: ApiClient, since: float | None, until: float | None) -> Iterator[Line]:
    query = build_period_query(since, until)
    while True:
        page = client.call("GET", f"/v1/export?{urlencode(query)}")
        yield from page["dialogs"]
        if page["next"] is None:
            return
        query["after"] = page["next"]


def write_dialog_file(lines: Iterable[Line], path: Path) -> int:
    """The file appears whole or not at all, and readable by its owner alone."""
    count = 0
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory:
            (temporary_path := Path(temporary_directory, path.name)).touch(0o600)
            with (
                gzip.open(temporary_path, "wb")
                if path.suffix == ".gz"
                else temporary_path.open("wb") as file
            ):
                for line in lines:
                    file.write(msgspec.json.encode(line) + b"\n")
                    count += 1
            temporary_path.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return count


def parse_dialog_lines(lines: Iterable[Line]) -> Iterator[Dialog]:
    """As if they had been exported to a file and read from it."""
    is_empty = True
    for line in lines:
        if dialog := parse_dialog(line):
            is_empty = False
            yield dialog
    if is_empty:
        raise InputError("no closed dialog is stored for that period")
