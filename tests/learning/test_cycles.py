"""Drift and subject alerts on weeks of traffic with daily and weekly cycles."""

import random

import numpy as np
import pytest

from tests.learning.traffic import simulate_summary
from turnwatch_core.vectors import SentenceVector
from turnwatch_inference.drift import Monitor

HOUR, DAY = 3600, 86_400
MONDAY = 1_799_020_800
CENTRES = np.random.default_rng(0).normal(size=(12, 48))
USUAL_SUBJECTS = list(range(8))


class Traffic:
    """A monitor, and its `AlertSink`."""

    def __init__(self):
        self.monitor, self.now = Monitor(accept_after_days=7), MONDAY
        self.rng, self.noise = random.Random(0), np.random.default_rng(0)
        self.firing, self.fired, self.subject_by_id = {}, [], {}

    def fire(self, key, alert):
        if key not in self.firing:
            self.fired.append((self.now, alert))
        self.firing[key] = alert

    def resolve(self, key):
        self.firing.pop(key, None)

    def send_dialogs(self, count, seconds, subjects=USUAL_SUBJECTS, encoder="e1", **parameters):
        for _ in range(count):
            self.now += seconds / count
            summary = simulate_summary(self.rng, occurred_at=self.now, **parameters)
            subject = self.subject_by_id[summary.status.dialog_id] = self.rng.choice(subjects)
            vector = CENTRES[subject] + self.noise.normal(0, 0.7, 48)
            summary.trace.subject = SentenceVector.from_array(encoder, vector)
            self.monitor.observe_dialog(summary, self.now, self)
        self.monitor.sweep(self.now, self)

    def send_days(self, day_count, hourly_count=15, extra_no_match=0.0):
        """Evenings are noisier, with a subject of their own; weekends have other topics."""
        for _ in range(24 * day_count):
            day, hour = divmod(round((self.now - MONDAY) / HOUR), 24)
            is_evening, is_weekend = hour >= 16, day % 7 >= 5
            self.send_dialogs(
                hourly_count,
                HOUR,
                subjects=USUAL_SUBJECTS + [8] * 4 * is_evening + [9] * 4 * is_weekend,
                no_match=0.1 + 0.15 * is_evening + extra_no_match,
                topics=["login"] * (1 + 4 * is_weekend) + ["billing", "delivery"],
            )


def test_cycles_raise_no_alert_from_the_first_day_and_hide_no_change():
    traffic = Traffic()
    traffic.send_days(16)
    assert traffic.fired == []
    changed_at = traffic.now
    traffic.send_days(1, extra_no_match=0.2)
    [(_, alert)] = traffic.fired
    assert alert.evidence["cure"] == "fix_bot" and alert.since >= changed_at


@pytest.mark.parametrize("change", [{"no_match": 0.6}, {"no_match": 0.25, "bot_version": "v2"}])
def test_an_outage_or_a_bad_release_is_reported_even_on_the_first_day(change):
    traffic = Traffic()
    traffic.send_dialogs(600, 6 * HOUR, bot_version="v1")
    traffic.send_dialogs(300, 3 * HOUR, **{"bot_version": "v1"} | change)
    assert [alert.kind for _, alert in traffic.fired] == ["drift"]


def test_a_new_subject_is_reported_with_its_own_examples_until_it_fades():
    traffic = Traffic()
    traffic.send_dialogs(1000, 600)
    changed_at = traffic.now
    traffic.send_dialogs(400, 600, subjects=[*USUAL_SUBJECTS, 10])
    [alert] = traffic.firing.values()
    [finding] = alert.evidence["findings"]
    assert (alert.kind, finding["is_new"]) == ("subject", True) and alert.since >= changed_at
    assert [traffic.subject_by_id[dialog_id] for dialog_id in alert.examples] == [10] * 5
    traffic.send_dialogs(700, 600)
    assert (traffic.firing, len(traffic.fired)) == ({}, 1)


def test_a_growing_subject_is_reported_until_it_is_accepted():
    traffic = Traffic()
    traffic.send_dialogs(1000, 600)
    traffic.send_dialogs(400, 600, subjects=USUAL_SUBJECTS + [3] * 5)
    [alert] = traffic.firing.values()
    assert alert.title.startswith("A growing subject")
    traffic.monitor.sweep(traffic.now + 7 * DAY, traffic)
    traffic.send_dialogs(300, 600, subjects=USUAL_SUBJECTS + [3] * 5)
    assert traffic.firing == {}


def test_another_encoder_is_no_new_subject():
    traffic = Traffic()
    traffic.send_dialogs(600, 600)
    traffic.send_dialogs(400, 600, subjects=[10, 11], encoder="e2")
    assert traffic.fired == []


def test_an_erased_dialog_leaves_no_fingerprint_in_the_state():
    traffic = Traffic()
    traffic.send_dialogs(1700, 600)
    for dialog_id in traffic.subject_by_id:
        traffic.monitor.forget(dialog_id)
    [stream] = traffic.monitor._streams.values()
    window, history = stream.dialogs.window, stream.dialogs.history
    assert window.baseline and not any(row.fingerprint for row in window.baseline + window.recent)
    assert history.hours and not any(hour.fingerprints for hour in history.hours.values())
