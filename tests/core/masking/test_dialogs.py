import re
from pathlib import Path

import pytest

from turnwatch_core.events import Turn
from turnwatch_core.placeholders import PLACEHOLDER
from turnwatch_core.redaction import mask_dialog

ROLES = {"B": "bot", "U": "user"}
BLOCKS = (Path(__file__).parent / "dialogs.txt").read_text("utf-8").split("\n\n")
DIALOGS = list(filter(None, (re.findall(r"(?m)^([BU]): (.*?) ?$", block) for block in BLOCKS)))


@pytest.mark.parametrize("lines", DIALOGS, ids=lambda lines: lines[-1][1][:30])
def test_exactly_the_private_values_are_masked(lines):
    turns = [Turn("d", ROLES[role], re.sub("[«»]", "", text)) for role, text in lines]
    mask_dialog(turns)
    masked = [turn.text for turn in turns]
    assert [PLACEHOLDER.sub("■", text) for text in masked] == [
        re.sub("«.*?»", "■", text) for _, text in lines
    ]
    mask_dialog(turns)
    assert [turn.text for turn in turns] == masked
