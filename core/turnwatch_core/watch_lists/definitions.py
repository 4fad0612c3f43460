"""A watch list as its author wrote it. It holds only text, so it suits any encoder."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from turnwatch_core.events import Name

MAX_WATCH_LISTS = 50
MAX_TOTAL_CHARACTERS = 100_000  # all lists travel in one log entry

Sentence = Annotated[str, Meta(max_length=300, pattern=r"[^\W\d_]")]
ListName = Annotated[str, Meta(max_length=60, pattern=r"^\w(?:[\w '-]*\w)?$(?!\n)")]


class WatchList(Struct, frozen=True, forbid_unknown_fields=True):
    name: ListName
    examples: Annotated[tuple[Sentence, ...], Meta(min_length=3, max_length=30)]
    counter_examples: Annotated[tuple[Sentence, ...], Meta(max_length=30)] = ()
    action: Literal["tag", "alert", "handoff"] = "tag"  # the last two also tag
    bot_id: Name | None = None  # None: every bot
    threshold: Annotated[float, Meta(ge=0.2, le=3)] = 1.0

    @property
    def sentences(self) -> tuple[str, ...]:
        return self.examples + self.counter_examples
