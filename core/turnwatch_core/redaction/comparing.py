"""Comparing texts that may have been masked in different contexts, as a turn and its retry."""

import re

from turnwatch_core.placeholders import PLACEHOLDER
from turnwatch_core.redaction.lexicon import COMMON_WORDS, LETTER, fold_text

_TOKEN = re.compile(r"\S++")
_PLAIN_WORD = re.compile(rf"\W?([{LETTER}']++)[.,!?:]?")
_MIN_STABLE_WORDS = 2


def get_stable_text(text: str) -> str:
    """The common words of `text`, masked or not. A hash of them gives no secret away.

    A single word could be a password, so it is left out.

    >>> get_stable_text("My PIN is 4821, Zebulon"), get_stable_text("My PIN is [digits], [name]")
    ('my pin is', 'my pin is')
    """
    tokens = _TOKEN.findall(PLACEHOLDER.sub(" ", fold_text(text)))
    words = [word[1] for word in map(_PLAIN_WORD.fullmatch, tokens) if word]
    common = [word for word in words if word in COMMON_WORDS]
    return " ".join(common) if len(common) >= _MIN_STABLE_WORDS else ""


def could_be_same_text(first: str, second: str) -> bool:
    """Whether both could be one text, if a placeholder can stand for anything.

    >>> could_be_same_text("it is 48213", "it is [digits 2]"), could_be_same_text("a", "b [name]")
    (True, False)
    """
    first_parts, second_parts = PLACEHOLDER.split(first), PLACEHOLDER.split(second)
    if len(first_parts) == len(second_parts) == 1:
        return first == second
    heads = sorted((first_parts[0], second_parts[0]), key=len)
    tails = sorted((first_parts[-1], second_parts[-1]), key=len)
    return heads[1].startswith(heads[0]) and tails[1].endswith(tails[0])
