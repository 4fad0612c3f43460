"""What one step of a live model takes and gives, in torch or in ONNX Runtime."""

from typing import Generic, NamedTuple, TypeVar

_Array = TypeVar("_Array")

STEP_INPUTS = ("encoded", "parameters", "symbols")


class StepOutput(NamedTuple, Generic[_Array]):
    """Each field has a row for each turn."""

    risk: _Array  # whatever the subject
    terms: _Array  # what each signal added to the risk's logit
    logits: _Array
    handoff: _Array
    signals: _Array
    situation: _Array
    request: _Array  # the probability that the customer asks for a person
    urgent: _Array  # two flags: raised at this turn; raised, and no person has answered since
    local_satisfaction: _Array
