"""The dashboards and rules as JSON, addressed to one Grafana and one console."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from turnwatch_core.errors import InputError
from turnwatch_dashboards.grafana import rules
from turnwatch_dashboards.grafana.dashboards import DASHBOARD_BUILDERS
from turnwatch_dashboards.grafana.panels import CONSOLE_URL
from turnwatch_dashboards.grafana.query import DATASOURCE_UID

PROVISIONING = Path(__file__).with_name("provisioning")
_PLAIN_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w./~%-]*)?")
_API_ONLY = ("folderUID", "orgID", "ruleGroup")


@dataclass(frozen=True)
class Documents:
    console_url: str = CONSOLE_URL
    datasource_uid: str = DATASOURCE_UID

    def __post_init__(self) -> None:
        if not _PLAIN_URL.fullmatch(self.console_url):
            raise InputError("the console's address must look like https://turnwatch.example.com")

    def build_dashboards(self) -> list[dict[str, Any]]:
        return [self._serialise(build()) for build in DASHBOARD_BUILDERS]

    def build_rule_group(self) -> dict[str, Any]:
        """In the form of Grafana's HTTP API."""
        return self._serialise(rules.build())

    def render_files(self) -> dict[str, str]:
        """What is generated of a provisioning directory, by path."""
        group = self.build_rule_group()
        provisioned = {
            "name": group["title"],
            "folder": rules.FOLDER_TITLE,
            "interval": f"{group['interval']}s",
            "rules": [
                {key: value for key, value in rule.items() if key not in _API_ONLY}
                for rule in group["rules"]
            ],
        }
        documents = {
            f"dashboards/{dashboard['uid']}.json": dashboard
            for dashboard in self.build_dashboards()
        }
        documents["alerting/turnwatch.json"] = {"apiVersion": 1, "groups": [provisioned]}
        return {
            path: json.dumps(document, indent=2, sort_keys=True) + "\n"
            for path, document in documents.items()
        }

    def write(self, directory: Path, *, tls: bool = False) -> None:
        """A whole provisioning directory. With `tls`, the data source encrypts its connection."""
        secure = f"secure: {json.dumps(tls)}"
        fixed = {
            str(path.relative_to(PROVISIONING)): path.read_text().replace("secure: false", secure)
            for path in PROVISIONING.glob("*/*.yaml")
        }
        for path, text in (fixed | self.render_files()).items():
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            (directory / path).write_text(text)

    def _serialise(self, built: object) -> dict[str, Any]:
        text = JSONEncoder().encode(built)
        text = text.replace(json.dumps(DATASOURCE_UID), json.dumps(self.datasource_uid))
        document: dict[str, Any] = json.loads(
            text.replace(CONSOLE_URL, self.console_url.rstrip("/"))
        )
        return document
