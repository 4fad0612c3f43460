"""The figures of docs/starter-model.md, beside a sentiment lexicon and the two-fallbacks rule.

python -m benchmarks.starter DATA [--split dev] [--model DIRECTORY]

Choose with `--split dev`. A corpus that has only a test file is halved by a hash of the id.
"""

import argparse
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from zlib import crc32

import numpy as np
from sklearn.metrics import roc_auc_score
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from starter.corpus import read_messages, read_own_messages
from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.events import Turn
from turnwatch_core.files import read_dialogs
from turnwatch_core.scoring import Scorer
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_inference.engine.predicting import predict_dialogs
from turnwatch_inference.evaluation import rule

HELD_OUT = Path(__file__).parent.parent / "starter" / "heldout"
UNSEEN_CORPORA = (
    *("ourfault", "imsexams", "convai2", "ieval", "conture", "duo-wow"),
    *("uss-mwoz", "uss-sgd", "dstc2"),
)
SEEN_CORPORA = ("star", "dialogue-eval", "tau")
LEXICON_THRESHOLD = 0.5  # VADER's compound score of a customer's turn, negated
_LEXICON = SentimentIntensityAnalyzer()


def is_in_split(key: str, split: str) -> bool:
    return crc32(key.encode()) % 2 == (split == "test")


def read_split(directory: Path, split: str) -> list[Dialog]:
    if (directory / "dev.jsonl.gz").exists():
        return list(read_dialogs(directory / f"{split}.jsonl.gz"))
    dialogs = read_dialogs(directory / "test.jsonl.gz")
    return [dialog for dialog in dialogs if is_in_split(dialog.dialog_id, split)]


def normalise_text(text: str) -> str:
    return re.sub(r"\W+", " ", text.lower()).strip()


def read_held_out_messages(path: Path, split: str, trained_texts: set[str]) -> list[Dialog]:
    """Without the short phrases that the training messages happen to hold too."""
    return [
        Dialog("", [Turn("", "user", text)], [TurnLabels(asks_for_human="request" in labels)])
        for text, _, labels in read_messages(path, path.stem)
        if is_in_split(text, split) and normalise_text(text) not in trained_texts
    ]


def score_with_lexicon(dialog: Dialog) -> float:
    texts = [turn.text for turn in dialog.turns if turn.role == "user" and turn.text]
    return max((-_LEXICON.polarity_scores(text)["compound"] for text in texts), default=0.0)


def format_rates(flags: list[bool], expected: np.ndarray) -> str:
    def format_rate(mask: np.ndarray) -> str:
        return f"{np.array(flags)[mask].mean():.1%}" if mask.any() else "-"

    return f"{format_rate(expected)}; {format_rate(~expected)}"


def format_request_row(name: str, dialogs: list[Dialog], scorer: Scorer) -> str:
    expected = np.array([bool(dialog.turn_labels[0].asks_for_human) for dialog in dialogs])
    predictions = [first for _, (first, *_) in predict_dialogs(scorer, dialogs)]
    columns = [
        [bool(prediction.asks_for_human) for prediction in predictions],
        [prediction.risk >= scorer.threshold for prediction in predictions],
        [rule.asks_for_human(dialog.turns[0]) for dialog in dialogs],
        [score_with_lexicon(dialog) >= LEXICON_THRESHOLD for dialog in dialogs],
    ]
    rates = " | ".join(format_rates(flags, expected) for flags in columns)
    return f"| {name} | {expected.sum()}; {(~expected).sum()} | {rates} |"


def format_dialog_row(name: str, dialogs: list[Dialog], scorer: Scorer) -> str:
    dialogs = [dialog for dialog in dialogs if dialog.turns and dialog.failed is not None]
    expected = np.array([dialog.failed for dialog in dialogs])
    peaks = [max(turn.risk for turn in turns) for _, turns in predict_dialogs(scorer, dialogs)]
    negativity = list(map(score_with_lexicon, dialogs))
    columns = [
        [peak >= scorer.threshold for peak in peaks],
        [rule.rule_alarm(dialog.turns) is not None for dialog in dialogs],
        [score >= LEXICON_THRESHOLD for score in negativity],
    ]
    scores = peaks, [rule.error_counts(dialog.turns)[-1] for dialog in dialogs], negativity
    has_both = 0 < expected.sum() < len(expected)
    aucs = "; ".join(
        f"{roc_auc_score(expected, score):.2f}" if has_both else "-" for score in scores
    )
    rates = " | ".join(format_rates(flags, expected) for flags in columns)
    return f"| {name} | {expected.sum()}; {(~expected).sum()} | {rates} | {aucs} |"


def iterate_message_sets(data: Path, split: str) -> Iterator[tuple[str, list[Dialog]]]:
    sara = read_split(data / "sara", split)
    yield "sara", [dialog for dialog in sara if dialog.turn_labels[0].asks_for_human is not None]
    yield "rsics", read_split(data / "rsics", split)
    paths = sorted((HELD_OUT / "messages").glob("*.txt"))
    trained = {normalise_text(message.text) for message in read_own_messages()}
    languages = {path.stem: read_held_out_messages(path, split, trained) for path in paths}
    yield from languages.items()
    del languages["en"]
    yield "all but en", [dialog for dialogs in languages.values() for dialog in dialogs]


def iterate_dialog_sets(data: Path, split: str) -> Iterator[tuple[str, list[Dialog]]]:
    for name in UNSEEN_CORPORA + SEEN_CORPORA:
        yield name, read_split(data / name, split)
    hard = read_dialogs(HELD_OUT / "hard.jsonl")
    yield "hard.jsonl", [dialog for dialog in hard if is_in_split(dialog.dialog_id, split)]
    if split == "test":
        yield "dialogs.jsonl", list(read_dialogs(HELD_OUT / "dialogs.jsonl"))


def print_table(
    header: str,
    sets: Iterator[tuple[str, list[Dialog]]],
    format_row: Callable[[str, list[Dialog], Scorer], str],
    scorer: Scorer,
) -> None:
    print(f"\n{header}")
    for name, dialogs in sets:
        print(format_row(name, dialogs, scorer), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    scorer, source = load_scorer(arguments.model), (arguments.data, arguments.split)
    print(f"{scorer.version}, threshold {scorer.threshold}. Rates are: caught; false.")
    header = "| messages | requests; others | asks_for_human | handoff | rule | lexicon |"
    print_table(header, iterate_message_sets(*source), format_request_row, scorer)
    header = "| dialogs | failed; good | model | rule | lexicon | AUC of each |"
    print_table(header, iterate_dialog_sets(*source), format_dialog_row, scorer)


if __name__ == "__main__":
    main()
