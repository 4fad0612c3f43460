"""The prompt at which a dialog fails."""

import time

from turnwatch_core.events import Labels, Turn
from turnwatch_core.records import DialogStatus, Labelled, ScoredTurn
from turnwatch_core.scoring import Prediction
from turnwatch_storage.figures import Scope, build_failed_prompts_sql
from turnwatch_storage.writer import Writer

# By dialog id: its turns after the greeting, with their risks, and the expected prompt.
CASES = {
    "crossed": (["bot .1 PIN?", "user .8 no", "bot .9 Again?", "user .95 NO"], "PIN?"),
    "left": (["user .4 hm", "bot .1 Card 1234 again? "], "Card #### again? "),
    "left in Chinese": (["user .4 hm", "bot .1 卡号\uff1f"], "卡号\uff1f"),
    "polite": (["bot .1 Sold out.", "user .4 oh", "bot .2 Goodbye!"], "Sold out."),
    "answered": (["bot .1 Sold out.", "user .4 oh", "bot .2 More?", "user .2 no"], "Sold out."),
}


def test_a_failure_is_assigned_to_the_prompt_where_it_became_visible(database):
    now, records = int(time.time()), []
    for dialog_id, (lines, _) in CASES.items():
        for position, line in enumerate(["bot 0 Hello", *lines]):
            role, risk, text = line.split(" ", 2)
            turn = Turn(dialog_id, role, text, f"{position}", arrival=now)
            records.append(ScoredTurn(turn, now, 0, position, Prediction(float(risk))))
        records.append(Labelled(dialog_id, now, now, Labels(outcome="not_solved")))
        records.append(
            DialogStatus(dialog_id, now, now, now, state="closed", threshold=0.7, occurred_at=now)
        )
    Writer(database).write(records)
    sql = build_failed_prompts_sql(Scope("1", "1", "toDateTime(0)"))
    found = dict(database.execute(f"SELECT dialog_id, name FROM ({sql})"))
    assert found == {dialog_id: expected for dialog_id, (_, expected) in CASES.items()}
