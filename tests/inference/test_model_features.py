import pytest

from turnwatch_core.events import Turn
from turnwatch_inference.features.parameters import PARAMETERS, compute_interaction_parameters
from turnwatch_inference.features.words import MAX_TOKENS, SPECIAL_TOKENS, Vocabulary, split_words

VOCABULARY = Vocabulary([*SPECIAL_TOKENS, "agent", "agnes", "refund", "##able", "mp3"])


def last_parameters(*turns):
    return dict(zip(PARAMETERS, compute_interaction_parameters(turns)[-1].tolist(), strict=True))


def user(text=None, **fields):
    return Turn("d", "user", text, **fields)


def bot(text=None, **fields):
    return Turn("d", "bot", text, **fields)


def spelled(text):
    words = map(VOCABULARY.look_up, split_words(text))
    return [VOCABULARY.tokens[token] for word in words for token in word.tokens]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I CAN'T log-in!", ["i", "cant", "log", "-", "in", "!"]),
        ("我的iPhone坏了", ["我", "的", "iphone", "坏", "了"]),
        ("すみません", list("すみません")),
        ("talk_to_agent", ["talk", "to", "agent"]),
    ],
)
def test_words(text, words):
    assert split_words(text) == words


def test_a_long_message_keeps_its_start_and_end():
    words = split_words("first " + "filler " * 4000 + "last")
    assert (len(words), words[0], words[-1]) == (MAX_TOKENS, "first", "last")


def test_numbers_and_masked_values_are_all_alike():
    assert spelled("4711 AB-1 ab12cd [card] [digits] mp3")[-4:] == ["0", "0", "0", "mp3"]
    assert spelled("4711") == spelled("[phone]")


def test_a_typo_is_read_as_the_commonest_near_word():
    assert spelled("agnet ageeent refnd refundable") == [
        "agent",
        "agent",
        "refund",
        "refund",
        "##able",
    ]
    assert VOCABULARY.look_up("agnet").is_unknown


def test_running_and_three_exchange_forms():
    statuses = ["no_match", "no_match", "ok", "no_input", "no_match"]
    confidences = [0.2, 0.4, 0.9, None, 0.5]
    turns = []
    for status, confidence in zip(statuses, confidences, strict=True):
        turns += [bot(activity_type="reprompt"), user(status=status, asr_confidence=confidence)]
    found = last_parameters(*turns)
    expected = {
        "turn_number": 10,
        "asr_rejection": 1,
        "asr_rejection_count": 3,
        "asr_rejection_share": 0.6,
        "recent_asr_rejection": 1,
        "recent_timeout": 1,
        "recent_reprompt": 3,
        "asr_confidence_mean": 0.5,
        "recent_asr_confidence": 0.7,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_the_prompt_says_which_modality_is_expected():
    assert last_parameters(bot(expected_modality="dtmf"), user(modality="speech"))[
        "unexpected_modality"
    ]
    assert not last_parameters(bot(), user(modality="speech"))["unexpected_modality"]


def test_repeats_are_counted_by_side():
    found = last_parameters(bot("Say it again."), user("say it again"), bot("Say it AGAIN!"))
    assert (found["repeats_last"], found["repeat_count"]) == (1, 1)


@pytest.mark.parametrize("text", [None, "", "..."])
def test_saying_nothing_twice_is_no_repeat(text):
    assert last_parameters(bot(text), user(text), bot(text))["repeats_any"] == 0
