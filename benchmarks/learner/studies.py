"""Each study teaches a fresh learner in its own way, and yields a row of metrics per condition."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise

from msgspec.structs import replace

from benchmarks.learner.corpora import ScoredDialog
from benchmarks.learner.simulation import Simulation, build_example, compute_metrics
from turnwatch.services.learning.review import order_for_review
from turnwatch_core.learning.examples import TrainingExample
from turnwatch_core.records import DialogStatus

CURVE_COUNTS = (0, 50, 100, 200, 300, 500, 900)
_LABEL_COUNT, _REVIEW_BATCH, _LIVE_BATCH = 300, 50, 150
_SAME_SUBJECT_COSINE = 0.7

Rows = Iterator[tuple[str, dict[str, float]]]


class Corpus:
    def __init__(self, train: list[ScoredDialog], test: list[ScoredDialog], threshold: float):
        examples = map(build_example, train)
        self.pool = [pair for pair in zip(train, examples, strict=True) if pair[1]]
        self.test, self.threshold = test, threshold

    def shuffle_pool(self, seed: int) -> list[tuple[ScoredDialog, TrainingExample]]:
        return random.Random(seed).sample(self.pool, len(self.pool))

    def evaluate(self, simulation: Simulation) -> dict[str, float]:
        dialogs = [scored.dialog for scored in self.test]
        return compute_metrics(dialogs, list(map(simulation.serve, self.test)))

    def teach_and_evaluate(self, examples: list[TrainingExample]) -> dict[str, float]:
        simulation = Simulation(self.threshold)
        simulation.learn(examples)
        return self.evaluate(simulation)


def study_curve(corpus: Corpus, seed: int) -> Rows:
    simulation, pool = Simulation(corpus.threshold), corpus.shuffle_pool(seed)
    for start, end in pairwise((0, *CURVE_COUNTS)):
        simulation.learn(example for _, example in pool[start:end])
        yield f"{end} labels", corpus.evaluate(simulation)


def study_stream(corpus: Corpus, seed: int) -> Rows:
    """After 300 labels, the test dialogs are scored in batches, and each batch then learnt."""
    simulation = Simulation(corpus.threshold)
    simulation.learn(example for _, example in corpus.shuffle_pool(seed)[:_LABEL_COUNT])
    stream, served = random.Random(seed).sample(corpus.test, len(corpus.test)), []
    for start in range(0, len(stream), 2 * _REVIEW_BATCH):
        batch = stream[start : start + 2 * _REVIEW_BATCH]
        served += map(simulation.serve, batch)
        simulation.learn(map(build_example, batch))
    yield "learning as it serves", compute_metrics([one.dialog for one in stream], served)


def study_live(corpus: Corpus, seed: int) -> Rows:
    """Live mode without a holdout: the model, and then the learner, hands off as dialogs come."""
    dialogs = [scored for scored, _ in corpus.shuffle_pool(seed)]
    for is_imputed in True, False:
        simulation = Simulation(corpus.threshold)
        for end in range(_LIVE_BATCH, CURVE_COUNTS[-1] + 1, _LIVE_BATCH):
            batch = dialogs[end - _LIVE_BATCH : end]
            simulation.learn(simulation.run_live(one, is_imputed=is_imputed) for one in batch)
            if end in (_LABEL_COUNT, CURVE_COUNTS[-1]):
                treatment = "imputed" if is_imputed else "dropped"
                yield f"{end} live dialogs, handoffs {treatment}", corpus.evaluate(simulation)


def study_wrong_labels(corpus: Corpus, seed: int) -> Rows:
    rng = random.Random(f"noise {seed} {len(corpus.test)}")  # independent of the shuffle
    examples = [example for _, example in corpus.shuffle_pool(seed)[:_LABEL_COUNT]]
    for percent in (20, 50, 100):
        noisy = [replace(e, failed=e.failed != (rng.random() < percent / 100)) for e in examples]
        yield f"{_LABEL_COUNT} labels, {percent}% inverted", corpus.teach_and_evaluate(noisy)


def study_review_queue(corpus: Corpus, seed: int) -> Rows:
    """Each batch is chosen by the risks that the learner so far gives to 300 further dialogs."""
    simulation, pool = Simulation(corpus.threshold), corpus.shuffle_pool(seed)
    candidates: dict[str, tuple[DialogStatus, TrainingExample]] = {}
    for count in range(_REVIEW_BATCH, _LABEL_COUNT + 1, _REVIEW_BATCH):
        arrivals, pool = pool[:_LABEL_COUNT], pool[_LABEL_COUNT:]
        for scored, example in arrivals:
            risk = simulation.serve(scored).risks[-1]
            status = DialogStatus(scored.dialog.dialog_id, seed, 0, 0, risk=risk)
            candidates[status.dialog_id] = status, example
        chosen = order_for_review([status for status, _ in candidates.values()], _REVIEW_BATCH)
        simulation.learn([candidates.pop(status.dialog_id)[1] for status in chosen])
        if count in (100, _LABEL_COUNT):
            yield f"{count} labels from the review queue", corpus.evaluate(simulation)


def study_implicit_labels(corpus: Corpus, seed: int) -> Rows:
    """300 true labels, plus a failure label on each other dialog that a rule picks."""
    pool = corpus.shuffle_pool(seed)
    labelled, others = [example for _, example in pool[:_LABEL_COUNT]], pool[_LABEL_COUNT:]
    rules = {
        "requests": [any(one.asks_for_human for one in scored.predictions) for scored, _ in others],
        "returns": _find_returns([scored for scored, _ in others]),
    }
    for name, picked in rules.items():
        implicit = [
            replace(example, failed=True, is_fair=False)
            for (_, example), is_picked in zip(others, picked, strict=True)
            if is_picked
        ]
        condition = f"{_LABEL_COUNT} labels, plus {name}"
        yield condition, corpus.teach_and_evaluate(implicit[:_LABEL_COUNT] + labelled)


def _find_returns(dialogs: list[ScoredDialog]) -> list[bool]:
    """Whether the customer opens a later dialog on the same subject. The order stands for time."""
    later_openings, returns = defaultdict(list), []
    for scored in reversed(dialogs):
        turns = zip(scored.dialog.turns, scored.predictions, strict=True)
        vector = next((one.vector for turn, one in turns if turn.role == "user"), None)
        customer_id = scored.dialog.turns[0].customer_id
        if not (vector and customer_id):
            returns.append(False)
            continue
        opening, later = vector.to_array(), later_openings[customer_id]
        returns.append(any(opening @ other > _SAME_SUBJECT_COSINE for other in later))
        later.append(opening)
    return returns[::-1]


STUDIES: dict[str, Callable[[Corpus, int], Rows]] = {
    "curve": study_curve,
    "stream": study_stream,
    "live": study_live,
    "wrong": study_wrong_labels,
    "review": study_review_queue,
    "implicit": study_implicit_labels,
}
