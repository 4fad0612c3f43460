"""The masking figures of docs/privacy.md.

python -m benchmarks.masking leaks DIALOGS [--presidio PYTHON] [--show]
python -m benchmarks.masking ordinary DATA [--sample 100]
python -m benchmarks.masking speed DATA

DIALOGS has one dialog a line: `language`, `channel` and `turns`. A turn has `role` and `text`, and
may have `modality`, `expected_modality`, `private` (a list of `kind` and `value`) and `keep` (a
list of substrings). PYTHON is an interpreter with presidio-analyzer and en_core_web_lg.
"""

import argparse
import gzip
import json
import random
import re
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from copy import copy
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.speed.traffic import load_dialogs
from turnwatch_core.events import MAX_TEXT_LENGTH, Turn
from turnwatch_core.placeholders import PLACEHOLDER
from turnwatch_core.redaction import Masker

Sample = dict[str, Any]
Masked = list[list[str]]  # by dialog and turn

KINDS = (
    *("card", "cvv", "pin", "code", "password", "iban", "national_id"),
    *("name", "address", "birth_date", "phone", "email"),
)
_PRESIDIO_SCRIPT = Path(__file__).with_name("presidio_masking.py")
_SHARED_FIELDS = ("role", "text", "modality", "expected_modality")
_MARK = "\0"
_MIN_LEAKED_RUN = 3  # letters or digits in a row
_TURNS_PER_CORPUS = 5000
_REPEATED_TEXTS = (
    "1 ",
    "one ",
    "a",
    "a@",
    "my name is A ",
    "password: ",
    "pin 4821 ",
    "住所は",
    ". ",
)


def build_turns(turns: list[Sample], dialog_id: str = "d") -> list[Turn]:
    fields = ({name: turn[name] for name in _SHARED_FIELDS if name in turn} for turn in turns)
    return [msgspec.convert(turn | {"dialog_id": dialog_id}, Turn) for turn in fields]


def mask_live(turns: list[Turn], masker: Masker | None = None) -> list[str]:
    """One request a turn, as a gateway gets them."""
    masker, turns = masker or Masker(), list(map(copy, turns))
    for turn in turns:
        masker.mask_turns([turn])
    return [turn.text or "" for turn in turns]


def mask_without_context(turns: list[Turn]) -> list[str]:
    """The worst case: every turn arrives before the one that it follows."""
    return [text for turn in turns for text in mask_live([turn])]


def mask_with_presidio(dialogs: list[Sample], python: str) -> Masked:
    texts = json.dumps([[turn["text"] for turn in dialog["turns"]] for dialog in dialogs])
    command = [python, "-I", str(_PRESIDIO_SCRIPT)]
    result = subprocess.run(command, input=texts, text=True, stdout=subprocess.PIPE, check=True)
    return list(json.loads(result.stdout))


def get_remainder(text: str, masked: str, value: str) -> str:
    """What `masked` still shows of `value`, with `_MARK` for each character that is gone."""
    masked = PLACEHOLDER.sub(_MARK, masked)
    shown = [_MARK] * len(text)
    for start, _, size in SequenceMatcher(None, text, masked, autojunk=False).get_matching_blocks():
        shown[start : start + size] = text[start : start + size]
    starts = [match.start() for match in re.finditer(re.escape(value), text)]
    # A short value may also stand inside a longer word or number, where it is not meant.
    whole = [match.start() for match in re.finditer(rf"(?<!\w){re.escape(value)}(?!\w)", text)]
    parts = ("".join(shown[start : start + len(value)]) for start in whole or starts)
    return min(parts, key=lambda part: part.count(_MARK))


def is_leaked(remainder: str) -> bool:
    """In part is enough: any digit, or three letters in a row, or all of a shorter value."""
    has_run = re.search(rf"\d|\w{{{_MIN_LEAKED_RUN}}}", remainder)
    return bool(has_run) or _MARK not in remainder


def count_errors(dialogs: list[Sample], masked: Masked, is_shown: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    for dialog, texts in zip(dialogs, masked, strict=True):
        for turn, text in zip(dialog["turns"], texts, strict=True):
            errors = []
            for item in turn.get("private", ()):
                remainder = get_remainder(turn["text"], text, item["value"])
                if is_leaked(remainder):
                    errors += [item["kind"], "all", f"all, {dialog['language']}"]
                    errors += ["all, leaked whole"] * (_MARK not in remainder)
            errors += ["to keep, but masked" for kept in turn.get("keep", ()) if kept not in text]
            counts.update(errors)
            if errors and is_shown:
                print(f"{errors[0]}: {turn['text']!r} -> {text!r}")
    return counts


def report_leaks(path: Path, presidio: str | None, is_shown: bool) -> None:
    dialogs = [json.loads(line) for line in path.read_text("utf-8").splitlines() if line.strip()]
    turns = [build_turns(dialog["turns"]) for dialog in dialogs]
    columns = {
        "values": count_errors(dialogs, [[t.text or "" for t in each] for each in turns], False),
        "Turnwatch": count_errors(dialogs, list(map(mask_live, turns)), is_shown),
        "with no context": count_errors(dialogs, list(map(mask_without_context, turns)), False),
    }
    if presidio:
        columns["Presidio"] = count_errors(dialogs, mask_with_presidio(dialogs, presidio), False)
    kept_count = sum(len(turn.get("keep", ())) for dialog in dialogs for turn in dialog["turns"])
    columns["values"]["to keep, but masked"] = kept_count
    print(f"{len(dialogs)} dialogs\n| leaks | {' | '.join(columns)} |")
    totals = sorted(name for name in columns["values"] if name.startswith("all"))
    for row in (*KINDS, *totals, "to keep, but masked"):
        print(f"| {row} | {' | '.join(str(counts[row]) for counts in columns.values())} |")


def report_ordinary(data: Path, sample_size: int) -> None:
    """Which of the changed turns lost nothing personal must be judged from the sample."""
    generator, changed, turn_count = random.Random(0), [], 0
    for path in sorted(data.glob("*/test.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as file:
            lines = file.readlines()
        generator.shuffle(lines)
        limit, changed_before = turn_count + _TURNS_PER_CORPUS, len(changed)
        while lines and turn_count < limit:
            turns = build_turns(json.loads(lines.pop())["turns"])
            pairs = zip(turns, mask_live(turns), strict=True)
            texts = [(turn.text, masked) for turn, masked in pairs if turn.text]
            turn_count += len(texts)
            changed += [(path.parent.name, *pair) for pair in texts if pair[0] != pair[1]]
        print(f"{path.parent.name}: {len(changed) - changed_before} turns changed")
    print(f"{len(changed):,} of {turn_count:,} turns changed, {len(changed) / turn_count:.2%}")
    for corpus, text, masked in generator.sample(changed, min(sample_size, len(changed))):
        print(f"{corpus}: {format_changes(text, masked)}")


def format_changes(text: str, masked: str) -> str:
    matcher = SequenceMatcher(None, text, PLACEHOLDER.sub(_MARK, masked), autojunk=False)
    changes = (
        f"{text[max(0, start - 30) : start]}«{text[start:end]}»"
        for tag, start, end, _, _ in matcher.get_opcodes()
        if tag != "equal"
    )
    return " … ".join(changes).replace("\n", " ")


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    started = time.process_time()
    function()
    return time.process_time() - started


def measure_answer(text: str) -> float:
    """After a question that sets every recogniser to work."""
    question = Turn("d", "bot", "Your name, address, date of birth, PIN and password?")
    turns = [question, Turn("d", "user", text), Turn("d", "bot", text)]
    return min(measure_cpu_seconds(lambda: mask_live(turns)) for _ in range(3)) / 2


def report_speed(data: Path) -> None:
    from turnwatch_core.dialogs import Dialog, TurnLabels
    from turnwatch_inference.engine.loading import load_scorer
    from turnwatch_inference.engine.predicting import predict_dialogs

    dialogs = [list(turns) for turns in load_dialogs(data)[:500]]
    turn_count, scorer = sum(map(len, dialogs)), load_scorer(None)
    whole = [Dialog(str(n), turns, [TurnLabels()] * len(turns)) for n, turns in enumerate(dialogs)]
    masking = measure_cpu_seconds(lambda: list(map(mask_live, dialogs))) / turn_count
    scoring = measure_cpu_seconds(lambda: list(predict_dialogs(scorer, whole))) / turn_count
    print(f"A turn: {masking * 1e6:.0f} µs of masking and {scoring * 1e6:.0f} µs of scoring")
    print(f"Masking is {masking / (masking + scoring):.1%} of the two, on {turn_count:,} turns")
    for unit in _REPEATED_TEXTS:
        text = unit * (MAX_TEXT_LENGTH // len(unit))
        short, long = measure_answer(text[: len(text) // 10]), measure_answer(text)
        print(f"{unit!r} repeated: {long * 1e3:.0f} ms, {long / short:.1f} times that of a tenth")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", choices=["leaks", "ordinary", "speed"])
    parser.add_argument("path", type=Path)
    parser.add_argument("--presidio", metavar="PYTHON")
    parser.add_argument("--show", action="store_true", help="print each of Turnwatch's errors")
    parser.add_argument("--sample", type=int, default=100)
    arguments = parser.parse_args()
    if arguments.report == "leaks":
        report_leaks(arguments.path, arguments.presidio, arguments.show)
    elif arguments.report == "ordinary":
        report_ordinary(arguments.path, arguments.sample)
    else:
        report_speed(arguments.path)


if __name__ == "__main__":
    main()
