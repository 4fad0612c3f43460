"""Simulated summaries, whose true rates and risks a test chooses."""

import math

from turnwatch_core.events import Labels
from turnwatch_core.learning.calibration import extract_features, sigmoid
from turnwatch_core.learning.trace import Snapshot, Trace
from turnwatch_core.messages import Summary
from turnwatch_core.records import DialogStatus
from turnwatch_core.scoring import Prediction
from turnwatch_core.tallies import Tallies

PROMPTS = ("ask_name", "ask_date", "ask_account", "confirm")


def simulate_summary(
    rng,
    no_match=0.1,
    broken_prompt=None,
    unknown_words=0.05,
    topics=("billing", "delivery", "login"),
    overconfidence=0.0,
    model="m1",
    episode=1,
    **status,
):
    """Failures follow the model's risk, less `overconfidence` logits."""
    failed_prompts = [
        prompt
        for prompt in PROMPTS
        if rng.random() < (0.7 if prompt == broken_prompt else no_match)
    ]
    logit = rng.gauss(-0.5, 1.5)
    risks = [sigmoid(logit)] * 8
    failed = rng.random() < sigmoid(logit - overconfidence)
    trace = Trace(
        model,
        turns=8,
        risk_sum=math.fsum(risks),
        unknown_words_sum=sum(rng.random() < unknown_words for _ in range(20)) / 5,
        unknown_words_count=4,
        forecasts=8,
        samples=[
            extract_features(Prediction(risk), position, False)
            for position, risk in enumerate(risks)
        ],
        troubles=failed_prompts,
    )
    trace.peak = trace.last = trace.samples[-1]
    trace.snapshots = [Snapshot(position, trace.peak[0], b"") for position in (7, 0, 3)]
    return Summary(
        DialogStatus(
            f"d{rng.getrandbits(40)}",
            episode,
            0,
            0,
            turn_count=8,
            category=rng.choice(topics),
            **status,
        ),
        Tallies(user_turns=4, no_matches=len(failed_prompts)),
        Labels(outcome="not_solved" if failed else "solved"),
        trace,
    )
