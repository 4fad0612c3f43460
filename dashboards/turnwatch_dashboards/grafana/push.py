"""Installing into a running Grafana. Only this module needs the `grafana` extra."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from grafana_client.api import GrafanaApi
from grafana_client.client import GrafanaClientError, GrafanaException
from niquests import RequestException

from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_dashboards.grafana.documents import Documents
from turnwatch_dashboards.grafana.query import PLUGIN
from turnwatch_dashboards.grafana.rules import FOLDER_TITLE, FOLDER_UID

_Client = Any  # GrafanaApi, whose methods have no types
_SET_BY_GRAFANA = ("id", "version")


def push(url: str, token: str, datasource: str | None, documents: Documents) -> Iterator[str]:
    """Tells what it has done, step by step. Running it again changes nothing."""
    grafana = _connect(url, token)
    try:
        documents = replace(documents, datasource_uid=_find_datasource_uid(grafana, datasource))
        if _find(grafana.folder.get_folder, FOLDER_UID) is None:
            grafana.folder.create_folder(FOLDER_TITLE, FOLDER_UID)
        for dashboard in documents.build_dashboards():
            yield f"{dashboard['title']}: {_save_dashboard(grafana, dashboard)}"
        group = documents.build_rule_group()
        grafana.alertingprovisioning.update_rule_group(FOLDER_UID, group["title"], group)
        yield f"{len(group['rules'])} alert rules: in place"
    except GrafanaClientError as error:
        hint = "; the token needs the Admin role" if error.status_code in (401, 403) else ""
        raise InputError(f"Grafana refused: {error.message[:300]}{hint}") from None
    except (GrafanaException, RequestException) as error:
        raise UnavailableError(f"Grafana: {str(error)[:300]}") from None


def _connect(url: str, token: str) -> _Client:
    if not (token.isascii() and token.isprintable()):  # the client's own error would repeat it
        raise InputError("the token holds a line break or another character that no token has")
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            base = parts._replace(path=parts.path.rstrip("/") + "/")  # the client appends `api`
            return GrafanaApi.from_url(base.geturl(), token, timeout=30)
    except ValueError:
        pass
    raise InputError("Grafana's address must look like https://grafana.example.com")


def _find_datasource_uid(grafana: _Client, requested: str | None) -> str:
    listed = grafana.datasource.list_datasources()
    if not isinstance(listed, list):
        raise InputError("that address does not answer as Grafana does; is it a login page?")
    sources = [source for source in listed if source["type"] == PLUGIN]
    if not sources:
        raise InputError(f"Grafana has no data source of the type {PLUGIN}: add one first")
    matches = [source for source in sources if requested in (None, source["name"], source["uid"])]
    if len(matches) != 1:
        names = ", ".join(source["name"] for source in sources)
        raise InputError(f"choose one of these data sources with --datasource: {names}")
    return str(matches[0]["uid"])


def _save_dashboard(grafana: _Client, dashboard: dict[str, Any]) -> str:
    """A dashboard that someone has moved stays in its new folder."""
    stored = _find(grafana.dashboard.get_dashboard, dashboard["uid"])
    if stored and _strip_metadata(stored["dashboard"]) == _strip_metadata(dashboard):
        return "unchanged"
    folder = stored["meta"].get("folderUid", "") if stored else FOLDER_UID
    grafana.dashboard.update_dashboard(
        {"dashboard": dashboard, "folderUid": folder, "overwrite": True}
    )
    return "updated" if stored else "created"


def _strip_metadata(dashboard: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in dashboard.items() if key not in _SET_BY_GRAFANA}


def _find(get: Callable[[str], dict[str, Any]], uid: str) -> dict[str, Any] | None:
    try:
        return get(uid)
    except GrafanaClientError as error:
        if error.status_code != 404:
            raise
        return None
