import random

import numpy as np
import pytest
from msgspec.structs import replace

from tests.learning.traffic import simulate_summary
from tests.support.pipeline import Pipeline
from turnwatch_core.events import Turn
from turnwatch_core.messages import Entry, Promote
from turnwatch_core.records import Alert, Erased, StoredModel
from turnwatch_core.tool_calls import ToolCall
from turnwatch_inference.drift import Monitor, monitor, signals
from turnwatch_inference.drift.findings import find_shift
from turnwatch_inference.online import BotLearners
from turnwatch_streams.coordinator import Coordinator


class DriftPipeline(Pipeline):
    def __init__(self, baseline_count=600, seed=0):
        self.monitor = Monitor(accept_after_days=7)
        super().__init__(observers=[self.monitor])
        self.rng = random.Random(seed)
        self.send_dialogs(baseline_count)

    def send_dialogs(self, count, **parameters):
        dialogs = [simulate_summary(self.rng, **parameters) for _ in range(count)]
        self.now += count
        self.submit_to_coordinator(*dialogs)
        return dialogs

    def get_alerts(self):
        return list(self.get_latest(Alert, lambda alert: alert.alert_id).values())

    def get_findings(self):
        [alert] = self.get_alerts()
        return {finding["signal"]: finding for finding in alert.evidence["findings"]}


@pytest.mark.parametrize("seed", range(3))
def test_unchanged_traffic_raises_nothing(seed):
    assert DriftPipeline(baseline_count=4000, seed=seed).get_alerts() == []


def send_overlapping_dialogs(pipeline, count, **parameters):
    """Dialogs that begin 0.1 s apart and last 10 s a turn, in the order in which they close."""
    dialogs = [simulate_summary(pipeline.rng, **parameters) for _ in range(count)]
    for index, dialog in enumerate(dialogs):
        status = dialog.status
        status.turn_count = 5 + int(pipeline.rng.expovariate(1 / 12))
        status.started_at = pipeline.now + index / 10
        status.updated_at = status.started_at + 10 * status.turn_count
    for dialog in sorted(dialogs, key=lambda dialog: dialog.status.updated_at):
        pipeline.now = dialog.status.updated_at
        pipeline.submit_to_coordinator(dialog)
    pipeline.advance_clock(3600)


def test_short_dialogs_closing_first_is_no_change_and_hides_none():
    pipeline = DriftPipeline(baseline_count=0)
    send_overlapping_dialogs(pipeline, 2500)
    assert pipeline.get_alerts() == []
    send_overlapping_dialogs(pipeline, 200, broken_prompt="ask_date")
    assert list(pipeline.get_findings()) == ["no_match"]


def test_failing_and_slow_tools_are_drift_also_after_rows_without_tool_signals():
    pipeline = DriftPipeline(baseline_count=0)

    def send_tool_dialogs(count, error_rate, seconds):
        for _ in range(count):
            summary = simulate_summary(pipeline.rng)
            for _ in range(4):
                status = "error" if pipeline.rng.random() < error_rate else "ok"
                call = ToolCall("track", status, pipeline.rng.expovariate(1 / seconds))
                summary.tallies.add(Turn("d", "bot", tool_calls=(call,)))
            pipeline.now += 1
            pipeline.submit_to_coordinator(summary)

    with pytest.MonkeyPatch.context() as patch:
        compute_values = signals.compute_dialog_values
        patch.setattr(signals, "compute_dialog_values", lambda summary: compute_values(summary)[:9])
        send_tool_dialogs(100, 0.05, 1)
    send_tool_dialogs(400, 0.05, 1)
    assert pipeline.get_alerts() == []
    send_tool_dialogs(200, 0.4, 6)
    assert pipeline.get_findings().keys() == {"tool_errors", "tool_seconds"}


def test_a_real_change_too_small_to_matter_raises_nothing():
    pipeline = DriftPipeline(baseline_count=1500)
    pipeline.send_dialogs(1500, no_match=0.125)
    assert pipeline.get_alerts() == []


def test_a_short_run_of_rare_events_is_not_a_shift():
    values = np.zeros(3000)
    values[:2940:30] = values[-60::5] = 1
    assert find_shift(values, 0, min_change=0.03) is None
    assert find_shift(np.r_[values, np.tile(values[-60:], 2)], 0, min_change=0.03)


def test_a_few_bad_dialogs_raise_nothing():
    pipeline = DriftPipeline()
    pipeline.send_dialogs(10, no_match=0.6)
    pipeline.send_dialogs(200)
    assert pipeline.get_alerts() == []


def test_an_alert_says_what_moved_since_when_and_at_which_prompt():
    pipeline = DriftPipeline()
    broken = pipeline.send_dialogs(200, broken_prompt="ask_date")
    [alert] = pipeline.get_alerts()
    finding = pipeline.get_findings()["no_match"]
    assert finding["before"] == pytest.approx(0.10, abs=0.02)
    assert finding["after"] == pytest.approx(0.25, abs=0.04)
    assert (finding["prompt"], finding["topic"], finding["bot_version"]) == ("ask_date", None, None)
    assert (alert.kind, alert.evidence["cure"]) == ("drift", "fix_bot")
    assert "no-match rate went from" in alert.detail and "ask_date" in alert.detail
    assert len(alert.examples) == 5
    assert set(alert.examples) <= {
        dialog.status.dialog_id for dialog in broken if dialog.trace.troubles
    }


def test_since_is_the_change_and_not_its_discovery():
    pipeline = DriftPipeline()
    changed_at = pipeline.now
    for _ in range(20):
        pipeline.send_dialogs(10, no_match=0.4)
    assert pipeline.get_alerts()[0].since == pytest.approx(changed_at, abs=20)


@pytest.mark.parametrize("seed", range(8))
def test_since_does_not_predate_a_change_that_follows_a_quiet_period(seed):
    pipeline = DriftPipeline(baseline_count=325, seed=seed)
    pipeline.advance_clock(3600)
    changed_at = pipeline.now
    pipeline.send_dialogs(130, no_match=0.3 + seed / 12, unknown_words=0.1)
    assert min(alert.since for alert in pipeline.get_records(Alert)) >= changed_at


def test_related_signals_form_one_alert_which_resolves_and_stays_resolved():
    pipeline = DriftPipeline()
    pipeline.send_dialogs(200, unknown_words=0.3, topics=["refund", "billing"])
    assert {"unknown_words", "topic:refund"} <= pipeline.get_findings().keys()
    assert pipeline.get_alerts()[0].evidence["cure"] == "retrain"
    pipeline.send_dialogs(2500)
    assert [alert.state for alert in pipeline.get_alerts()] == ["resolved"]
    assert len(pipeline.coordinator.deliveries) == 2


@pytest.mark.parametrize("is_new", [False, True])
def test_a_change_in_one_small_version_is_found_and_attributed(is_new):
    pipeline = DriftPipeline(baseline_count=0)
    for _ in range(400):
        pipeline.send_dialogs(4, bot_version="v1")
        pipeline.send_dialogs(1, bot_version="v1" if is_new else "v2")
    for _ in range(200):
        pipeline.send_dialogs(4, bot_version="v1")
        pipeline.send_dialogs(1, bot_version="v2", no_match=0.22)
    assert pipeline.get_findings()["no_match"]["bot_version"] == "v2"
    pipeline.send_dialogs(350, bot_version="v1")
    assert pipeline.get_alerts()[0].state == "resolved"


def test_a_release_that_replaced_the_old_version_is_named():
    pipeline = DriftPipeline(baseline_count=0)
    pipeline.send_dialogs(600, bot_version="v1")
    pipeline.send_dialogs(300, bot_version="v2", no_match=0.3)
    assert pipeline.get_findings()["no_match"]["bot_version"] == "v2"


def test_a_change_in_every_version_is_attributed_to_none():
    pipeline = DriftPipeline(baseline_count=0)
    for no_match in [0.1] * 300 + [0.3] * 100:
        pipeline.send_dialogs(1, bot_version="v1", no_match=no_match)
        pipeline.send_dialogs(1, bot_version="v2", no_match=no_match)
    assert pipeline.get_findings()["no_match"]["bot_version"] is None


def test_a_change_in_one_topic_is_attributed():
    pipeline = DriftPipeline()
    for _ in range(100):
        pipeline.send_dialogs(2, topics=["delivery", "login"])
        pipeline.send_dialogs(1, topics=["billing"], no_match=0.5)
    assert pipeline.get_findings()["no_match"]["topic"] == "billing"


def test_labels_reveal_a_model_that_has_stopped_fitting():
    pipeline = DriftPipeline()
    pipeline.send_dialogs(300, overconfidence=2)
    assert pipeline.get_findings()["calibration"]["after"] < -0.15


def test_bots_and_channels_are_monitored_separately():
    pipeline = DriftPipeline()
    pipeline.send_dialogs(300, bot_id="other", no_match=0.5)
    pipeline.send_dialogs(300, channel="ivr", no_match=0.5)
    assert pipeline.get_alerts() == []
    pipeline.send_dialogs(200, bot_id="other", no_match=0.9)
    assert [(alert.bot_id, alert.channel) for alert in pipeline.get_alerts()] == [("other", "chat")]


def test_a_new_model_is_no_drift_and_resolves_only_model_signals():
    pipeline = DriftPipeline()
    pipeline.send_dialogs(300, model="m2", unknown_words=0.4)
    assert pipeline.get_alerts() == []
    pipeline.send_dialogs(200, model="m2", unknown_words=0.8, no_match=0.4)
    assert pipeline.get_findings().keys() == {"unknown_words", "no_match"}
    pipeline.monitor.observe_promotion("m3", {"": pipeline.now})
    pipeline.send_dialogs(100, model="m3", no_match=0.4)
    assert pipeline.get_findings().keys() == {"no_match"}


@pytest.mark.parametrize("has_topics", [True, False])
def test_only_a_model_that_learnt_from_the_new_traffic_clears_a_call_to_retrain(has_topics):
    pipeline = DriftPipeline()
    changed_at, changed = pipeline.now, {"topics": ["refund", "billing"]}
    pipeline.send_dialogs(200, **changed)
    for model, trained_until, state in (
        ("m2", changed_at, "firing"),
        ("m3", pipeline.now, "resolved"),
    ):
        times = {"": trained_until, "other bot": pipeline.now}
        assert pipeline.run_command(Promote, StoredModel(model, "digest"), times) is None
        pipeline.send_dialogs(500, model=model, **changed if has_topics else {"topics": [None]})
        [alert] = pipeline.get_alerts()
        assert alert.state == state and "has not learnt" in alert.detail


def test_a_lasting_change_becomes_the_baseline():
    pipeline = DriftPipeline()
    pipeline.send_dialogs(2000, no_match=0.4)
    assert [alert.state for alert in pipeline.get_alerts()] == ["firing"]
    pipeline.advance_clock(7 * 86_400)
    pipeline.send_dialogs(500, no_match=0.4)
    assert [alert.state for alert in pipeline.get_alerts()] == ["resolved"]


def test_replayed_dialogs_count_once():
    pipeline = DriftPipeline()
    pipeline.submit_to_coordinator(*pipeline.send_dialogs(10, no_match=0.6) * 30)
    assert pipeline.get_alerts() == []


def test_a_nan_value_does_not_disable_its_signal():
    pipeline = DriftPipeline()
    invalid = simulate_summary(pipeline.rng)
    pipeline.submit_to_coordinator(
        replace(invalid, trace=replace(invalid.trace, unknown_words_sum=float("nan")))
    )
    pipeline.send_dialogs(200, unknown_words=0.3)
    assert "unknown_words" in pipeline.get_findings()


def test_an_erased_dialog_leaves_the_state():
    pipeline = DriftPipeline()
    pipeline.send_dialogs(200, no_match=0.4)
    example = pipeline.get_alerts()[0].examples[0]
    assert example.encode() in pipeline.coordinator.collect_changes()["drift"]
    pipeline.submit_to_coordinator(Erased(example, 1))
    assert example.encode() not in pipeline.coordinator.collect_changes()["drift"]


def test_state_stops_growing():
    pipeline = DriftPipeline(baseline_count=3000)
    size = len(pipeline.coordinator.collect_changes()["drift"])
    pipeline.send_dialogs(3000)
    assert len(pipeline.coordinator.collect_changes()["drift"]) < 1.05 * size


def test_many_new_bot_ids_do_not_evict_an_active_bot():
    pipeline = DriftPipeline()
    for number in range(2 * monitor.MAX_STREAMS):
        pipeline.send_dialogs(1, bot_id=f"bot{number}")
    pipeline.send_dialogs(200, no_match=0.4)
    assert "no_match" in pipeline.get_findings()


def test_a_coordinator_restored_at_any_point_gives_the_same_output():
    rng, settings = random.Random(0), Pipeline().settings
    phases = [{}] * 4 + [{"no_match": 0.4, "overconfidence": 2}] * 4 + [{}] * 6
    entries = [
        Entry(offset, 1e9 + offset, [simulate_summary(rng, **parameters) for _ in range(77)])
        for offset, parameters in enumerate(phases)
    ]

    def build_coordinator():
        return Coordinator(settings, Monitor(7), BotLearners())

    expected, state, records = build_coordinator().apply(entries), {}, []
    for count in range(1, len(entries) + 1):
        restarted = build_coordinator()
        restarted.restore(state)
        records += restarted.apply(entries[:count]).records
        state = {
            key: value for key, value in (state | restarted.collect_changes()).items() if value
        }
    assert records == expected.records
    assert expected.broadcasts and any(isinstance(record, Alert) for record in records)
