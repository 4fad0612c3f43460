import numpy as np
import pytest

from tests.learning.test_history import StoredPipeline
from tests.support.pipeline import make_end, make_user_turn
from turnwatch.services.learning.impact import estimate_impact
from turnwatch_storage.holdout import Arm, BotArms, count_arms


def simulate_trial(rng, dialog_count, avoided, holdout=0.1, transfer_rate=1.0):
    """A tenth of the dialogs are flagged, and half are labelled. With the bot, 60% fail."""
    flagged_count = rng.binomial(dialog_count, 0.1)
    holdout_count = rng.binomial(flagged_count, holdout)
    arms = []
    for count, rate in (flagged_count - holdout_count, transfer_rate), (holdout_count, 0):
        is_transferred, is_labelled = rng.random(count) < rate, rng.random(count) < 0.5
        failed = is_labelled & (rng.random(count) < 0.6 - avoided / 100 * is_transferred)
        arms.append(
            Arm(count, *(int(mask.sum()) for mask in (is_transferred, is_labelled, failed)))
        )
    return estimate_impact(BotArms("shop", dialog_count, *arms), holdout)


@pytest.mark.parametrize(
    ("dialog_count", "avoided", "transfer_rate"), [(4000, 0, 1), (4000, 40, 1), (40_000, 30, 0.6)]
)
def test_the_interval_covers_the_true_effect_95_times_in_100(dialog_count, avoided, transfer_rate):
    rng = np.random.default_rng(0)
    impacts = [simulate_trial(rng, dialog_count, avoided, 0.1, transfer_rate) for _ in range(400)]
    intervals = [impact.interval for impact in impacts if impact.interval]
    assert len(intervals) > 390
    assert 0.92 <= np.mean([low <= avoided <= high for low, high in intervals]) <= 0.98


def test_the_dialogs_said_to_be_needed_usually_settle_the_question():
    rng = np.random.default_rng(0)
    pilot = BotArms("shop", 2000, Arm(180, 180, 90, 36), Arm(20, 0, 10, 6))
    impact = estimate_impact(pilot, 0.1)
    assert impact.avoided_per_100 == 20
    assert f"{impact.more_dialogs_needed:,} more dialogs" in impact.summary
    trials = [simulate_trial(rng, 2000 + impact.more_dialogs_needed, 20) for _ in range(300)]
    assert 0.72 <= np.mean([trial.interval[0] > 0 for trial in trials]) <= 0.88


def test_missing_or_lopsided_evidence_is_named():
    assert "labelled flagged dialogs" in estimate_impact(BotArms("shop", 5), 0.1).summary
    lopsided = BotArms("shop", 9000, Arm(800, 800, 700, 70), Arm(100, 0, 20, 15))
    assert "labelled more often" in estimate_impact(lopsided, 0.1).summary


def test_each_bot_is_counted_apart_and_only_on_days_with_a_holdout(database):
    pipeline = StoredPipeline(database, policy={"mode": "live"}, learning={"holdout": 0.5})
    names = [f"{bot}{index}" for bot in "ab" for index in range(20)]
    pipeline.send(*(make_user_turn("risk 0.9", name, bot_id=name[0]) for name in names))
    modes = {dialog.dialog_id: dialog.mode for dialog in pipeline.get_dialogs()}
    for name in names:
        is_solved = name[0] == "a" and modes[name] == "live"
        pipeline.send(make_end(name, outcome="solved" if is_solved else "not_solved"))
    pipeline.write_records()
    pipeline = StoredPipeline(database, policy={"mode": "live"})
    pipeline.advance_clock(86_400)
    pipeline.send(make_user_turn("risk 0.9", bot_id="a"), make_end(outcome="not_solved"))
    pipeline.write_records()
    bots = count_arms(database)
    assert [(bot.bot_id, bot.dialogs) for bot in bots] == [("a", 20), ("b", 20)]
    for bot in bots:
        live = sum(modes[name] == "live" for name in names if name[0] == bot.bot_id)
        assert bot.live == Arm(live, live, live, live * (bot.bot_id == "b"))
        assert bot.holdout == Arm(20 - live, 0, 20 - live, 20 - live)
