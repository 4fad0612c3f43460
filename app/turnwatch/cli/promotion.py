"""Changing the serving model from the command line."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from turnwatch.cli.api_client import ApiClient
from turnwatch.services.learning import archives
from turnwatch.services.learning.registry import Overview
from turnwatch.services.learning.volumes import VolumeChange
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.records import ThresholdMapping
from turnwatch_core.settings import Settings
from turnwatch_inference.manifest import read_manifest

log = logging.getLogger(__name__)

_STORAGE_TIMEOUT_SECONDS = 60
_FORECAST_TIMEOUT_SECONDS = 600


class ServingModel(NamedTuple):
    client: ApiClient
    overview: Overview


def find_serving_model(
    settings: Settings, url: str | None, token: str | None
) -> ServingModel | None:
    """None if there is no deployment here, or it is stopped. A named `url` must answer."""
    if not (url or token or settings.api_token or (settings.data_dir / "token").is_file()):
        return None
    client = ApiClient(settings, url, token)
    try:
        return ServingModel(client, fetch_overview(client))
    except UnavailableError as error:
        if url:
            raise
        log.warning("Using the configured model, although another may be promoted: %s", error)
        return None


@contextmanager
def open_serving_model(serving: ServingModel | None, settings: Settings) -> Iterator[Path | None]:
    """Its directory, or without a deployment the configured model's."""
    if serving is None:
        yield settings.model
        return
    with tempfile.TemporaryDirectory() as temporary_directory:
        download_model(serving.client, serving.overview.serving, Path(temporary_directory))
        yield Path(temporary_directory)


def read_categories(directory: Path) -> list[str]:
    return list(read_manifest(directory).config.get("categories", []))


def fetch_overview(client: ApiClient) -> Overview:
    return msgspec.convert(client.call("GET", "/v1/models"), Overview)


def download_model(client: ApiClient, version: str, directory: Path) -> None:
    response = client.call("GET", _build_model_path(version))
    archives.unpack_model(msgspec.convert(response["archive"], bytes), directory)


def upload_model(client: ApiClient, directory: Path) -> str:
    read_manifest(directory)  # before packing an arbitrary directory
    return str(
        client.call("POST", "/v1/models", msgspec.Raw(archives.pack_model(directory)))["version"]
    )


def fetch_volumes(client: ApiClient, version: str) -> list[VolumeChange]:
    path = f"{_build_model_path(version)}/forecast"
    response = client.call("POST", path, timeout=_FORECAST_TIMEOUT_SECONDS)
    return msgspec.convert(response["changes"], list[VolumeChange])


def promote_version(client: ApiClient, version: str, mappings: Sequence[ThresholdMapping]) -> None:
    before = fetch_overview(client).promoted
    client.call("POST", f"{_build_model_path(version)}/promote", {"thresholds": mappings})
    _wait_for_promotions(client, lambda promoted: promoted != before)


def roll_back_promotion(client: ApiClient) -> str:
    """Returns the version that serves afterwards."""
    before = fetch_overview(client).promoted
    if not before:
        raise InputError("there is no promotion to roll back: the configured model is serving")
    client.call("POST", f"{_build_model_path(before[-1])}/rollback")
    return _wait_for_promotions(client, lambda promoted: promoted != before)


def _wait_for_promotions(client: ApiClient, is_done: Callable[[list[str]], bool]) -> str:
    """Wait until the change is stored, so that the next command sees it."""
    deadline = time.monotonic() + _STORAGE_TIMEOUT_SECONDS
    while not is_done((overview := fetch_overview(client)).promoted):
        if time.monotonic() > deadline:
            raise UnavailableError("the change is made but not yet stored: is the sink running?")
        time.sleep(0.2)
    return overview.serving


def _build_model_path(version: str) -> str:
    return f"/v1/models/{quote(version, safe='')}"
