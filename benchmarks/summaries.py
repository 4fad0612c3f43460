"""Corpora as the coordinator sees them: scored once by the real step, then cached."""

import argparse
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from turnwatch_core.files import read_dialogs
from turnwatch_core.learning.calibration import Features, extract_features
from turnwatch_core.messages import Summary
from turnwatch_core.records import ScoredTurn
from turnwatch_core.scoring import Scorer
from turnwatch_core.settings import Settings
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_streams.offline import run_offline


class ScoredSummary(msgspec.Struct):
    summary: Summary
    roles: list[str]
    risks: list[float]
    features: list[Features | None]  # None where the risk is never recalibrated


@dataclass
class Corpora:
    data: Path
    cache: Path
    model: Path | None

    @staticmethod
    def build_parser(description: str | None) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("data", type=Path, help="holds CORPUS/SPLIT.jsonl.gz")
        parser.add_argument("--cache", type=Path, default=Path("build/summaries"))
        parser.add_argument("--model", type=Path, help="default: the starter model")
        parser.add_argument("--seeds", type=int, default=10)
        return parser

    @cached_property
    def scorer(self) -> Scorer:
        return load_scorer(self.model)

    def read_splits(self, corpus: str, *splits: str) -> list[ScoredSummary]:
        return [dialog for split in splits for dialog in self._load_split(corpus, split)]

    def _load_split(self, corpus: str, split: str) -> list[ScoredSummary]:
        path = self.cache / self.scorer.version / f"{corpus}-{split}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            scored = self._score_file(self.data / corpus / f"{split}.jsonl.gz")
            path.write_bytes(msgspec.json.encode(scored))
        return msgspec.json.decode(path.read_bytes(), type=list[ScoredSummary])

    def _score_file(self, path: Path) -> list[ScoredSummary]:
        dialogs: dict[str, ScoredSummary] = {}
        for output in run_offline(read_dialogs(path), self.scorer, Settings()):
            for summary in output.signals:
                if isinstance(summary, Summary):
                    dialogs[summary.status.dialog_id] = ScoredSummary(summary, [], [], [])
            for turn in output.records:
                if isinstance(turn, ScoredTurn) and (prediction := turn.prediction):
                    dialog = dialogs[turn.event.dialog_id]
                    is_call = dialog.summary.status.channel == "ivr"
                    features = extract_features(prediction, len(dialog.risks), is_call)
                    dialog.roles.append(turn.event.role)
                    dialog.risks.append(prediction.risk)
                    dialog.features.append(None if prediction.asks_for_human else features)
        return list(dialogs.values())
