"""Handoffs when a bot's clock is off, or when requests without ids are sent twice."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from turnwatch.bootstrap.wiring import build_scorer
from turnwatch_core.dialogs import Dialog
from turnwatch_core.files import read_dialogs
from turnwatch_core.ingress import redact_and_stamp_events
from turnwatch_core.messages import Entry, HandoffRequest, StepInput
from turnwatch_core.scoring import Scorer
from turnwatch_core.settings import Settings
from turnwatch_streams.step import DialogStep

_DIALOGS_PATH = Path(__file__).parents[1] / "starter/heldout/dialogs.jsonl"
_DIALOGS_PER_OUTCOME = 150
_START, _TURN_SECONDS = 1_800_000_000, 10


def find_handed_off_ids(
    dialogs: Sequence[Dialog], scorer: Scorer, bot_offset_seconds: float, *, is_retried: bool
) -> set[str]:
    entries: list[Entry[StepInput]] = []
    for index in range(max(len(dialog.turns) for dialog in dialogs)):
        now = _START + _TURN_SECONDS * index
        turns = [dialog.turns[index] for dialog in dialogs if index < len(dialog.turns)]
        for _ in range(2 if is_retried else 1):
            request = [
                replace(turn, turn_id="", timestamp=None)
                if is_retried
                else replace(turn, timestamp=now + bot_offset_seconds * (turn.role == "bot"))
                for turn in turns
            ]
            redact_and_stamp_events(request, now, f"request{len(entries)}", b"key")
            entries.append(Entry(len(entries), now, list(request)))
    step = DialogStep(scorer, Settings())
    signals = step.apply(entries).signals
    step.drop_caches()
    return {signal.handoff.dialog_id for signal in signals if isinstance(signal, HandoffRequest)}


def main() -> None:
    dialogs, scorer = list(read_dialogs(_DIALOGS_PATH)), build_scorer(Settings())
    failing = [dialog for dialog in dialogs if dialog.failed][:_DIALOGS_PER_OUTCOME]
    good = [dialog for dialog in dialogs if dialog.failed is False][:_DIALOGS_PER_OUTCOME]
    failing_ids = {dialog.dialog_id for dialog in failing}
    expected = None
    print("| senders | failing dialogs handed off | good dialogs handed off | changed |")
    for name, offset_seconds, is_retried in (
        ("correct clocks", 0, False),
        ("the bot's clock 60 s behind", -60, False),
        ("the bot's clock 60 s ahead", 60, False),
        ("no turn ids, and each request sent twice", 0, True),
    ):
        found = find_handed_off_ids(failing + good, scorer, offset_seconds, is_retried=is_retried)
        expected = expected or found
        counts = len(found & failing_ids), len(found - failing_ids), len(found ^ expected)
        print(f"| {name} | {' | '.join(map(str, counts))} |")


if __name__ == "__main__":
    main()
