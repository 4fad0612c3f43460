"""What `turnwatch score` prints."""

import heapq
import sys
from collections.abc import Iterable
from itertools import groupby

import msgspec
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from turnwatch_core.records import Record, ScoredTurn

_MAX_ROWS = 20


def write_json_lines(records: Iterable[Record]) -> None:
    encode, write = msgspec.json.Encoder().encode, sys.stdout.buffer.write
    for record in records:
        if isinstance(record, ScoredTurn):
            write(encode(record.format_score()) + b"\n")


def print_riskiest(records: Iterable[Record]) -> None:
    riskiest: list[tuple[float, int, list[str]]] = []
    dialogs = turns = handoffs = 0
    scored = (record for record in records if isinstance(record, ScoredTurn))
    for (dialog_id, _), group in groupby(scored, lambda turn: (turn.event.dialog_id, turn.episode)):
        scores = list(group)
        peak = max(
            (score.prediction for score in scores if score.prediction),
            key=lambda prediction: prediction.risk,
        )
        fired = next((str(score.position) for score in scores if score.handoff), "")
        dialogs, turns, handoffs = dialogs + 1, turns + len(scores), handoffs + bool(fired)
        row = [dialog_id, f"{peak.risk:.2f}", str(len(scores)), fired, "; ".join(peak.reasons)]
        keep = heapq.heappush if len(riskiest) < _MAX_ROWS else heapq.heappushpop
        keep(riskiest, (peak.risk, -dialogs, row))

    numbers = (Column(name, justify="right") for name in ("Peak risk", "Turns", "Handoff at"))
    table = Table(Column("Dialog", overflow="fold"), *numbers, "Reasons", box=None)
    for _, _, row in sorted(riskiest, reverse=True):
        table.add_row(*map(Text, row))
    console = Console(highlight=False)
    console.print(table)
    console.print(
        f"\n{dialogs:,} dialogs, {turns:,} turns; {handoffs:,} would be handed off. "
        f"These are the {len(riskiest)} riskiest; --json gives every turn."
    )
