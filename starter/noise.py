"""Rewrites a text: with customers' typos and omissions, or with parts of another text."""

import re
import unicodedata
from random import Random

_ENDINGS = (".", "!", "!!", "...", "?", "??", " 🙏", " !!!")
_ABBREVIATIONS = {
    **{"you": "u", "are": "r", "please": "plz", "thanks": "thx", "your": "ur", "to": "2"},
    **{"with": "wid", "someone": "some one", "customer": "costumer", "want": "wanna"},
}
_STOP_WORDS = frozenset({"a", "an", "the", "is", "to", "i", "my", "of", "that", "just"})
_UNSPACED_LANGUAGES = ("zh", "ja")
_PUNCTUATION = re.compile("[.,!?'¿¡\u3002\uff0c\uff01\uff1f\u3001\u061f\u060c\u0964]")
_LATIN_ACCENT = re.compile("(?<=[A-Za-z])[\u0300-\u036f]")


def add_noise(text: str, rng: Random) -> str:
    typo_rate = rng.choice([0.0, 0.05, 0.05, 0.25])
    words = [
        _misspell_word(word, rng) if rng.random() < typo_rate else word
        for word in text.split()
        if word.lower() not in _STOP_WORDS or rng.random() > 0.15
    ]
    text = " ".join(words) or text
    if rng.random() < 0.3:
        text = _LATIN_ACCENT.sub("", unicodedata.normalize("NFD", text))
    if rng.random() < 0.4:
        text = _PUNCTUATION.sub("", text) or text
    if rng.random() < 0.25:
        text = text.rstrip(".") + rng.choice(_ENDINGS)
    return text


def splice_texts(text: str, other: str, language: str, rng: Random) -> str:
    """The result may mean something else, so only a teacher can label it."""
    separator = "" if language in _UNSPACED_LANGUAGES else " "
    first, second = (part.split() if separator else list(part) for part in (text, other))
    start, end = rng.randrange(len(first)), rng.randint(1, len(first))
    variants = [
        first,  # the sampler swaps some of its tokens
        first[:end] + second[rng.randrange(len(second)) :],
        first[start : start + rng.randint(2, 8)],
        [unit for unit in first if rng.random() < 0.75] or first,
        [*first[:start], rng.choice(second), *first[start + 1 :]],
    ]
    return separator.join(rng.choice(variants))


def _misspell_word(word: str, rng: Random) -> str:
    if word in _ABBREVIATIONS:
        return _ABBREVIATIONS[word]
    if len(word) < 4:
        return word
    index = rng.randrange(1, len(word) - 1)
    first, second = word[index], word[index + 1]
    substitute = rng.choice("aeiourstn" if word.isascii() else word)
    pair = rng.choice([second, first, second + first, first + first + second, substitute + second])
    return word[:index] + pair + word[index + 2 :]
