"""Turns a dialog into the encoder's input: [CLS] turn [SEP] turn [SEP] ..."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from msgspec import Struct
from tokenizers import Tokenizer

from turnwatch_core.events import Role, Turn
from turnwatch_core.scoring import context_start

ROLES = get_args(Role)
MAX_TURN_TOKENS = 64


class ReaderConfig(Struct, frozen=True):
    cls: int
    sep: int
    max_tokens: int


class Utterance(NamedTuple):
    role: int
    tokens: list[int]  # ending in [SEP]


class Passage(NamedTuple):
    """What the encoder reads to score one position of a dialog."""

    tokens: list[int]
    roles: list[int]  # of each token
    separators: list[int]  # the index of each turn's [SEP]


class Reader:
    def __init__(self, tokenizer: Tokenizer, config: ReaderConfig) -> None:
        tokenizer.no_padding()
        tokenizer.enable_truncation(min(MAX_TURN_TOKENS, config.max_tokens - 2))
        tokenizer.encode_special_tokens = True  # a typed "[SEP]" stays text
        self.tokenizer = tokenizer
        self.config = config

    def passages(self, turns: Sequence[Turn], start: int = 0, first: int = 0) -> list[Passage]:
        """One for each position from `first` on, where `start` is the position of `turns[0]`."""
        start, turns = context_start(first), turns[context_start(first) - start :]
        utterances = [
            Utterance(ROLES.index(turn.role), self._tokenize_turn(turn)) for turn in turns
        ]
        return [
            self._build_passage(utterances[context_start(position) - start : position - start + 1])
            for position in range(first, start + len(turns))
        ]

    def _build_passage(self, context: Sequence[Utterance]) -> Passage:
        """The latest whole turns that fit."""
        excess = 1 + sum(len(utterance.tokens) for utterance in context) - self.config.max_tokens
        passage = Passage([self.config.cls], [0], [])
        for role, tokens in context:
            if excess > 0:
                excess -= len(tokens)
                continue
            passage.tokens.extend(tokens)
            passage.roles.extend([role] * len(tokens))
            passage.separators.append(len(passage.tokens) - 1)
        return passage

    def _tokenize_turn(self, turn: Turn) -> list[int]:
        """Its words, or the names that an IVR logs in their place, after any failure status."""
        status = None if turn.status == "ok" else turn.status
        names = [status, None if turn.text else turn.intent or turn.activity]
        text = " ".join([*(name.replace("_", " ") for name in names if name), turn.text or ""])
        encoding = self.tokenizer.encode(text.strip(), add_special_tokens=False)
        return [*encoding.ids, self.config.sep]
