"""The shape of a model, as its directory records it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Size = Annotated[int, Meta(ge=1, le=2048)]


class Architecture(Struct, frozen=True):
    embedding: Size = 96
    lstm: Size = 48
    dense: Size = 48
    attention: Size = 32
    attention_heads: Size = 4
    feed_forward: Size = 96
    span: Size = 8  # how many earlier turns matching and attention see
    dropout: float = 0.25
    # What we add to RSSN: interaction parameters, similarity, cues and the n-gram models.
    extended: bool = True
    # The paper's ablations.
    interact: bool = True
    select_roles: bool = True
    weigh_positions: bool = True
    pooling: Literal["attention", "average", "voting", "last"] = "attention"


PUBLISHED = Architecture(
    embedding=200,
    lstm=128,
    dense=256,
    attention=64,
    feed_forward=512,
    span=49,
    dropout=0.35,
    extended=False,
)


class ModelConfig(Struct):
    architecture: Architecture
    heads: list[str]  # those that had labels
    categories: list[str]
    ngrams: Annotated[int, Meta(ge=1)] = 1
    threshold: float = 0.7
    handoff_cutoff: float = 0.5
    # By `bot_id` ("" for none): it has learnt from traffic that took place after this time.
    trained_until: dict[str, float] = {}
