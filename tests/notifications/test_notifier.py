"""Which notifications the coordinator makes, on a clock that the test moves."""

import pytest

from tests.notifications.services import SECRETS, make_target
from tests.support.pipeline import Pipeline, make_agent_turn, make_end, make_request
from turnwatch_core.messages import (
    DataProblem,
    Delivered,
    SendTestNotification,
    SetAgent,
    SetKillSwitch,
    SyncSection,
)
from turnwatch_core.notifications.messages import Notification
from turnwatch_core.records import AgentProfile, Handoff, NotificationResult
from turnwatch_core.sections import NOTIFICATIONS
from turnwatch_streams.coordinator.notifications.notifier import MAX_ROUNDS, WINDOW_SECONDS

SMTP = {"host": "mail.test", "sender": "turnwatch@example.com"}


class NotifyingPipeline(Pipeline):
    """Live, with nobody on duty, so that every request waits."""

    def __init__(self, **targets):
        self.entries = []
        super().__init__(policy={"mode": "live"})
        self.run_command(SetAgent, AgentProfile(agent_id="agent-1", present=False))
        self.set_targets(**targets)

    def set_targets(self, **targets):
        encoded = NOTIFICATIONS.encode(NOTIFICATIONS.validate(targets), b"key")
        self.submit_to_coordinator(SyncSection(NOTIFICATIONS.name, encoded))

    def submit_to_coordinator(self, *inputs):
        self.entries.append((self.now, inputs))
        super().submit_to_coordinator(*inputs)

    def get_pending(self, record_type=Notification):
        deliveries = self.coordinator.deliveries.items()
        return {key: one.record for key, one in deliveries if isinstance(one.record, record_type)}

    def deliver(self, after_seconds=5, outcome="delivered"):
        """Ends the notifications that are pending by then, and returns them."""
        self.advance_clock(after_seconds)
        pending = self.get_pending()
        error = "notification: refused" if outcome == "failed" else None
        self.submit_to_coordinator(*(Delivered(key, outcome, error) for key in pending))
        return list(pending.values())


def list_titles(notifications):
    return [one.content.title for one in notifications]


def test_a_long_wait_is_reported_once_with_its_cause_and_then_its_end():
    pipeline = NotifyingPipeline(ops=make_target(wait_seconds=180))
    pipeline.send(make_request("a b", bot_id="shop"), make_request("quick"))
    assert pipeline.deliver(170) == []
    pipeline.send(make_agent_turn(dialog_id="quick"))
    [firing] = pipeline.deliver(10)
    assert firing.content.title == "A customer is waiting for a person: dialog a b of shop"
    assert firing.content.body == "They have waited 3 minutes: no suitable agent is on duty."
    assert firing.content.fragment == "/dialog?dialog=a%20b&episode=1800000000"
    pipeline.restart()
    assert pipeline.deliver(60) == []
    pipeline.send(make_end("a b"))
    [resolved] = pipeline.deliver()
    assert (resolved.kind, resolved.key) == ("resolved", firing.key)
    assert pipeline.deliver(WINDOW_SECONDS) == []


def test_a_request_in_shadow_mode_is_no_wait():
    pipeline = NotifyingPipeline(ops=make_target(wait_seconds=0))
    pipeline.send(make_request(history=True))
    assert pipeline.get_handoffs()[0].status == "shadow"
    assert pipeline.deliver() == []


def test_a_failed_handoff_is_reported_until_it_is_delivered():
    pipeline = NotifyingPipeline(ops=make_target())
    pipeline.run_command(SetAgent, AgentProfile(agent_id="agent-1"))
    pipeline.send(make_request())
    pipeline.submit_to_coordinator(Delivered(*pipeline.get_pending(Handoff), "failed", "503"))
    assert list_titles(pipeline.deliver(120)) == [
        "Handoffs are not reaching their destination",
        "A handoff cannot be delivered: dialog d",
    ]
    pipeline.submit_to_coordinator(Delivered(*pipeline.get_pending(Handoff), "delivered"))
    assert [one.kind for one in pipeline.deliver()] == ["resolved"] * 2


def test_a_target_gets_its_events_for_its_bots_and_those_of_no_bot():
    pipeline = NotifyingPipeline(
        every=make_target(wait_seconds=0),
        shop=make_target(wait_seconds=0, bots=["shop"]),
        drift=make_target(events=["drift"]),
    )
    pipeline.send(make_request("1", bot_id="shop"), make_request("2", bot_id="bank"))
    pipeline.send(make_request("3"))
    pipeline.submit_to_coordinator(DataProblem("clock_offset", "2", "bank"))
    pipeline.run_command(SetKillSwitch, True)
    sent = sorted(pipeline.deliver(), key=lambda one: one.target_name)
    assert [one.target_name for one in sent] == ["every"] * 5 + ["shop"] * 2
    assert list_titles(sent[-2:]) == [
        "A customer is waiting for a person: dialog 1 of shop",
        "The kill switch is on",
    ]


def test_a_storm_is_limited_holds_back_no_other_event_and_is_fully_resolved():
    pipeline = NotifyingPipeline(ops=make_target(events=["long_wait", "kill_switch"]))
    pipeline.send(*(make_request(str(number)) for number in range(300)))
    first = pipeline.deliver(300)
    assert len(first) == 6
    assert first[-1].content.body.startswith("Not yet sent: 295.")
    pipeline.run_command(SetKillSwitch, True)
    assert list_titles(pipeline.deliver()) == ["The kill switch is on"]
    second = pipeline.deliver(WINDOW_SECONDS)
    assert len(second) == 5
    pipeline.send(*(make_end(str(number)) for number in range(300)))
    resolved = pipeline.deliver(WINDOW_SECONDS)
    assert sorted(one.key for one in resolved) == sorted(one.key for one in first + second)


def test_only_the_failed_recipient_is_retried_with_the_current_settings_for_a_bounded_time():
    target = make_target("email", smtp=SMTP, recipients=["a@example.com", "b@example.com"])
    pipeline = NotifyingPipeline(ops=target)
    pipeline.run_command(SetKillSwitch, True)
    pipeline.advance_clock(5)
    pipeline.submit_to_coordinator(Delivered(next(iter(pipeline.get_pending())), "delivered"))
    pipeline.set_targets(ops=target | {"smtp": SMTP | {"host": "corrected.test"}})
    rounds = [pipeline.deliver(outcome="failed") for _ in range(MAX_ROUNDS + 1)]
    assert [one.recipient for sent in rounds for one in sent] == ["b@example.com"] * MAX_ROUNDS
    assert "corrected.test" in rounds[1][0].encoded_target
    results = pipeline.get_latest(NotificationResult, lambda result: result.recipient)
    assert [result.error for result in results.values()] == [None, "refused"]


def test_a_retry_never_follows_the_resolution():
    pipeline = NotifyingPipeline(ops=make_target("pagerduty"))
    pipeline.run_command(SetKillSwitch, True)
    pipeline.deliver(outcome="failed")
    pipeline.run_command(SetKillSwitch, False)
    firing, resolved = pipeline.deliver(outcome="failed")
    assert firing.ordering_key == resolved.ordering_key
    assert [one.kind for one in pipeline.deliver()] == ["resolved"]


def test_a_removed_target_gets_nothing_more_and_leaves_no_timer():
    pipeline = NotifyingPipeline(ops=make_target())
    pipeline.run_command(SetKillSwitch, True)
    pipeline.deliver(outcome="failed")
    pipeline.set_targets()
    assert pipeline.deliver() == []
    assert pipeline.coordinator.next_tick_at == float("inf")
    assert "no notification target" in pipeline.run_command(SendTestNotification, "ops")


def test_a_removed_pagerduty_target_has_its_incidents_resolved():
    target = make_target("pagerduty", wait_seconds=0)
    pipeline = NotifyingPipeline(ops=target)
    pipeline.send(make_request())
    pipeline.run_command(SetKillSwitch, True)
    opened = pipeline.deliver()
    pipeline.run_command(SetKillSwitch, False)
    pipeline.advance_clock(5)  # that resolution is still pending at the removal
    pipeline.set_targets()
    pipeline.advance_clock(5)
    pending = pipeline.get_pending()
    assert len(opened) == 2
    assert {(one.kind, one.key, one.encoded_target) for one in pending.values()} == {
        ("resolved", one.key, one.encoded_target) for one in opened
    }
    pipeline.set_targets(ops=target)  # an undo, before the next sweep
    pipeline.submit_to_coordinator(*(Delivered(key, "failed") for key in pending))
    assert pipeline.deliver()[-1].kind == "firing"


def test_only_a_new_integration_key_moves_the_pagerduty_incidents():
    pipeline = NotifyingPipeline(ops=make_target("pagerduty"))
    pipeline.run_command(SetKillSwitch, True)
    [opened] = pipeline.deliver()
    pipeline.set_targets(ops=make_target("pagerduty", wait_seconds=1))
    assert pipeline.deliver() == []
    pipeline.set_targets(ops=make_target("pagerduty", secret="b" * 32))
    resolved, reopened = pipeline.deliver()
    assert (resolved.kind, reopened.kind) == ("resolved", "firing")
    old, new = (NOTIFICATIONS.decode(one.encoded_target, b"key") for one in (resolved, reopened))
    assert old["ops"].secret.get_secret_value() == SECRETS["pagerduty"]
    assert new["ops"].secret.get_secret_value() == "b" * 32
    assert reopened.key == opened.key


def test_a_digest_waits_for_its_time_and_comes_once_after_downtime():
    pipeline = NotifyingPipeline(ops=make_target(digest={"period": "daily", "time": "09:00"}))
    assert pipeline.deliver() == []  # at 08:00 UTC
    [digest] = pipeline.deliver(3600)
    assert pipeline.deliver(3600) == []
    pipeline.restart()
    [late] = pipeline.deliver(3 * 86_400)
    assert (late.content.since, late.content.until) == (
        digest.content.until,
        digest.content.until + 3 * 86_400,
    )


def test_a_replay_leaves_nothing_to_send_again_and_the_state_holds_no_secret():
    pipeline = NotifyingPipeline(ops=make_target(wait_seconds=0, digest={"period": "daily"}))
    pipeline.send(make_request())
    pipeline.run_command(SendTestNotification, "ops")
    sent = pipeline.deliver(outcome="failed") + pipeline.deliver(86_400)
    assert [one.kind for one in sent] == ["firing", "test", "firing", "resolved", "digest"]
    pipeline.run_command(SetKillSwitch, True)
    pipeline.advance_clock(5)
    replay = Pipeline(policy={"mode": "live"})
    for replay.now, inputs in pipeline.entries:
        replay.coordinator.apply([replay._make_entry(inputs)])
    assert replay.coordinator.deliveries == pipeline.coordinator.deliveries != {}
    assert (
        SECRETS["slack"][-12:].encode() not in replay.coordinator.collect_changes()["coordinator"]
    )


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (make_target(secret="https://example.com/hook"), "incoming webhook"),
        (make_target(secret=SECRETS["slack"] + "?template=/x"), "incoming webhook"),
        (make_target("teams", secret="https://a.webhook.office.com/x"), "Teams workflow"),
        (make_target("pagerduty", secret=None), "integration key"),
        (make_target("pagerduty", digest={"period": "daily"}), "no `digest`"),
        (make_target("email", smtp=SMTP), "recipients"),
        (make_target("email", smtp=SMTP, recipients=["a@b.test\nBcc: c@d.test"]), "not an e-mail"),
        (make_target("email", smtp=SMTP, recipients=["a@b.test"], secret="x"), "smtp.username"),
        (make_target(digest={"period": "daily", "time_zone": "Paris"}), "Europe/Paris"),
        (make_target(console_url="https://c.test/#token=x"), "fragment"),
        (make_target(events=["drfit"]), "long_wait"),
    ],
)
def test_a_bad_target_is_refused_with_the_cause(target, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        NOTIFICATIONS.validate({"ops": target})
    assert "ForTests" not in str(refusal.value)
