"""Labelled corpora with the model's predictions, scored once and then cached."""

import random
from pathlib import Path

import msgspec

from benchmarks.summaries import Corpora
from turnwatch_core.dialogs import Dialog
from turnwatch_core.files import read_dialogs
from turnwatch_core.scoring import Prediction
from turnwatch_inference.engine.predicting import predict_dialogs

NAMES = ("star", "dialogue-eval", "ieval", "tau", "convai2", "dstc2")
_MAX_DIALOGS = 1200  # of a split


class ScoredDialog(msgspec.Struct):
    dialog: Dialog
    predictions: list[Prediction]


def read_labelled_dialogs(data: Path, corpus: str, split: str) -> list[Dialog]:
    dialogs = read_dialogs(data / corpus / f"{split}.jsonl.gz")
    labelled = [dialog for dialog in dialogs if dialog.labels.failed is not None]
    return random.Random(0).sample(labelled, min(len(labelled), _MAX_DIALOGS))


def load_scored_dialogs(corpora: Corpora, corpus: str, split: str) -> list[ScoredDialog]:
    dialogs = read_labelled_dialogs(corpora.data, corpus, split)
    path = corpora.cache / corpora.scorer.version / f"{corpus}-{split}.msgpack"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        scored = predict_dialogs(corpora.scorer, dialogs)
        path.write_bytes(msgspec.msgpack.encode([predictions for _, predictions in scored]))
    predictions = msgspec.msgpack.decode(path.read_bytes(), type=list[list[Prediction]])
    return [ScoredDialog(*pair) for pair in zip(dialogs, predictions, strict=True)]
