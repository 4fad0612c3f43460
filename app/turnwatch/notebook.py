"""Scoring from Python, without a server."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from turnwatch_core.dialogs import Dialog
from turnwatch_core.files import Layout, parse_dialog, read_dialogs
from turnwatch_core.records import ScoredTurn
from turnwatch_core.settings import Settings, load_settings
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_streams.offline import run_offline


class Model:
    """Gives the scores that `turnwatch score --json` prints, one dict a turn."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._scorer = load_scorer(settings.model)
        self.version = self._scorer.version

    def score(self, turns: Iterable[Mapping[str, Any]], **shared: Any) -> list[dict[str, Any]]:
        """One dialog. `shared` fields, such as `channel`, hold for all of its turns."""
        dialog = parse_dialog({"dialog_id": "dialog", **shared, "turns": list(map(dict, turns))})
        return list(self._score_dialogs([dialog] if dialog else []))

    def score_file(self, path: str | Path, **layout: str) -> Iterator[dict[str, Any]]:
        """Any file that the commands read. `layout` is their `--layout`, as in `text="Body"`."""
        parsed = Layout.parse(f"{key}={value}" for key, value in layout.items())
        return self._score_dialogs(read_dialogs(Path(path), parsed))

    def _score_dialogs(self, dialogs: Iterable[Dialog]) -> Iterator[dict[str, Any]]:
        for output in run_offline(dialogs, self._scorer, self._settings):
            yield from (
                record.format_score() for record in output.records if isinstance(record, ScoredTurn)
            )


def load_model(folder: str | Path | None = None) -> Model:
    """The model in `folder`, or else the one that `turnwatch score` would use here."""
    return Model(load_settings(model=folder))
