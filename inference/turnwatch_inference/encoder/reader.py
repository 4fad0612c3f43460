"""Reads turns with the transformer, whichever backend runs it."""

import re
from collections.abc import Callable, Sequence
from copy import copy
from hashlib import sha256
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from turnwatch_core.vectors import Floats, SentenceVector, pack_rows
from turnwatch_inference.encoder.layout import CUE_COLUMN, MEANING_WIDTH
from turnwatch_inference.encoder.payloads import spell_out_payload
from turnwatch_inference.encoder.terms import TermSummarizer
from turnwatch_inference.encoder.windows import WordTokenizer, split_into_windows
from turnwatch_inference.features.utterances import (
    CAPITALISED_WORD,
    Content,
    Utterance,
    hash_symbols,
)

# Takes each window's token ids. The function that it returns gives a row of output for each.
StartEncoder = Callable[[Sequence[list[int]]], Callable[[], Floats]]

_UNREADABLE_LOGIT = 2.0  # a wrong "unreadable" silences every head, so it must be likely
_FLAG_COLUMNS = [CUE_COLUMN[cue] for cue in ("unreadable", "offer", "acceptance")]
_FLAG_THRESHOLDS = np.array([_UNREADABLE_LOGIT, 0, 0])
_QUESTION_MARK = re.compile("[?\uff1f\u061f]")


class EncoderFiles(NamedTuple):
    """The encoder as stored. Fine-tuning leaves it as it is, so these are copied unchanged."""

    tokenizer: bytes
    tokens: bytes  # the token table in int8, with a scale for each row
    weights: bytes  # the layers in float16, for a GPU
    onnx: bytes  # the layers in int8, for a CPU

    def compute_id(self) -> str:
        return sha256(b"".join(sha256(content).digest() for content in self)).hexdigest()[:12]


class TransformerReader:
    def __init__(self, files: EncoderFiles, start_encoder: StartEncoder) -> None:
        self.files, self.start_encoder = files, start_encoder
        self.encoder_id = files.compute_id()
        self._tokenizer = WordTokenizer(files.tokenizer)
        self._summarizer = TermSummarizer(self._tokenizer)

    def __deepcopy__(self, _: object) -> "TransformerReader":
        return self  # it is immutable

    def with_encoder(self, start_encoder: StartEncoder) -> "TransformerReader":
        reader = copy(self)
        reader.start_encoder = start_encoder
        return reader

    def read(self, contents: Sequence[Content]) -> list[Utterance]:
        """Each utterance, with its encoding."""
        windows = [
            split_into_windows(self._tokenizer, _get_text(content), content.is_user)
            for content in contents
        ]
        wait_for_outputs = self.start_encoder(list(chain.from_iterable(windows)))
        # A GPU runs the encoder meanwhile.
        utterances, number_hashes = zip(*map(self._read_terms, contents), strict=True)
        outputs = _merge_windows(wait_for_outputs(), np.fromiter(map(len, windows), np.int64))

        meanings, cues = outputs[:, :MEANING_WIDTH], outputs[:, MEANING_WIDTH:]
        meanings = meanings / np.sqrt(np.vecdot(meanings, meanings))[:, None]
        encodings = np.hstack([meanings, cues, np.array(number_hashes, np.float32)[:, None]])
        flags = (cues[:, _FLAG_COLUMNS] > _FLAG_THRESHOLDS).tolist()
        for content, utterance, encoding, packed, (is_unreadable, offers, accepts) in zip(
            contents, utterances, encodings, pack_rows(meanings), flags, strict=True
        ):
            utterance.encoding = encoding.copy()  # a view would keep its whole batch in the cache
            utterance.vector = SentenceVector(self.encoder_id, packed)
            utterance.offers_a_person = offers and not content.is_user
            utterance.says_yes = accepts and content.is_user
            if is_unreadable and not _is_name(content.text or ""):
                utterance.unknown_words = utterance.foreign_words = utterance.words
        return list(utterances)

    def _read_terms(self, content: Content) -> tuple[Utterance, int]:
        """The utterance without what the encoder adds, and the hash of its numbers."""
        text = content.text or ""
        summary = self._summarizer.summarize_text(text, spell_out_payload(text) != text)
        utterance = Utterance(
            content.is_user,
            [],
            hash_symbols(content),
            summary.fingerprint,
            summary.word_count,
            summary.unknown_word_count,
            foreign_words=0,
            shouts=summary.word_count > 1 and text.isupper(),
            asks=bool(_QUESTION_MARK.search(text)),
            exclaims="!" in text or "\uff01" in text,
            offers_a_person=False,
            says_yes=False,
        )
        return utterance, summary.number_hash


def _get_text(content: Content) -> str:
    """Without a text, a name such as `talk_to_agent` is the next best."""
    if content.text is None:
        return spell_out_payload(content.intent or content.activity or "")
    return content.menu_option or spell_out_payload(content.text)


def _merge_windows(outputs: Floats, window_counts: NDArray[np.int64]) -> Floats:
    """A cue in any window is a cue of the message, unless it describes the message as a whole."""
    ends = window_counts.cumsum()
    merged: Floats = outputs[ends - 1]
    for index in np.flatnonzero(window_counts > 1):
        rows = outputs[ends[index] - window_counts[index] : ends[index]]
        merged[index] = rows.mean(0)
        cues, merged_cues = rows[:, MEANING_WIDTH:], merged[index, MEANING_WIDTH:]
        local = slice(CUE_COLUMN["asks_for_human"], CUE_COLUMN["acceptance"])
        merged_cues[local] = cues[:, local].max(0)
        merged_cues[CUE_COLUMN["offer"]] = cues[-1, CUE_COLUMN["offer"]]
    return merged


def _is_name(text: str) -> bool:
    """As when a customer gives their name or address."""
    return not any(map(str.isalpha, CAPITALISED_WORD.sub("", text)))
