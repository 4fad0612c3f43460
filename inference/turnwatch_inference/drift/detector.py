"""A window of rows, and the lifecycle of the findings on it."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from turnwatch_inference.drift.cycles import GetTotal, HourlyHistory, build_total_getter
from turnwatch_inference.drift.findings import (
    Finding,
    build_observation,
    correct_since,
    detect_drift,
    has_recovered,
)
from turnwatch_inference.drift.signals import Signal
from turnwatch_inference.drift.subjects import Subject, update_subjects
from turnwatch_inference.drift.window import (
    ReorderBuffer,
    Row,
    Table,
    Values,
    Window,
    hash_dialog_id,
)

_CHECK_INTERVAL_ROWS = 50
_SUBJECT_CHECK_INTERVAL_ROWS = 100
_OUTAGE_EFFECT_SIZE = 1.5  # in standard deviations between dialogs
_OUTAGE_MIN_CHANGES = 5  # multiples of the signal's `min_change`
_LATEST_DIALOG_COUNT = 200


class Detector(Struct):
    with_topics: bool
    buffer: ReorderBuffer = field(default_factory=ReorderBuffer, name="lineup")
    window: Window = field(default_factory=Window)
    findings: dict[str, Finding] = {}  # by signal name; kept until all signals have recovered
    active_signals: list[str] = field(default_factory=list, name="standing")
    history: HourlyHistory = field(default_factory=HourlyHistory)
    subjects: list[Subject] = []

    @property
    def active_findings(self) -> list[Finding]:
        return [self.findings[name] for name in self.active_signals]

    @property
    def reported_subjects(self) -> list[Subject]:
        return [subject for subject in self.subjects if not subject.is_accepted]

    def add_row(
        self, row: Row, signals: Sequence[Signal], trained_until: Mapping[str, float]
    ) -> None:
        """`trained_until` is by model version."""
        self.window.append_row(row)
        self.history.add_row(row, signals)
        if self.window.count % _CHECK_INTERVAL_ROWS:
            return
        starts = (finding.start for finding in self.findings.values())
        self.window.trim_recent(drift_start=min(starts, default=math.inf))
        table = Table(self.window, signals)
        self._carry_findings(table, trained_until.get(table.model or "", 0))
        self._update_findings(table)
        if not self.window.count % _SUBJECT_CHECK_INTERVAL_ROWS:
            self.subjects = update_subjects(self.subjects, table, self.history)

    def reset_baseline(self) -> None:
        """Keep only the rows after the latest change point."""
        if self.findings:
            start = max(finding.start for finding in self.findings.values())
            recent = [row for row in self.window.recent if row.sequence >= start]
            self.window = Window(recent=recent, count=self.window.count)
            self.findings, self.active_signals = {}, []

    def erase_dialog(self, dialog_id: str) -> None:
        id_hash = hash_dialog_id(dialog_id)
        self.buffer.erase_dialog(dialog_id)
        self.history.erase_dialog(id_hash)
        for row in self.window.baseline + self.window.recent:
            if row.dialog_id == dialog_id or row.id_hash == id_hash:
                row.dialog_id, row.id_hash, row.fingerprint = None, 0, None
        for finding in [*self.findings.values(), *(one.finding for one in self.subjects)]:
            finding.examples = [example for example in finding.examples if example != dialog_id]

    def _carry_findings(self, table: Table, trained_until: float) -> None:
        """A new model ends the old one's findings, except those that still call for retraining."""
        for name, finding in list(self.findings.items()):
            if finding.model in (None, table.model):
                continue
            del self.findings[name]
            needs_retraining = name in self.active_signals and finding.cause == "model"
            if needs_retraining and trained_until < finding.since:
                self.findings[name] = replace(
                    finding, model=table.model, found=self.window.count, is_carried=True
                )

    def _is_change(
        self, finding: Finding, table: Table, column: Values, get_total: GetTotal
    ) -> bool:
        """In hours that have no precedent yet, only a release or an outage is surely no cycle."""
        observed = build_observation(finding, table, column)
        verdict = self.history.classify(observed, get_total)
        if verdict == "cycle":  # a long peak, such as a weekend, can hide a change that follows it
            latest = observed.select_latest(_LATEST_DIALOG_COUNT)
            return self.history.classify(latest, get_total) == "change"
        if verdict == "change":
            return True
        spread = np.nanstd(column[table.sequences < finding.start])
        is_large = abs(finding.after - finding.before) >= max(
            _OUTAGE_EFFECT_SIZE * spread, _OUTAGE_MIN_CHANGES * finding.signal.min_change
        )
        return finding.bot_version is not None or (finding.cause == "bot" and bool(is_large))

    def _update_findings(self, table: Table) -> None:
        findings = self.findings
        # Where the new model lacks a carried signal, nothing can show that it has recovered.
        unmeasured = [name for name, finding in findings.items() if finding.is_carried]
        self.active_signals = []
        for signal, column in table.iter_columns(with_topics=self.with_topics):
            if np.isnan(column).all():
                continue
            unmeasured = [name for name in unmeasured if name != signal.name]
            current, latest = findings.get(signal.name), detect_drift(table, signal, column)
            # A finding is replaced each time its sample size doubles.
            is_due = latest and (current is None or latest.dialogs >= 2 * current.dialogs)
            get_total = build_total_getter(signal, table.model)
            if latest and is_due and self._is_change(latest, table, column, get_total):
                get_expected = partial(self.history.get_expected_mean, get_total=get_total)
                correct_since(latest, table, column, get_expected)
                current = findings[signal.name] = latest
            if current and not has_recovered(current, table, column):
                self.active_signals.append(signal.name)
        self.active_signals += unmeasured
        if findings and not self.active_signals:
            start = min(finding.start for finding in findings.values())
            self.window.recent = [row for row in self.window.recent if row.sequence < start]
            findings = {}
        self.findings = findings
