import pytest

from turnwatch_streams.otlp.messages import Message
from turnwatch_streams.otlp.prompts import build_prompt


@pytest.mark.parametrize(
    ("instructions", "question", "output", "expected_reply"),
    [
        ("You help customers.", "Thank you and goodbye.", "goodbye", "goodbye"),
        ("", "Hello", "Hello", "Hello"),
        ("Pick billing or delivery.", "Where is it?", "delivery", None),
        ("", "Classify as billing or delivery: where is it?", "delivery", None),
    ],
)
def test_a_one_word_output_is_a_reply_unless_the_prompt_lists_classes(
    instructions, question, output, expected_reply
):
    inputs = [Message("system", instructions), Message("user", question)]
    assert build_prompt(inputs, [Message("assistant", output)]).reply == expected_reply
