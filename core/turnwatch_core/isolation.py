"""A dialog that breaks the model must not stop the others, now or on every replay of the log."""

import logging
from collections.abc import Sequence

from turnwatch_core.errors import UnavailableError
from turnwatch_core.events import Turn
from turnwatch_core.scoring import Prediction, Scorer, ScoreRequest
from turnwatch_core.tallies import Tallies

log = logging.getLogger(__name__)

UNREADABLE_RISK = 0.3  # a dialog that cannot be read is never called healthy
MODEL_FAILED = "the model failed on this dialog"


def score_harmless_dialog(scorer: Scorer) -> list[Prediction]:
    """To see whether the model works at all. The inference worker checks even these turns' ids."""
    turns = [Turn("-", "bot", "How can I help?", "0"), Turn("-", "user", "Where is my order?", "1")]
    request = ScoreRequest(("", -1, 0), 0, Tallies(), turns, 0)
    [predictions] = scorer.score([request])
    scorer.forget([request.key])
    return predictions


def score_in_isolation(scorer: Scorer, requests: Sequence[ScoreRequest]) -> list[list[Prediction]]:
    """As `scorer.score`. It raises only if the model fails whatever it is given."""
    try:
        return scorer.score(requests)
    except UnavailableError:
        raise
    except Exception as error:
        score_harmless_dialog(scorer)
        if len(requests) == 1:
            log.error("The model failed on the dialog %s", requests[0].key[0], exc_info=error)
            return [_unread(requests[0])]
    halves = requests[: len(requests) // 2], requests[len(requests) // 2 :]
    return [found for half in halves for found in score_in_isolation(scorer, half)]


def _unread(request: ScoreRequest) -> list[Prediction]:
    new_turns = request.turns[request.first_new - request.start :]
    return [Prediction(UNREADABLE_RISK, reasons=[MODEL_FAILED]) for _ in new_turns]
