"""Promoted models, which workers fetch from here, and the record of what has served."""

import time
from base64 import b64decode, b64encode

from msgspec import Struct

from turnwatch_core.records import LearnerReport, Serving
from turnwatch_storage.database import Database
from turnwatch_storage.holdout import count_arms

_PIECE_BYTES = 3 * 2**18
_KEEP_UNUSED_SECONDS = 7 * 86_400  # time to promote a model that was only uploaded


class ModelEntry(Struct):
    version: str
    digest: str
    stored_at: float
    stored_by: str
    threshold: float


class Arm(Struct):
    """Labelled dialogs whose scores called for a handoff."""

    dialogs: int
    failed: int


class ModelStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put_model(self, entry: ModelEntry, archive: bytes) -> None:
        for piece, start in enumerate(range(0, len(archive), _PIECE_BYTES)):
            content = b64encode(archive[start : start + _PIECE_BYTES]).decode()
            self._database.execute(
                "INSERT INTO model_pieces (digest, piece, content) VALUES",
                [(entry.digest, piece, content)],
            )
        self._database.insert("models", [entry])

    def prune_models(self) -> None:
        """Delete the old models that no rollback can reach, and that no stored score names."""
        promoted = {model.digest for model in self.get_serving().promoted}
        for entry in self.list_entries():
            if entry.digest in promoted or entry.stored_at > time.time() - _KEEP_UNUSED_SECONDS:
                continue
            parameters = {"digest": entry.digest, "version": entry.version}
            sql = "SELECT 1 FROM turns WHERE model_version = %(version)s LIMIT 1"
            if not self._database.execute(sql, parameters):
                for table in ("model_pieces", "models"):  # in this order, so that it can resume
                    sql = f"ALTER TABLE {table} DELETE WHERE digest = %(digest)s"
                    self._database.execute(f"{sql} SETTINGS mutations_sync = 2", parameters)

    def get_archive(self, digest: str) -> bytes:
        sql = "SELECT content FROM model_pieces FINAL WHERE digest = %(digest)s ORDER BY piece"
        return b"".join(
            b64decode(piece) for (piece,) in self._database.execute(sql, {"digest": digest})
        )

    def list_entries(self) -> list[ModelEntry]:
        return self._database.select(ModelEntry, "SELECT * FROM models FINAL ORDER BY stored_at")

    def get_entry(self, version: str) -> ModelEntry | None:
        return next((entry for entry in self.list_entries() if entry.version == version), None)

    def get_serving(self) -> Serving:
        sql = "SELECT * FROM serving ORDER BY revision DESC LIMIT 1"
        return next(iter(self._database.select(Serving, sql)), Serving())

    def list_learner_reports(self) -> list[LearnerReport]:
        sql = """
            SELECT * FROM learner_reports WHERE bot_id IS NOT NULL
            ORDER BY revision DESC LIMIT 1 BY bot_id
        """
        return self._database.select(LearnerReport, sql)

    def get_latest_model_version(self) -> str | None:
        """The version that scored the latest turn of the last day."""
        sql = """
            SELECT argMax(model_version, updated_at) FROM recent_dialogs
            WHERE ifNull(closed_by, '') != 'idle'
        """
        [(version,)] = self._database.execute(sql)
        return str(version) if version else None

    def get_holdout_arms(self) -> dict[str, Arm]:
        """`holdout` and `live`, over all bots: what happens without and with handoffs."""
        totals: dict[str, Arm] = {}
        for bot in count_arms(self._database):
            for mode, arm in ("holdout", bot.holdout), ("live", bot.live):
                if arm.labelled:
                    total = totals.setdefault(mode, Arm(0, 0))
                    total.dialogs += arm.labelled
                    total.failed += arm.failed
        return totals
