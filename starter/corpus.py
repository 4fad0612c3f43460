"""Reads the dialogs and messages that the starter model learns from."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from turnwatch_core.dialogs import Dialog
from turnwatch_core.files import read_dialogs

OWN_DIALOGS = Path(__file__).parent / "train"
OWN_MESSAGES = Path(__file__).parent / "messages"
# Their licences allow shipping weights. Only their training splits are read.
PUBLIC_CORPORA = (
    *("star", "tau", "taskmaster4", "crosswoz", "dialogue-eval", "dbdc3", "dbrc-ja"),
    *("bitext", "handoff-nlu", "requests", "botcomplaints", "convabuse", "brighter"),
)
_VALIDATION_ONE_IN = 6


class Message(NamedTuple):
    text: str
    language: str
    labels: frozenset[str]  # as messages/README.md defines them


def read_messages(path: Path, language: str) -> Iterator[Message]:
    labels: frozenset[str] = frozenset()
    for line in filter(None, map(str.strip, path.read_text("utf-8").splitlines())):
        if line.startswith("# "):
            labels = frozenset(line[2:].split())
        else:
            yield Message(line, language, labels)


def read_own_messages() -> list[Message]:
    paths = sorted(OWN_MESSAGES.glob("*/*.txt"))
    return [message for path in paths for message in read_messages(path, path.parent.name)]


def read_own_dialogs() -> list[Dialog]:
    return [dialog for path in sorted(OWN_DIALOGS.glob("*.jsonl")) for dialog in read_dialogs(path)]


def read_public_corpora(data_directory: Path) -> dict[str, list[Dialog]]:
    return {
        name: list(read_dialogs(data_directory / name / "train.jsonl.gz"))
        for name in PUBLIC_CORPORA
    }


def is_for_validation(key: str) -> bool:
    """Whether the dialog or message named by `key` only stops training early and calibrates."""
    return crc32(key.encode()) % _VALIDATION_ONE_IN == 0
