"""Simulated calls to an internet troubleshooter, since no public corpus has `partially_solved`.

The outcome follows from a hidden fault and from how many failures the caller tolerates. Figures on
these calls show that the three-class form works, and say nothing about real ones.
"""

import random

from turnwatch_core.dialogs import Dialog, TurnLabels
from turnwatch_core.events import Labels, Outcome, Turn
from turnwatch_inference.model.heads import OUTCOMES

MIN_EXCHANGES = 11  # as in the paper, early hang-ups are left out


def simulated_calls(per_outcome: int, seed: int) -> list[Dialog]:
    """Equally many of each outcome, in random order."""
    rng = random.Random(seed)
    calls_by_outcome: dict[str | None, list[Dialog]] = {outcome: [] for outcome in OUTCOMES}
    while any(len(calls) < per_outcome for calls in calls_by_outcome.values()):
        call = _simulate_call(f"simulated-{rng.getrandbits(48):x}", rng)
        if len(call.turns) >= 2 * MIN_EXCHANGES:
            calls_by_outcome[call.labels.outcome].append(call)
    calls = [call for calls in calls_by_outcome.values() for call in calls[:per_outcome]]
    rng.shuffle(calls)
    return calls


def _simulate_call(dialog_id: str, rng: random.Random) -> Dialog:
    line_fault = rng.random() < 0.5  # the bot can find it, but only an engineer can mend it
    noise, max_failures = rng.uniform(0.02, 0.45), rng.uniform(4, 12)
    outcome: Outcome = "partially_solved" if line_fault else "solved"
    steps, step, branch, failures, status = rng.randint(16, 30), 0, 0, 0, "ok"
    turns: list[Turn] = []
    while step < steps:
        prompt = Turn(dialog_id, "bot", channel="ivr", activity=f"check_{step}_{branch}")
        prompt.activity_type = "question" if status == "ok" else "reprompt"
        answer = Turn(dialog_id, "user", channel="ivr", modality="speech")
        answer.barge_in = rng.random() < 0.5 * failures / max_failures
        answer.asr_confidence = rng.betavariate(6 * (1 - noise), 6 * noise)
        if rng.random() < noise:
            answer.status = status = rng.choice(("no_match", "no_input"))
            failures += 1
        else:
            works = rng.random() < (0.35 if line_fault else 0.65)
            answer.status = status = "ok"
            answer.intent = "yes" if works else "no"
            step, branch = step + 1, (2 * branch + works) % 4
        turns += [prompt, answer]
        if failures > max_failures:
            outcome = "not_solved"
            break
    return Dialog(dialog_id, turns, [TurnLabels()] * len(turns), Labels(outcome=outcome))
