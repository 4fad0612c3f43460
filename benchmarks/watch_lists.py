"""Watch lists of five examples and five counter-examples, against keyword matching, on Bitext.

python -m benchmarks.watch_lists DATA [--model DIR]

Both methods were tuned on every second intent, and are reported on the others. Examples are drawn
from the training split, and each list is judged on the whole test split.
"""

import argparse
import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, product
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

from turnwatch_core.files import read_dialogs
from turnwatch_core.scoring import Scorer
from turnwatch_core.watch_lists.definitions import WatchList
from turnwatch_core.watch_lists.matching import build_matchers, embed_sentences
from turnwatch_inference.engine.loading import load_scorer

INTENT_COUNT, EXAMPLE_COUNT, DRAW_COUNT = 27, 5, 10
DOUBLE_RUNS = (0, 9, 10, 17)  # runs of one category that hold two intents


class Split(NamedTuple):
    texts: list[str]
    intents: list[int]


class KeywordRule(NamedTuple):
    stem_length: int
    min_examples: int  # that must contain a keyword
    excludes_counter_examples: bool
    min_hits: int


KEYWORD_RULES = [
    KeywordRule(*row) for row in product((4, 5, 99), (1, 2, 3), (False, True), (1, 2, 3))
]


def read_split(path: Path) -> Split:
    """The files name only categories, but list the intents in order.

    Where two adjacent intents share a category, they are cut apart where the wording changes most.
    """
    dialogs = list(read_dialogs(path))
    texts = [dialog.turns[0].text or "" for dialog in dialogs]
    keys = [(dialog.labels.category, dialog.turn_labels[0].handoff) for dialog in dialogs]
    words, sizes = TfidfVectorizer().fit_transform(texts), list[int]()
    for index, (_, run) in enumerate(groupby(keys)):
        size = len(list(run))
        if index in DOUBLE_RUNS:
            sums, counts = words[sum(sizes) :][:size].toarray().cumsum(0), np.arange(1, size)
            first, second = (sums[:-1] ** 2).sum(1), ((sums[-1] - sums[:-1]) ** 2).sum(1)
            sizes.append(int((first / counts + second / (size - counts)).argmax()) + 1)
            size -= sizes[-1]
        sizes.append(size)
    if len(sizes) != INTENT_COUNT:
        raise SystemExit(f"{path}: found {len(sizes)} intents, expected {INTENT_COUNT}")
    return Split(texts, np.repeat(range(INTENT_COUNT), sizes).tolist())


def draw_watch_lists(train: Split, intent: int, counter_count: int) -> Iterator[WatchList]:
    own = [text for text, label in zip(*train, strict=True) if label == intent]
    other = [text for text, label in zip(*train, strict=True) if label != intent]
    for seed in range(DRAW_COUNT):
        rng = random.Random(f"{intent} {seed}")
        examples = tuple(rng.sample(own, EXAMPLE_COUNT))
        yield WatchList(str(intent), examples, tuple(rng.sample(other, counter_count)))


def extract_stems(text: str, length: int) -> set[str]:
    words = re.findall(r"[a-z]{3,}", text.lower())
    return {word[:length] for word in words if word not in ENGLISH_STOP_WORDS}


def match_keywords(watch_list: WatchList, rule: KeywordRule, stems: list[set[str]]) -> list[bool]:
    counts = Counter(
        stem for text in watch_list.examples for stem in extract_stems(text, rule.stem_length)
    )
    keywords = {stem for stem, count in counts.items() if count >= rule.min_examples}
    if rule.excludes_counter_examples:
        keywords -= extract_stems(" ".join(watch_list.counter_examples), rule.stem_length)
    return [len(found & keywords) >= max(1, min(rule.min_hits, len(keywords))) for found in stems]


def compute_f1(watch_list: WatchList, matches: Sequence[bool], split: Split) -> float:
    expected = np.array(split.intents) == int(watch_list.name)
    return float(200 * (expected & matches).sum() / (expected.sum() + sum(matches)))


def score_keywords(watch_lists: list[WatchList], rule: KeywordRule, split: Split) -> list[float]:
    stems = [extract_stems(text, rule.stem_length) for text in split.texts]
    return [compute_f1(one, match_keywords(one, rule, stems), split) for one in watch_lists]


def report_other_languages(data: Path, split: str, scorer: Scorer) -> None:
    """Five English requests for a person, against bot builders' phrases in other languages."""
    train, test = (
        [
            (turn.text or "", turn.language == "en", bool(dialog.turn_labels[0].asks_for_human))
            for dialog in read_dialogs(data / "handoff-nlu" / f"{name}.jsonl.gz")
            for turn in dialog.turns[:1]
        ]
        for name in ("train", split)
    )
    english, other = (
        Split([row[0] for row in rows], [int(row[2]) for row in rows])
        for rows in ([row for row in train if row[1]], [row for row in test if not row[1]])
    )
    scores = score_matchers(list(draw_watch_lists(english, 1, EXAMPLE_COUNT)), scorer, other)
    count, f1 = sum(other.intents), fmean(scores)
    print(f"English examples, {count} requests in other languages: F1 {f1:.1f}")


def score_matchers(watch_lists: list[WatchList], scorer: Scorer, split: Split) -> list[float]:
    messages = list(zip(split.texts, embed_sentences(scorer, split.texts), strict=True))
    return [
        compute_f1(one.watch_list, [one.compute_score(*pair) >= 1 for pair in messages], split)
        for one in build_matchers(watch_lists, scorer)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds CORPUS/SPLIT.jsonl.gz")
    parser.add_argument("--model", type=Path, help="default: the starter model")
    parser.add_argument("--tuning", action="store_true", help="the tuning intents, on dev")
    options = parser.parse_args()
    train, dev, test = (
        read_split(options.data / "bitext" / f"{name}.jsonl.gz")
        for name in ("train", "dev", "test")
    )
    scorer, judged = load_scorer(options.model), dev if options.tuning else test
    print("model", scorer.version)
    for counter_count in EXAMPLE_COUNT, 0:
        tuning, reported = (
            [one for intent in intents for one in draw_watch_lists(train, intent, counter_count)]
            for intents in (range(0, INTENT_COUNT, 2), range(1, INTENT_COUNT, 2))
        )
        watch_lists = tuning if options.tuning else reported
        rule = max(KEYWORD_RULES, key=lambda rule: fmean(score_keywords(tuning, rule, dev)))
        baseline = score_keywords(watch_lists, rule, judged)
        ours = score_matchers(watch_lists, scorer, judged)
        gains = np.subtract(ours, baseline).reshape(-1, DRAW_COUNT).mean(1).tolist()
        print(
            f"{counter_count} counter-examples: F1 {fmean(ours):.1f}, "
            f"keywords {fmean(baseline):.1f} ({rule}); gain {fmean(gains):.1f}, "
            f"standard error over {len(gains)} intents {stdev(gains) / len(gains) ** 0.5:.1f}"
        )
    report_other_languages(options.data, "dev" if options.tuning else "test", scorer)


if __name__ == "__main__":
    main()
