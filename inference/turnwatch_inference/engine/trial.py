"""A fast path serves only once it has matched the eager one, on this device and model."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from random import Random

import numpy as np
import torch

from turnwatch_core.events import Role, Turn
from turnwatch_core.scoring import Scorer, ScoreRequest
from turnwatch_core.tallies import Tallies
from turnwatch_inference.encoder.layout import END_TOKEN, START_TOKEN
from turnwatch_inference.encoder.torch_encoder import load_network
from turnwatch_inference.engine.graphs import BUCKETS, GraphedEncoder, GraphedStates, Recorder
from turnwatch_inference.engine.scorer import LiveScorer
from turnwatch_inference.engine.torch_states import create_torch_scorer
from turnwatch_inference.model.live import LiveModel
from turnwatch_inference.model.transformer_model import TransformerModel

log = logging.getLogger(__name__)

TOLERANCE = 1e-2  # of a probability
ENCODER_TOLERANCE = 0.1  # of a logit; less than the error of int8 on a CPU
_TRIAL_TOKEN_COUNT = 1000
_LONG_DIALOGS, _LONG_TURNS = 4, 40
_WORDS = (
    *("i", "my", "you", "the", "not", "is", "order", "help", "sorry", "agent", "again", "wrong"),
    *("thanks", "yes", "no", "please", "42", "?"),
)
_ROLES: tuple[Role, ...] = ("user", "bot")


def create_verified_scorer(
    model: LiveModel, version: str, memory_budget: int, create_recorder: Callable[[], Recorder]
) -> LiveScorer:
    """The encoder and the step are compared, and fall back to the eager path, separately.

    Together they could differ by any amount, since rounding may move a cue across its threshold.
    """
    read_utterances = None
    if isinstance(model, TransformerModel):
        with _log_failure(f"the encoder of {version}"):
            encoder = _create_verified_encoder(model, create_recorder())
            read_utterances = model.reader.with_encoder(encoder).read
    create_scorer = partial(create_torch_scorer, model, version, read_utterances=read_utterances)
    with _log_failure(f"the step of {version}"):
        return _verify_step(
            create_scorer(2**26),
            create_scorer(memory_budget, partial(GraphedStates, record=create_recorder())),
        )
    return create_scorer(memory_budget)


@contextmanager
def _log_failure(subject: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        log.warning("The fast path failed, so %s runs eagerly in float32: %s", subject, str(error))


def _create_verified_encoder(model: TransformerModel, record: Recorder) -> GraphedEncoder:
    network = load_network(model.reader.files, model.device, torch.float16)
    encoder, rng = GraphedEncoder(network, model.device, record), np.random.default_rng(0)
    for row_count in encoder.row_counts:  # one call reaches a graph of each length
        windows = [
            [START_TOKEN, *rng.integers(_TRIAL_TOKEN_COUNT, size=size).tolist(), END_TOKEN]
            for length in encoder.lengths
            for size in rng.integers(length // 2, length - 1, row_count - 1)
        ]
        expected = model.reader.start_encoder(windows)()
        _check_difference(encoder(windows)(), expected, ENCODER_TOLERANCE)
    return encoder


def _verify_step(eager_scorer: LiveScorer, scorer: LiveScorer) -> LiveScorer:
    requests = create_trial_requests()
    expected = collect_probabilities(eager_scorer, requests)
    _check_difference(collect_probabilities(scorer, requests), expected, TOLERANCE)
    return scorer


def _check_difference(actual: np.ndarray, expected: np.ndarray, tolerance: float) -> None:
    difference = np.abs(actual - expected).max()
    if not difference <= tolerance:  # true for NaN
        raise RuntimeError(f"its output differs from float32 by {difference:.2g}")


def create_trial_requests() -> list[ScoreRequest]:
    """Random dialogs, so many of each length that their steps half fill every bucket."""
    rng = Random(0)
    texts = [" ".join(rng.choices(_WORDS, k=rng.randint(1, 12))) for _ in range(200)]

    def create_dialog(index: int) -> list[Turn]:
        length = (
            sum(index < bucket // 2 for bucket in BUCKETS)
            if index >= _LONG_DIALOGS
            else _LONG_TURNS
        )
        return [Turn("", rng.choice(_ROLES), rng.choice(texts)) for _ in range(length)]

    return [
        ScoreRequest(("", index, 0), 0, Tallies(), create_dialog(index), 0)
        for index in range(BUCKETS[-1] // 2)
    ]


def collect_probabilities(scorer: Scorer, requests: list[ScoreRequest]) -> np.ndarray:
    def iterate_probabilities() -> Iterator[float]:
        for predictions in scorer.score(requests):
            for prediction in predictions:
                yield from (prediction.risk, prediction.handoff_probability or 0)
                for distribution in filter(
                    None, (prediction.satisfaction, prediction.completion, prediction.categories)
                ):
                    yield from distribution.values()

    found = np.fromiter(iterate_probabilities(), float)
    scorer.forget(request.key for request in requests)
    return found
