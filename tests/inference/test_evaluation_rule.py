import pytest

from turnwatch_core.events import Turn
from turnwatch_inference.evaluation import rule


def user(text=None, **fields):
    return Turn("d", "user", text, **fields)


def bot(text=None, **fields):
    return Turn("d", "bot", text, **fields)


@pytest.mark.parametrize(
    "turn",
    [
        user("Can I talk to a real person?"),
        user("just connect me with someone from billing"),
        user("AGENT!!"),
        user("representative please"),
        user("I want a human"),
        user(operator_request=True),
        user(intent="transfer_agent"),
    ],
)
def test_a_request_fires_at_once(turn):
    assert rule.rule_alarm([bot("Hello"), turn, bot("One moment")]) == 1


@pytest.mark.parametrize(
    "turn",
    [
        user("My travel agent booked it"),
        user("a table for one person"),
        user("I need to transfer money"),
        user("I don't understand my bill"),
        bot("You can talk to an agent at any time"),
    ],
)
def test_unrelated_words_never_fire(turn):
    assert rule.rule_alarm([turn, user("ok"), turn]) is None


@pytest.mark.parametrize(
    "fallback",
    [
        [user("x", status="no_match"), bot("Pardon?")],
        [user(status="no_input"), bot("Sorry, I didn't hear you", activity_type="reprompt")],
        [user("x"), bot("Sorry, I didn\u2019t quite get that."), bot("Could you rephrase?")],
        [user("x", intent="Default Fallback Intent"), bot("Hm?")],
    ],
)
def test_each_fallback_counts_once_and_the_second_fires(fallback):
    assert rule.rule_alarm(fallback) is None
    assert rule.rule_alarm([*fallback, user("fine"), *fallback]) > len(fallback)


def test_error_counts_include_repeated_prompts():
    turns = [bot("Where to?"), user(status="no_input"), bot("Where to?"), user("operator")]
    assert rule.error_counts(turns) == [0, 1, 2, 3]
