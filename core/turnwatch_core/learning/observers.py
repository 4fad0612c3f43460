"""What the coordinator asks of a drift monitor and of an online learner.

Both are parts of its fold: no I/O, no clock, no randomness, and state of a bounded size.
"""

from collections.abc import Iterator, Mapping
from typing import Protocol

from turnwatch_core.learning.examples import TrainingExample
from turnwatch_core.messages import Summary
from turnwatch_core.records import Alert, BotCalibration, DialogStatus, Erased, LearnerReport


class AlertSink(Protocol):
    def fire(self, subject: str, alert: Alert) -> None: ...

    def resolve(self, subject: str) -> None: ...


class Stateful(Protocol):
    def dump(self) -> bytes: ...

    def load(self, stored: bytes) -> None: ...


class DriftMonitor(Stateful, Protocol):
    @property
    def is_waiting(self) -> bool:
        """Whether it holds dialogs that it has yet to look at."""

    def observe_dialog(self, summary: Summary, now: float, alarms: AlertSink) -> None: ...

    def observe_outcome(
        self, summary: Summary, example: TrainingExample, now: float, alarms: AlertSink
    ) -> None: ...

    def observe_promotion(self, version: str, trained_until: Mapping[str, float]) -> None:
        """`trained_until` is by `bot_id`: the model has learnt from traffic after that time."""

    def sweep(self, now: float, alarms: AlertSink) -> None:
        """Called now and then while it is waiting, or any alert is firing."""

    def forget(self, dialog_id: str) -> None: ...


class OnlineLearner(Protocol):
    is_enabled: bool

    @property
    def is_waiting(self) -> bool:
        """Whether `review` has work to do, now or later."""

    def restore(self, state: Mapping[str, bytes]) -> None: ...

    def collect_changes(self) -> dict[str, bytes | None]: ...

    def observe_dialog(self, status: DialogStatus) -> None:
        """Called once for each closed dialog that had a forecast, labelled or not."""

    def learn(self, example: TrainingExample, now: float) -> None:
        """It replaces an earlier example of the same episode."""

    def schedule_republishing(self) -> None:
        """Have `review` announce again the weights in force, which a lost log may have held."""

    def review(self, now: float) -> Iterator[LearnerReport | BotCalibration]:
        """Refit some of the bots that are due."""

    def forget(self, erased: Erased) -> None: ...
