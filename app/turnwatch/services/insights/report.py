"""The report's types, as the API returns them."""

from typing import Literal

from msgspec import Struct

from turnwatch.services.insights.periods import BucketSize, Period
from turnwatch.services.learning.impact import Impact
from turnwatch_core.records import Alert

Unit = Literal["dialogs", "share", "seconds"]


class Count(Struct):
    dialogs: int
    query: str  # lists them, after `/v1/dialogs?state=closed&` or the console's `#/history?`


class Figure(Struct):
    unit: Unit
    value: float | None  # None without the dialogs to measure it
    count: Count
    total: Count | None = None  # the denominator of a share
    interval: tuple[float, float] | None = None  # 95%, of a share
    previous: "Figure | None" = None  # the same in the previous period
    change: Literal["better", "worse"] | None = None  # set if the two intervals do not overlap


class Definition(Struct):
    title: str
    description: str
    unit: Unit


class Bucket(Struct):
    since: float
    until: float
    figures: dict[str, Figure]


class Row(Struct):
    """A bot, or one of its versions, prompts or tools."""

    bot_id: str | None
    name: str | None
    figures: dict[str, Figure]


class Example(Struct):
    dialog_id: str
    episode: int
    text: str  # the start of what the customer said, a message a line


class FailureGroup(Struct):
    figure: Figure  # its share of the presumed failures
    examples: list[Example]  # the most typical first


class TrialResult(Struct):
    impact: Impact
    arms: dict[str, dict[str, Count]]  # the counts of `impact`, by arm and by field


class Report(Struct):
    period: Period
    previous_period: Period
    bot_id: str | None
    definitions: dict[str, Definition]
    figures: dict[str, Figure]
    bucket_size: BucketSize
    series: list[Bucket]
    bots: list[Row]
    versions: list[Row]
    prompts: list[Row]
    tools: list[Row]
    groups: list[FailureGroup]
    alerts: list[Alert]
    impacts: list[TrialResult]
    is_simulated: bool = False  # made from the demo's traffic
