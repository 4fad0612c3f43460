"""What happened at each turn, from 0 to 1, under the names of the signals that count it."""

import torch
from torch import Tensor

from turnwatch_inference.features.parameters import COLUMN
from turnwatch_inference.model.heads import AT
from turnwatch_inference.model.signals import EVENTS
from turnwatch_inference.model.state import RecurrentState

Named = dict[str, Tensor]

_DECAY = 0.8
_MAX_COUNT = 3


def name_parameters(parameters: Tensor) -> Named:
    """The interaction parameters, and a few values that several events derive from them."""
    given = dict(zip(COLUMN, parameters.unbind(2), strict=True))
    return given | {
        "is_bot": 1 - given["is_user"] - given["is_agent"],
        "repeats": ramp(given["repeats_any"], 0.6, 0.9),
        "says_much": given["is_user"] * ramp(given["user_words"], 1, 3),  # "yes" twice is no repeat
    }


def find_shared_events(given: Named, cues: Tensor) -> Named:
    """The events that both encoders find in the same way. `cues` are probabilities."""
    is_user, is_bot, repeats = given["is_user"], given["is_bot"], given["repeats"]
    loops = ramp(given["repeats_last"], 0.6, 0.9).maximum(given["same_step"] * given["no_text"])
    return {
        "bot_repeats": is_bot * loops.maximum(0.4 * repeats),  # "Anything else?" may well recur
        "customer_repeats": given["says_much"] * repeats,
        "no_match": given["asr_rejection"],
        "no_input": given["timeout"],
        **{name: given[name] for name in ("error", "reprompt", "help_request")},
        "low_confidence": given["has_asr_confidence"] * ramp(given["asr_confidence"], 0.6, 0.3),
        "misunderstood": is_bot * cues[..., AT["misunderstood"]],
        "negative": is_user * cues[..., AT["sentiment"]],
        "asks_for_human": is_user * cues[..., AT["asks_for_human"]],
        "protest": is_user * cues[..., AT["alarming"]] * (1 - cues[..., AT["asks_for_human"]]),
    }


def stack_events(events: Named) -> Tensor:
    return torch.stack([events[name] for name in EVENTS if name in events], 2)


def count_events(events: Tensor, past: RecurrentState) -> Tensor:
    return past.accumulate("events", events, _DECAY).clamp(max=_MAX_COUNT)


def ramp(values: Tensor, zero_at: float, one_at: float) -> Tensor:
    return ((values - zero_at) / (one_at - zero_at)).clamp(0, 1)
