"""Writes the list of words that masking takes for ordinary, from the project's own training texts.

python -m starter.common_words

A word counts where it is written in lower case, which leaves names out. German capitalises its
nouns, so there every word of the customers' messages counts, if it is frequent.
"""

import json
import re
from collections import Counter
from pathlib import Path

from starter.corpus import OWN_DIALOGS, read_own_messages
from turnwatch_core.redaction import lexicon

OUTPUT_PATH = Path(lexicon.__file__).parent / "languages" / "common_words.txt"
_MIN_COUNT = 2
_WORDS_PER_LINE = 12
_WORD = re.compile(rf"[A-Z{lexicon.LETTER}]+(?:['-][A-Z{lexicon.LETTER}]+)*")


def count_words() -> Counter[str]:
    texts = [(message.text, message.language == "de") for message in read_own_messages()]
    for path in sorted(OWN_DIALOGS.glob("*.jsonl")):  # unmasked, unlike `read_own_dialogs`
        for line in path.read_text("utf-8").splitlines():
            texts += [(turn.get("text") or "", False) for turn in json.loads(line)["turns"]]
    counts: Counter[str] = Counter()
    for text, is_german in set(texts):
        for word in _WORD.findall(re.sub(r"\S*[@\d]\S*", " ", text.replace("\u2019", "'"))):
            if word == word.lower() or is_german or word.startswith("I'"):
                counts[lexicon.fold_text(word)] += 1
    return counts


def main() -> None:
    words = sorted(word for word, count in count_words().items() if count >= _MIN_COUNT)
    starts = range(0, len(words), _WORDS_PER_LINE)
    lines = (" ".join(words[start : start + _WORDS_PER_LINE]) + "\n" for start in starts)
    OUTPUT_PATH.write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    main()
