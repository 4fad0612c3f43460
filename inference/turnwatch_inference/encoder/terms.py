"""What the words of a text say without the transformer: their count, and which they are."""

from functools import reduce
from operator import or_
from typing import NamedTuple
from zlib import crc32

from turnwatch_inference.encoder.windows import WordTokenizer
from turnwatch_inference.encoder.word_cache import WordCache
from turnwatch_inference.features.words import get_fingerprint_bit, split_words

_BITS_PER_NUMBER = 4  # so that the same question about another order number is no repeat
_UNKNOWN_WORD_TOKENS = 3  # a word that the encoder knows has one or two
_FLOAT32_INTEGERS = 2**24


class TermSummary(NamedTuple):
    fingerprint: int
    word_count: int  # without numbers
    unknown_word_count: int
    number_hash: int  # 0 for a text without numbers


class TermSummarizer:
    def __init__(self, tokenizer: WordTokenizer) -> None:
        self._tokenizer = tokenizer
        self._descriptions = WordCache(self._describe_term)

    def summarize_text(self, text: str, is_payload: bool) -> TermSummary:
        terms = list(filter(str.isalnum, split_words(text)))
        if is_payload:  # payloads share prefixes, so only equal ones are repeats
            terms = ["".join(terms)]
        if not terms:
            return TermSummary(0, 0, 0, 0)
        bits, is_word, is_unknown = zip(*map(self._descriptions.__getitem__, terms), strict=True)
        word_count, number_hash = sum(is_word), 0
        if word_count < len(terms):
            numbers = {term for term, flag in zip(terms, is_word, strict=True) if not flag}
            number_hash = crc32(" ".join(sorted(numbers)).encode()) % _FLOAT32_INTEGERS
        return TermSummary(reduce(or_, bits), word_count, sum(is_unknown), number_hash)

    def _describe_term(self, term: str) -> tuple[int, bool, bool]:
        """Its fingerprint bits, whether it is a word and no number, and whether it is unknown."""
        bits = get_fingerprint_bit(term)
        if any(map(str.isdigit, term)):
            variants = (f"{term}#{index}" for index in range(1, _BITS_PER_NUMBER))
            return reduce(or_, map(get_fingerprint_bit, variants), bits), False, False
        return bits, True, len(self._tokenizer.encode(term)) >= _UNKNOWN_WORD_TOKENS
