"""A scorer whose results a test can predict, and which holds the step to its contract."""

import re
import zlib
from collections import defaultdict

from turnwatch_core.scoring import Prediction, context_start, raise_for_urgent_subject


class ContractViolation(BaseException):
    """Not an Exception, which the step would take for the model's own failure."""


def _check_contract(condition):
    if not condition:
        raise ContractViolation


class ScriptedScorer:
    """A turn saying `risk 0.9 billing` gets that risk and category; `failure` marks a new one,
    and `fraud` an urgent subject.

    `nps` is a checksum of all that a real model may read, so any wrong context shows in it.
    """

    version = "scripted"
    threshold = 0.8

    def __init__(self):
        self.cached = {}

    def score(self, requests):
        _check_contract(len({request.key for request in requests}) == len(requests))
        return [self._predict_new_turns(request) for request in requests]

    def forget(self, keys):
        for key in keys:
            self.cached.pop(key, None)

    def _predict_new_turns(self, request):
        ids = {request.start + index: turn.turn_id for index, turn in enumerate(request.turns)}
        cached = self.cached.setdefault(request.key, {})
        _check_contract(
            all(cached.get(position, turn_id) == turn_id for position, turn_id in ids.items())
        )
        cached |= ids
        end = request.start + len(request.turns)
        return [self._predict_turn(request, position) for position in range(request.first_new, end)]

    def _predict_turn(self, request, position):
        _check_contract(request.start <= context_start(position))
        prefix = request.turns[: position + 1 - request.start]
        context = prefix[context_start(position) - request.start :]
        user_turns = request.before.user_turns + sum(turn.role == "user" for turn in prefix)
        checksum = zlib.crc32(repr(([turn.turn_id for turn in context], user_turns)).encode())
        text = context[-1].text or ""
        scripted = re.search(r"risk ([\d.]+) ?(\w+)?", text)
        risk, category = (float(scripted[1]), scripted[2]) if scripted else (0.1, None)
        prediction = Prediction(
            risk,
            transferable="failure" in text,
            nps=checksum % 10_000 / 1000,
            category=category,
            categories={category: 1.0} if category else None,
            urgent="fraud" in text,
        )
        return raise_for_urgent_subject(prediction) if prediction.urgent else prediction


class ScriptedLoader:
    """Its models load once `is_ready` is set, or when waited for unless `is_broken`."""

    def __init__(self, is_ready=True, is_broken=False):
        self.is_ready, self.wait_count = is_ready, 0
        self._is_broken, self._scorers = is_broken, defaultdict(ScriptedScorer)

    def get_scorer(self, model, *, wait):
        self.wait_count += wait
        self.is_ready |= wait and not self._is_broken
        self._scorers[model].version = model.version
        return self._scorers[model] if self.is_ready else None
