"""The learning curve on a running server, with dialogs and labels sent as events."""

import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import replace

from benchmarks.learner.simulation import Served, compute_metrics
from benchmarks.learner.studies import Corpus, Rows
from tests.support.server import Server, wait_until
from turnwatch_core.dialogs import Dialog
from turnwatch_core.events import Labels
from turnwatch_storage.database import Database

_CONFIG = "[learning]\nwarmup_seconds = 0\n"
_DIALOGS_PER_REQUEST = 20
_QUIET_SECONDS = 8  # longer than the interval between the coordinator's timers


def measure_on_server(corpus: Corpus, model: Path | None) -> Rows:
    train = [scored.dialog for scored, _ in corpus.shuffle_pool(0)]
    test = [scored.dialog for scored in corpus.test]
    settings = {"model": model.resolve()} if model else {}
    with TemporaryDirectory() as name, Server(Path(name), _CONFIG, **settings) as server:
        database = Database(server.get_clickhouse_url())
        for start, end in ((0, 100), (100, 300)):
            _send_dialogs(server, database, train[start:end], f"train{end}")
            _wait_for_reviews(database)
            unlabelled = [replace(dialog, labels=Labels()) for dialog in test]
            _send_dialogs(server, database, unlabelled, f"test{end}")
            served = _read_scores(database, f"test{end}")
            yield f"{end} labels on a server", compute_metrics(test, served)


def _send_dialogs(
    server: Server, database: Database, dialogs: Sequence[Dialog], prefix: str
) -> None:
    """Returns once all are stored. Their ids are made of `prefix` and their index."""
    for start in range(0, len(dialogs), _DIALOGS_PER_REQUEST):
        server.send(
            *(
                msgspec.to_builtins(event) | {"dialog_id": f"{prefix}_{index}"}
                for index, dialog in enumerate(dialogs[start : start + _DIALOGS_PER_REQUEST], start)
                for event in dialog.to_events()
            )
        )
    sql = (
        "SELECT count() FROM dialogs FINAL WHERE state = 'closed' AND startsWith(dialog_id, %(p)s)"
    )

    def is_stored() -> bool:
        time.sleep(1)
        return database.execute(sql, {"p": prefix}) == [(len(dialogs),)]

    wait_until(is_stored, 1200)


def _wait_for_reviews(database: Database) -> None:
    sql, previous = "SELECT count() FROM learner_reports", None
    while (current := database.execute(sql)) != previous:
        previous = current
        time.sleep(_QUIET_SECONDS)


def _read_scores(database: Database, prefix: str) -> list[Served]:
    sql = """
        SELECT risks, threshold, is_learnt FROM (
            SELECT dialog_id, count(calibration_id) > 0 AS is_learnt,
                arraySort((_, key) -> key, groupArray(risk), groupArray(turn)) AS risks
            FROM turns FINAL WHERE startsWith(dialog_id, %(prefix)s) GROUP BY dialog_id
        ) AS scores JOIN (SELECT dialog_id, threshold FROM dialogs FINAL) AS closed USING dialog_id
        ORDER BY toUInt32(extract(dialog_id, '_([0-9]+)'))
    """
    return [Served(*row) for row in database.execute(sql, {"prefix": prefix})]
