"""Records into their tables."""

import hashlib
import logging
import time
from collections import defaultdict
from collections.abc import Sequence

import msgspec
from msgspec.structs import asdict

from turnwatch_core.records import (
    Action,
    Agent,
    Alert,
    Assigned,
    Attention,
    BotCalibration,
    Controls,
    DeadLetter,
    DialogStatus,
    DialogTrace,
    Erased,
    Handoff,
    Labelled,
    LearnerReport,
    NotificationResult,
    Record,
    ScoredTurn,
    SectionRevision,
    Serving,
    WatchLists,
)
from turnwatch_storage.database import Database, RejectedRowError
from turnwatch_storage.erasure import Erasures

log = logging.getLogger(__name__)

# In the order of writing: whoever sees a dialog's status finds the turns and handoff it counts.
TABLES: dict[type[Record], str] = {
    ScoredTurn: "turns",
    Labelled: "labels",
    Assigned: "assignments",
    Handoff: "handoffs",
    DialogTrace: "dialog_traces",
    DialogStatus: "dialogs",
    Agent: "agents",
    Attention: "attention",
    Controls: "controls",
    Serving: "serving",
    WatchLists: "watch_lists",
    SectionRevision: "settings_sections",
    BotCalibration: "bot_calibrations",
    LearnerReport: "learner_reports",
    Alert: "alerts",
    NotificationResult: "notification_results",
    DeadLetter: "dead_letters",
    Action: "actions",
}


class Writer:
    """The ClickHouse `Sink`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._erasures = Erasures(database)

    def write(self, records: Sequence[Record]) -> None:
        self._erasures.erase([record for record in records if isinstance(record, Erased)])
        rows = defaultdict(list)
        for record in self._erasures.drop_erased_records(records):
            rows[type(record)].append(_build_row(record))
        for record_type, table in TABLES.items():
            if record_type in rows:
                self._insert_rows(table, rows[record_type])
        self._erasures.delete_raced_rows(records)

    def _insert_rows(self, table: str, rows: Sequence[object]) -> None:
        """Bisects a rejected batch, so that only the rows at fault become dead letters."""
        try:
            self._database.insert(table, rows)
        except RejectedRowError as error:
            if middle := len(rows) // 2:
                self._insert_rows(table, rows[:middle])
                self._insert_rows(table, rows[middle:])
            else:
                self._insert_dead_letter(table, rows[0], reason=str(error))

    def _insert_dead_letter(self, table: str, row: object, reason: str) -> None:
        value = msgspec.json.encode(row)
        letter_id = hashlib.sha256(value).hexdigest()[:16]  # the same on a replay
        letter = DeadLetter(letter_id, time.time(), table, reason, value.decode())
        self._database.insert(TABLES[DeadLetter], [letter])
        log.error("%s; the row is stored in dead_letters with letter_id=%s", reason, letter_id)


def _build_row(record: Record) -> object:
    if isinstance(record, ScoredTurn):
        return asdict(record.event) | record.format_score() | {"revision": record.revision}
    if isinstance(record, Labelled):
        return asdict(record) | asdict(record.labels)
    if isinstance(record, DialogTrace):
        subject = record.trace.subject
        return asdict(record) | {
            "encoder_id": subject.encoder_id if subject else "",
            "subject": subject.to_array().astype(float).round(4).tolist() if subject else [],
            "trace": msgspec.json.encode(record.trace).decode(),
        }
    if isinstance(record, BotCalibration):
        return asdict(record) | {"weights": msgspec.json.encode(record.weights).decode()}
    return record
