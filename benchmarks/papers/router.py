"""Dialog Router (Huang et al. 2021, table 1) on uss-mwoz: joint, single-task and [CLS] alone."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

import msgspec
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from benchmarks.papers.output import interval_plot, markdown
from benchmarks.papers.study import Study, progress
from turnwatch_core.dialogs import Dialog
from turnwatch_inference.evaluation import metrics
from turnwatch_inference.evaluation.metrics import measure_metric
from turnwatch_inference.router.encoders import load_pretrained
from turnwatch_inference.router.fitting import Example, fit_network
from turnwatch_inference.router.network import RouterNetwork
from turnwatch_inference.router.reader import Passage

CORPUS = "uss-mwoz"
ENCODER, LAYERS = "sentence-transformers/all-MiniLM-L6-v2", 3
COLUMNS = {"Category accuracy": ("category", metrics.accuracy), "NPS RMSE": ("nps", metrics.rmse)}


class ClsOnlyNetwork(RouterNetwork):
    def compute_conversation_vector(self, states: Tensor, passages: Sequence[Passage]) -> Tensor:
        return states[:, 0]


VARIANTS = {
    "category alone": ("category", RouterNetwork, ["category"]),
    "NPS alone": ("nps", ClsOnlyNetwork, ["nps"]),
    "joint, [CLS] only": ("joint-cls", ClsOnlyNetwork, ["category", "nps"]),
    "joint, [CLS] and conv": ("joint", RouterNetwork, ["category", "nps"]),
}


def run(study: Study) -> str:
    encoder = save_shallow_encoder(study.out / "encoder")
    predictions_by_model = {"TF-IDF": predict_with_tfidf(study)}
    for title, (name, network_class, tasks) in VARIANTS.items():
        predictions_by_model[title] = study.run(
            f"router {name}", predict_as_published, study, encoder, network_class, tasks
        )
    test, measures = read_labelled_dialogs(study, "test"), {}
    for title, predictions in predictions_by_model.items():
        measures[title] = {
            column: msgspec.to_builtins(
                measure_metric(
                    metric, [getattr(dialog.labels, task) for dialog in test], predictions[task]
                )
            )
            for column, (task, metric) in COLUMNS.items()
            if task in predictions
        }
    interval_plot(measures, list(COLUMNS), study.out / "papers-router.png")
    values = {
        name: {key: result["value"] for key, result in row.items()}
        for name, row in measures.items()
    }
    return markdown("Model", values)


def save_shallow_encoder(directory: Path) -> str:
    """The encoder's lower half, which trains in half the time."""
    AutoModel.from_pretrained(ENCODER, num_hidden_layers=LAYERS).save_pretrained(directory)
    AutoTokenizer.from_pretrained(ENCODER).save_pretrained(directory)
    return str(directory)


def predict_with_tfidf(study: Study) -> dict[str, list[Any]]:
    train, test = read_labelled_dialogs(study, "train"), read_labelled_dialogs(study, "test")
    vectorizer = TfidfVectorizer(
        preprocessor=lambda dialog: " ".join(turn.text or "" for turn in dialog.turns).lower()
    )
    train_features, test_features = vectorizer.fit_transform(train), vectorizer.transform(test)
    models = {"category": LogisticRegression(C=10), "nps": Ridge()}
    return {
        task: model.fit(train_features, [getattr(dialog.labels, task) for dialog in train])
        .predict(test_features)
        .tolist()
        for task, model in models.items()
    }


def predict_as_published(
    study: Study, encoder_name: str, network_class: type[RouterNetwork], tasks: Sequence[str]
) -> dict[str, list[Any]]:
    """Test predictions of the paper's form: whole dialogs, and no failure head."""
    train, dev, test = (read_labelled_dialogs(study, split) for split in ("train", "dev", "test"))
    categories = sorted({dialog.labels.category for dialog in train})
    ratings = [dialog.labels.nps for dialog in train]
    mean, std = fmean(ratings), pstdev(ratings)
    torch.manual_seed(study.seed)
    encoder, reader = load_pretrained(encoder_name)
    network = network_class(encoder, len(categories))

    def read_whole_dialog(dialog: Dialog) -> Passage:
        return reader.passages(dialog.turns, first=len(dialog.turns) - 1)[0]

    def build_example(dialog: Dialog) -> Example:
        labels = {
            "category": categories.index(dialog.labels.category),
            "nps": (dialog.labels.nps - mean) / std,
        }
        return Example(read_whole_dialog(dialog), **{task: labels[task] for task in tasks})

    examples = [build_example(dialog) for dialog in train]
    fit_network(
        network, lambda: examples, [build_example(dialog) for dialog in dev], study.seed, progress
    )
    outputs = network.predict([read_whole_dialog(dialog) for dialog in test])
    predictions = {
        "category": [categories[index] for index in outputs.category.argmax(1)],
        "nps": (mean + std * outputs.nps).tolist(),
    }
    return {task: predictions[task] for task in tasks}


def read_labelled_dialogs(study: Study, split: str) -> list[Dialog]:
    return [dialog for dialog in study.dialogs(CORPUS, split) if dialog.labels.category]
