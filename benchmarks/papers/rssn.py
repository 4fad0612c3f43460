"""RSSN (Liu et al. 2021, tables 2 to 4) on makeup: as published, ablated, and our default."""

import random
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from benchmarks.papers.output import interval_plot, markdown
from benchmarks.papers.study import Study, progress
from turnwatch_inference.engine.torch_states import create_torch_scorer
from turnwatch_inference.evaluation import metrics
from turnwatch_inference.evaluation.heads import judge_heads
from turnwatch_inference.evaluation.scored import score_all
from turnwatch_inference.model.heads import SENTIMENTS
from turnwatch_inference.training.calibration import compute_member_outputs
from turnwatch_inference.training.examples import Examples
from turnwatch_inference.training.fitting import fit
from turnwatch_inference.training.options import PUBLISHED, Options

CORPUS = "makeup"
MAPPING_CORPUS = "uss-mwoz"  # our copy of makeup has only two classes of sentiment
HANDOFF_HELD_OUT, OTHERS_HELD_OUT = 70, 200
FULL_SIZE = replace(PUBLISHED, early_stopping_epochs=2)
# The published design at the default model's widths, which trains several times as fast.
_NARROW = replace(Options().architecture, extended=False, span=PUBLISHED.architecture.span)
NARROW = replace(FULL_SIZE, architecture=_NARROW)
ABLATIONS: dict[str, dict[str, Any]] = {
    "narrow": {},
    "without interaction": {"interact": False},
    "without role selection": {"select_roles": False},
    "without position weights": {"weigh_positions": False},
    "average": {"pooling": "average"},
    "voting": {"pooling": "voting"},
    "last": {"pooling": "last"},
}
COLUMNS = {
    "Handoff F1": ("handoff", "f1"),
    "Macro F1": ("handoff", "macro_f1"),
    "GT-I": ("handoff", "gt_1"),
    "GT-II": ("handoff", "gt_2"),
    "GT-III": ("handoff", "gt_3"),
    "Satisfaction accuracy": ("satisfaction", "accuracy"),
    "Satisfaction macro F1": ("satisfaction", "macro_f1"),
}


def run(study: Study) -> str:
    variants = {
        "Turnwatch default": Options(),
        "published": FULL_SIZE,
        **{
            name: replace(NARROW, architecture=replace(_NARROW, **change))
            for name, change in ABLATIONS.items()
        },
    }
    results = {
        name: study.run(f"rssn {name}", experiment, study, replace(options, seed=study.seed))
        for name, options in variants.items()
    }
    scores = {
        name: {title: result[head]["metrics"][metric] for title, (head, metric) in COLUMNS.items()}
        for name, result in results.items()
    }
    interval_plot(scores, ["Handoff F1", "Satisfaction accuracy"], study.out / "papers-rssn.png")
    main = {
        name: {title: measure["value"] for title, measure in row.items()}
        for name, row in scores.items()
    }
    mapping = study.run("rssn mapping", sentiment_mapping, study)
    return markdown("Model", main) + markdown("Local satisfaction as sentiment", mapping)


def experiment(study: Study, options: Options) -> dict[str, Any]:
    """Only the dev file has handoff labels to learn from, so most of it joins the training set."""
    chance = random.Random(0)
    plain, marked, test = (study.dialogs(CORPUS, split) for split in ("train", "dev", "test"))
    chance.shuffle(plain)
    chance.shuffle(marked)
    train = plain[OTHERS_HELD_OUT:] + marked[HANDOFF_HELD_OUT:]
    dev = plain[:OTHERS_HELD_OUT] + marked[:HANDOFF_HELD_OUT]
    model = fit(train, dev, None, options, progress)
    heads = judge_heads(score_all(create_torch_scorer(model, "study"), test))
    return msgspec.to_builtins(heads)


def sentiment_mapping(study: Study) -> dict[str, dict[str, float | None]]:
    """Reads a turn's unsatisfied, met and satisfied as negative, neutral and positive.

    The model learns from dialogs' satisfaction alone, and never sees a sentiment label.
    """
    train, dev, test = (study.dialogs(MAPPING_CORPUS, split) for split in ("train", "dev", "test"))
    model = fit(train, dev, None, replace(NARROW, seed=study.seed), progress)
    rows, outputs = compute_member_outputs(model, Examples(test, model), np.arange(len(test)))
    said = np.array(SENTIMENTS)[outputs.local_satisfaction[rows.argsort()].argmax(1).cpu()]
    gold = np.array([marks.sentiment or "" for dialog in test for marks in dialog.turn_labels])
    gold, said = gold[gold != ""], said[gold != ""]
    return {
        name: {
            **{
                f"{label.title()} F1": metrics.f1(gold == label, guess == label)
                for label in SENTIMENTS
            },
            "Macro F1": metrics.macro_f1(gold, guess),
            "Accuracy": metrics.accuracy(gold, guess),
        }
        for name, guess in (("narrow", said), ("always neutral", np.full(len(gold), "neutral")))
    }
