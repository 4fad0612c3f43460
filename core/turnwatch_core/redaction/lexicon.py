"""The phrases that masking looks for, from one file a language in `languages/`.

Each key of a file holds phrases, separated by commas. A trailing `*` matches any ending. Case,
accents and hyphens do not matter. All languages apply at once, since turns often mix them or
state none. Where phrases overlap the longest wins, so "promo code" is not read as "code".

| key | phrases that |
|---|---|
| secret, card, password, phone, email, birth_date, address, name | name a private value |
| hint | may name a secret number, unless a `reference` phrase is there too |
| bare_address, bare_name | name a private value only in a question |
| who | ask for a person, and so for a name |
| warning | keep a sentence from being a question, as in "please never share your PIN" |
| own_address, own_name, maybe_name, after_name | a customer introduces a value with |
| reference, label, unit | name a harmless number: clearly, weakly, and after it |
| any_number | ask for a number without saying which |
| conjunction | are a `label` only in a question, unlike in "tell me when it arrives" |
| other | only keep a shorter phrase from matching |
| request, repeat, menu | make a prompt a question, a reprompt or a menu |
| filler, link | stand inside a dictated number, and around a value |
| copula | state a value, as in "my password is" |
| homograph | are a number in one language, and an ordinary word in another |
| homophone | a speech recogniser writes for a digit |
| control | steer the dialog, and so are never a name |
| title, honorific, particle | stand before, after and inside a name |
| surname | are the first character of a common Chinese or Japanese name |
| given_name | are names, although they are a `link` in some language |
| street, street_suffix, street_marker | mark an address: as a word, an ending, a character |
| digits, number, date | spell 0 to 9 (variants separated by spaces), other numbers, and dates |
"""

import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from importlib.resources import files
from typing import Any

UNSPACED = "\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"  # kana and Han
LETTER = "a-z\u00c0-\u1fff"  # of the scripts that separate words by spaces
# `re` tries a trie's first characters one by one, so these rule out most indices beforehand.
WORD_START = rf"(?<![{LETTER}])(?=\w)"
UNSPACED_START = r"(?=[^\0-\xff])"

_DATA = files("turnwatch_core.redaction") / "languages"
_ARABIC_PREFIXES = ("", "و", "ب", "ل", "ال", "وال", "بال", "لل")
_REPLACEMENTS = dict(zip("\u2019\u061f\u060c\u3001\u3002\u0964ةى", "'?,,..\u0647ي", strict=True))
_FIRST_UNFOLDED_SCRIPT = "\u0700"  # in later scripts a mark changes the letter
_MAX_CACHED_CODE_POINT = 0xFFFF
_is_unspaced = re.compile(f"[{UNSPACED}]").match


class _FoldingTable(dict[int, str]):
    def __missing__(self, code_point: int) -> str:
        character = chr(code_point)
        if character.isdecimal():
            folded = str(int(character))
        elif character < _FIRST_UNFOLDED_SCRIPT or "\uff01" <= character <= "\uff5e":
            folded = unicodedata.normalize("NFKD", character)[0].lower()[0]
        else:
            folded = character
        folded = _REPLACEMENTS.get(folded, folded)
        if code_point <= _MAX_CACHED_CODE_POINT:
            self[code_point] = folded
        return folded


_FOLDING_TABLE = _FoldingTable()


def fold_text(text: str) -> str:
    """Lower case, without accents, with ASCII digits. Every character keeps its index."""
    return text.lower() if text.isascii() else text.translate(_FOLDING_TABLE)


def _expand_phrase(phrase: str) -> list[str]:
    """Arabic joins articles and prepositions to the next word."""
    phrase = fold_text(" ".join(phrase.split()))
    is_arabic = "\u0621" <= phrase[0] <= "\u064a"
    return [prefix + phrase for prefix in _ARABIC_PREFIXES] if is_arabic else [phrase]


def _load_phrases() -> tuple[dict[str, set[str]], dict[str, str]]:
    phrases = defaultdict(set)
    digits: dict[str, str] = {}
    for path in _DATA.iterdir():
        if path.name.endswith(".toml"):
            language = tomllib.loads(path.read_text("utf-8"))
            for digit, spellings in enumerate(language.pop("digits").split(",")):
                for spelling in spellings.split():
                    digits |= dict.fromkeys(_expand_phrase(spelling), str(digit))
            for key, listed in language.items():
                for phrase in listed.split(","):
                    phrases[key].update(_expand_phrase(phrase))
    return dict(phrases), digits


def load_word_list(file_name: str) -> frozenset[str]:
    return frozenset((_DATA / file_name).read_text("utf-8").split())


PHRASES, DIGIT_WORDS = _load_phrases()
COMMON_WORDS = load_word_list("common_words.txt")


def build_trie_pattern(phrases: Iterable[str], *, is_whole_word: bool = True) -> str:
    """A pattern for the longest of `phrases`, at a cost that does not grow with their number."""
    trie: dict[str, Any] = {}
    for phrase in phrases:
        node = trie
        for character in phrase.rstrip("*"):
            node = node.setdefault(character, {})
        node[""] = _get_boundary(phrase[-1]) if is_whole_word and node.get("") != "" else ""
    return _format_trie(trie)


def _get_boundary(last: str) -> str:
    """Narrower than `LETTER`, which is slow to compile and would be repeated for each phrase."""
    if last == "*" or _is_unspaced(last):
        return ""
    if "\u0900" <= last <= "\u097f":  # to `re`, Devanagari's vowel signs are not letters
        return "(?![\u0900-\u0963])"
    return "(?![a-z])" if last.isascii() else r"(?![^\W\d])"


def _format_trie(node: dict[str, Any]) -> str:
    branches = [
        ("[ _-]" if character == " " else re.escape(character)) + _format_trie(child)
        for character, child in sorted(node.items())
        if character
    ]
    if "" in node:
        branches.append(node[""])
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"


def build_phrase_pattern(*keys: str) -> str:
    """A pattern for any phrase under `keys`, in folded text."""
    phrases = {phrase for key in keys for phrase in PHRASES[key]}
    unspaced = {phrase for phrase in phrases if _is_unspaced(phrase)}
    pattern = f"{WORD_START}{build_trie_pattern(phrases - unspaced)}"
    if unspaced:
        pattern += f"|{UNSPACED_START}{build_trie_pattern(unspaced)}"
    return f"(?:{pattern})"
