"""A restart restores the masking context from the latest stored turns and from the log."""

from copy import copy

import pytest

from turnwatch_core.events import Turn
from turnwatch_core.redaction import Masker

TEXTS = [
    *("hello", "How can I help?", "is there an offer", "Yes, from April.", "remind me"),
    *("I have set a reminder.", "cheers", "What is your order number?", "48213"),
    *("Please enter your PIN.", "4821"),
]


def create_turns():
    return [
        Turn("d", "bot" if index % 2 else "user", text, turn_id=str(index), timestamp=index)
        for index, text in enumerate(TEXTS)
    ]


@pytest.mark.parametrize("restart_index", range(1, len(TEXTS)))
def test_a_restart_changes_no_masking_wherever_the_log_begins(restart_index):
    expected = create_turns()
    Masker().mask_turns(expected)
    assert [turn.text for turn in expected[6::2]] == ["cheers", "48213", "[digits]"]
    accepted = list(map(copy, expected[:restart_index]))
    for log_start in range(restart_index + 1):
        masker, remaining = Masker(), create_turns()[restart_index:]
        masker.restore(accepted[-4:], accepted[log_start:])
        masker.mask_turns(remaining)
        assert remaining == expected[restart_index:]
