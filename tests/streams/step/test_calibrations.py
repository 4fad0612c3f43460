import pytest

from tests.streams.step.test_timeline import apply_entries, build_adapter, make_entry
from tests.support.scorer import ScriptedLoader
from turnwatch_core.learning.calibration import BotWeights
from turnwatch_core.records import BotCalibration


def announce(calibration_id, revision, bot_id=""):
    weights = calibration_id and BotWeights(calibration_id, [1.0], 0.0, [0.0, 1.0], None, b"")
    return BotCalibration(bot_id, weights, revision)


LOG = [
    make_entry(0, announce("first", 1)),
    make_entry(1, announce("other", 2, bot_id="other")),
    make_entry(2, announce("second", 3)),
    make_entry(3, announce("first", 1)),  # repeated by a replay of the coordinator
    make_entry(4, announce(None, 4)),
    make_entry(5),
]


@pytest.mark.parametrize("restart_at", range(len(LOG) + 1))
@pytest.mark.parametrize("keeps_dialog", [True, False])
def test_the_log_picks_the_weights_across_any_restart(restart_at, keeps_dialog):
    """Without the dialog's state, the replay starts before the weights' checkpoint."""
    adapter = build_adapter(ScriptedLoader())
    before = apply_entries(adapter, step := adapter.build_machine(), LOG[:restart_at])
    adapter = build_adapter(ScriptedLoader())
    restarted, state = adapter.build_machine(), step.collect_changes()
    restarted.restore({key: state[key] for key in state if keeps_dialog or "learner" in key})
    versions = (before if keeps_dialog else []) + apply_entries(adapter, restarted, LOG)
    expected = [None, "first", "first", "second", "second", None]
    assert [calibration_id for _, calibration_id in versions] == expected
