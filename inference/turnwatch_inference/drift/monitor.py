"""For each bot and channel, one alert for drift and one for subjects."""

from collections.abc import Mapping

from msgspec import Struct, field

from turnwatch_core.events import Channel
from turnwatch_core.formats import Format
from turnwatch_core.learning.examples import TrainingExample
from turnwatch_core.learning.observers import AlertSink
from turnwatch_core.messages import Summary
from turnwatch_inference.drift import signals
from turnwatch_inference.drift.alerts import build_drift_alert, build_subject_alert
from turnwatch_inference.drift.detector import Detector
from turnwatch_inference.drift.findings import Finding
from turnwatch_inference.drift.fingerprints import compute_fingerprint
from turnwatch_inference.drift.window import Row, hash_dialog_id

MAX_STREAMS = 50
_MAX_PROMOTIONS = 20
_SECONDS_PER_DAY = 86_400


class Stream(Struct):
    bot_id: str | None
    channel: Channel
    active_at: float = 0.0
    dialogs: Detector = field(default_factory=lambda: Detector(with_topics=True))
    outcomes: Detector = field(default_factory=lambda: Detector(with_topics=False))
    trained_until: dict[str, float] = {}  # by model version

    @property
    def detectors(self) -> tuple[Detector, Detector]:
        return self.dialogs, self.outcomes

    @property
    def active_findings(self) -> list[Finding]:
        return self.dialogs.active_findings + self.outcomes.active_findings


_STREAMS: Format[dict[str, Stream]] = Format("the drift state", dict[str, Stream], version=1)


class Monitor:
    """A `DriftMonitor`."""

    def __init__(self, accept_after_days: float) -> None:
        self._accept_after_seconds = accept_after_days * _SECONDS_PER_DAY
        self._streams: dict[str, Stream] = {}  # by the key of their drift alert

    def dump(self) -> bytes:
        return _STREAMS.encode(self._streams)

    def load(self, stored: bytes) -> None:
        self._streams = _STREAMS.decode(stored)

    @property
    def is_waiting(self) -> bool:
        streams = self._streams.values()
        return any(detector.buffer.pending for stream in streams for detector in stream.detectors)

    def observe_dialog(self, summary: Summary, now: float, alarms: AlertSink) -> None:
        if stream_key := self._ensure_stream(summary, now, alarms):
            row = _build_row(summary, now, signals.compute_dialog_values(summary))
            if summary.trace.subject:
                row.fingerprint = compute_fingerprint(summary.trace.subject)
            self._buffer_row(stream_key, self._streams[stream_key].dialogs, row, summary, alarms)

    def observe_outcome(
        self, summary: Summary, example: TrainingExample, now: float, alarms: AlertSink
    ) -> None:
        if stream_key := self._ensure_stream(summary, now, alarms):
            row = _build_row(summary, now, signals.compute_outcome_values(example))
            self._buffer_row(stream_key, self._streams[stream_key].outcomes, row, summary, alarms)

    def sweep(self, now: float, alarms: AlertSink) -> None:
        for stream_key, stream in self._streams.items():
            for detector in stream.detectors:
                rows = detector.buffer.flush_if_idle(now - stream.active_at)
                self._add_rows(stream_key, detector, rows, alarms)
            ages = (finding.get_age(now) for finding in stream.active_findings)
            if any(age >= self._accept_after_seconds for age in ages):
                for detector in stream.detectors:
                    detector.reset_baseline()
                alarms.resolve(stream_key)
            for subject in stream.dialogs.reported_subjects:
                if subject.finding.get_age(now) >= self._accept_after_seconds:
                    subject.is_accepted = True
                    self._update_subject_alert(stream_key, alarms)

    def observe_promotion(self, version: str, trained_until: Mapping[str, float]) -> None:
        for stream in self._streams.values():
            latest = {version: trained_until.get(stream.bot_id or "", 0)}
            stream.trained_until = dict([*stream.trained_until.items()][-_MAX_PROMOTIONS:]) | latest

    def forget(self, dialog_id: str) -> None:
        for stream in self._streams.values():
            for detector in stream.detectors:
                detector.erase_dialog(dialog_id)

    def _ensure_stream(self, summary: Summary, now: float, alarms: AlertSink) -> str | None:
        """Returns its key. None at `MAX_STREAMS`, unless one has been idle for a day."""
        status, streams = summary.status, self._streams
        stream_key = f"drift {status.channel} {status.bot_id or ''}"
        if stream_key not in streams:
            if len(streams) >= MAX_STREAMS:
                least_recent = min(streams, key=lambda key: streams[key].active_at)
                if now - streams[least_recent].active_at < _SECONDS_PER_DAY:
                    return None
                del streams[least_recent]
                alarms.resolve(least_recent)
                alarms.resolve(f"subjects {least_recent}")
            streams[stream_key] = Stream(status.bot_id, status.channel)
        streams[stream_key].active_at = now
        return stream_key

    def _buffer_row(
        self, stream_key: str, detector: Detector, row: Row, summary: Summary, alarms: AlertSink
    ) -> None:
        rows = detector.buffer.add_row(row, summary.status.started_at, summary.status.updated_at)
        self._add_rows(stream_key, detector, rows, alarms)

    def _add_rows(
        self, stream_key: str, detector: Detector, rows: list[Row], alarms: AlertSink
    ) -> None:
        stream = self._streams[stream_key]
        monitored = (
            signals.DIALOG_SIGNALS if detector is stream.dialogs else signals.OUTCOME_SIGNALS
        )
        for row in rows:
            findings, subjects = detector.active_findings, detector.reported_subjects
            detector.add_row(row, monitored, stream.trained_until)
            if detector.active_findings != findings:
                self._update_alert(stream_key, alarms)
            if detector.reported_subjects != subjects:
                self._update_subject_alert(stream_key, alarms)

    def _update_subject_alert(self, stream_key: str, alarms: AlertSink) -> None:
        stream, key = self._streams[stream_key], f"subjects {stream_key}"
        if subjects := stream.dialogs.reported_subjects:
            alarms.fire(key, build_subject_alert(stream.bot_id, stream.channel, subjects))
        else:
            alarms.resolve(key)

    def _update_alert(self, stream_key: str, alarms: AlertSink) -> None:
        stream = self._streams[stream_key]
        if findings := stream.active_findings:
            alarms.fire(stream_key, build_drift_alert(stream.bot_id, stream.channel, findings))
        else:
            alarms.resolve(stream_key)


def _build_row(summary: Summary, now: float, values: list[float | None]) -> Row:
    status, trace = summary.status, summary.trace
    return Row(
        observed_at=round(now),
        values=values,
        model=trace.model_version,
        bot_version=status.bot_version,
        topic=status.category,
        failed_prompts=trace.troubles,
        dialog_id=status.dialog_id,
        occurred_at=status.occurred_at,
        id_hash=hash_dialog_id(status.dialog_id),
    )
