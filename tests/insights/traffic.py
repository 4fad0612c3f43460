"""Two weeks of stored dialogs with planted faults, written straight to ClickHouse."""

import random
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from turnwatch_core.events import Labels, Turn
from turnwatch_core.learning.trace import Trace
from turnwatch_core.records import Alert, DialogStatus, DialogTrace, Handoff, Labelled, ScoredTurn
from turnwatch_core.scoring import Prediction
from turnwatch_core.tool_calls import ToolCall
from turnwatch_core.vectors import SentenceVector
from turnwatch_storage.writer import Writer

DAY = 86_400
SPECIAL_BOT = "it's a&b+c %s\\"
BAD_PROMPT = "Is order #### <b>yours</b>? %s +"
SUBJECTS = ["refund <script>", "parcel", "password"]
THRESHOLD = 0.7


@dataclass
class PlantedDialog:
    status: DialogStatus
    labels: Labels
    handoff: Handoff | None
    has_bad_prompt: bool
    tool_status: str | None
    subject: str


def store_traffic(database, now, dialog_count=600):
    """All of it arrived within the last hour, as a replay would."""
    rng, records, dialogs = random.Random(1), [], []
    for index in range(dialog_count):
        dialog = _plan_dialog(rng, index, now)
        dialogs.append(dialog)
        records += _build_records(rng, dialog)
    drift = {"kind": "drift", "detail": "the risk went from 0.2 to 0.4", "examples": ["dialog-1"]}
    old = {"since": now - 12 * DAY, "state": "resolved", "resolved_at": now - 9 * DAY}
    records += [
        Alert(alert_id="new", title="Risk is up", since=now - 9 * DAY, bot_id="shop", **drift),
        Alert(alert_id="old", title="Over", bot_id="shop", **old, **drift),
        Alert(alert_id="other", title="Other", since=now - DAY, bot_id=SPECIAL_BOT, **drift),
    ]
    for table in ("dialogs", "turns", "handoffs", "dialog_traces"):
        database.execute(
            f"ALTER TABLE {table} MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 1"
        )
    # Superseded rows stay unmerged, and disagree with the final ones.
    outdated = [replace(one.status, revision=1, peak_risk=0.0, agent_id=None) for one in dialogs]
    outdated += [
        replace(one.handoff, revision=0, status="transferred") for one in dialogs if one.handoff
    ]
    for batch in (outdated, records, records):
        Writer(database).write(batch)
    return dialogs


def _plan_dialog(rng, index, now):
    age_days, has_bad_prompt = rng.uniform(0.05, 15), rng.random() < 0.25
    is_recent = age_days < 7
    is_at_risk = rng.random() < (0.8 if has_bad_prompt and is_recent else 0.2)
    episode = int(now) - 3000 + index
    status = DialogStatus(
        f"dialog-{index % 550}",
        episode,
        episode,
        episode,
        revision=2,
        state="open" if index % 50 == 0 else "closed",
        bot_id=rng.choice(["shop", "shop", "shop", SPECIAL_BOT, None]),
        bot_version=rng.choice(["2" if age_days < 4 else "1"] * 9 + [None]),
        peak_risk=0.9 if is_at_risk else 0.1,
        threshold=THRESHOLD,
        mode=rng.choice(["live", "live", "holdout", "shadow"]),
        flagged=is_at_risk,
        occurred_at=now - age_days * DAY,
    )
    handoff = None
    if is_at_risk and status.mode != "holdout":
        live_status = rng.choice(["transferred"] * 4 + ["abandoned", "cancelled"])
        handoff = Handoff(
            handoff_id=f"handoff-{index}",
            dialog_id=status.dialog_id,
            episode=episode,
            bot_id=status.bot_id,
            ordinal=1,
            turn=3,
            trigger="risk",
            requested_at=episode,
            asked_at=episode if live_status == "abandoned" or rng.random() < 0.5 else None,
            status=live_status if status.mode == "live" else "shadow",
            risk=0.9,
            revision=1,
        )
        status.handoffs, status.intervened = 1, status.mode == "live"
        if handoff.status == "transferred" and rng.random() < 0.8:
            handoff.picked_up_at, status.agent_id = episode + rng.randint(1, 90), "agent-1"
    labels = Labels(
        outcome=rng.choice([None, "solved", "not_solved" if is_at_risk else "partially_solved"]),
        satisfaction=rng.choice([None] * 9 + ["unsatisfied", "met"]),
        verdict=rng.choice([None, None, "false_alarm"]),
    )
    tool_status = rng.choice([None, "ok", "error" if is_recent else "ok"])
    return PlantedDialog(status, labels, handoff, has_bad_prompt, tool_status, rng.choice(SUBJECTS))


def _build_records(rng, dialog):
    status = dialog.status
    key = status.dialog_id, status.episode
    prompt = BAD_PROMPT.replace("####", f"{rng.randint(1000, 9999)}")
    calls = (ToolCall("track", dialog.tool_status), ToolCall("track", "ok"), ToolCall("log", "ok"))
    turns = [
        ({"role": "bot", "text": "Hello", "bot_id": status.bot_id}, 0.1),
        ({"role": "user", "text": f"{dialog.subject} {rng.randint(0, 9)}"}, 0.1),
        ({"role": "bot", "text": prompt} if dialog.has_bad_prompt else _GOOD_PROMPT, 0.1),
        ({"role": "user", "text": "no", "tool_calls": calls * bool(dialog.tool_status)}, None),
        ({"role": "bot", "text": "Goodbye", "activity_type": "announcement"}, None),
    ]
    for position, (fields, risk) in enumerate(turns):
        turn = Turn(status.dialog_id, turn_id=f"{position}", arrival=status.episode, **fields)
        yield ScoredTurn(turn, status.episode, 0, position, Prediction(risk or status.peak_risk))
    vector = np.array([rng.gauss(0, 0.05) for _ in range(16)])
    vector[SUBJECTS.index(dialog.subject)] += 1
    yield DialogTrace(*key, status.bot_id, Trace(subject=SentenceVector.from_array("test", vector)))
    yield Labelled(*key, status.episode + 1, dialog.labels)
    yield from filter(None, [status, dialog.handoff])


_GOOD_PROMPT = {"role": "bot", "text": "Which item?", "activity": "ask-item"}
