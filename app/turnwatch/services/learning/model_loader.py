"""Loading promoted models in a thread. `wait=True` blocks for up to 15 s."""

import fcntl
import logging
import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from turnwatch.services.learning import archives
from turnwatch_core.errors import InputError
from turnwatch_core.records import StoredModel
from turnwatch_core.scoring import Scorer
from turnwatch_storage.models import ModelStore

log = logging.getLogger(__name__)

_MAX_LOADED_MODELS = 2  # the serving model, and the one that a rollback returns to
_MAX_CACHED_MODELS = 3
_LOAD_TIMEOUT_SECONDS = 15
RETRY_SECONDS = 10


@dataclass
class _Load:
    started_at: float = field(default_factory=time.monotonic)
    done: threading.Event = field(default_factory=threading.Event)
    scorer: Scorer | None = None

    @property
    def is_retry_due(self) -> bool:
        has_failed = self.done.is_set() and self.scorer is None
        return has_failed and time.monotonic() - self.started_at > RETRY_SECONDS


class ModelLoader:
    """The `cache` directory lets a process restart on its model while ClickHouse is down."""

    def __init__(
        self, store: ModelStore | None, cache: Path, open_scorer: Callable[[Path], Scorer]
    ) -> None:
        self._store = store
        self._cache = cache
        self._open_scorer = open_scorer
        self._loads: dict[StoredModel, _Load] = {}  # least recently used first

    def get_scorer(self, model: StoredModel, *, wait: bool) -> Scorer | None:
        load = self._loads.pop(model, None)
        if load is None or load.is_retry_due:
            load = _Load()
            threading.Thread(target=self._load_model, args=(model, load), daemon=True).start()
        self._loads[model] = load
        if len(self._loads) > _MAX_LOADED_MODELS:
            del self._loads[next(iter(self._loads))]
        if wait:
            load.done.wait(max(0, load.started_at + _LOAD_TIMEOUT_SECONDS - time.monotonic()))
        return load.scorer

    def _load_model(self, model: StoredModel, load: _Load) -> None:
        try:
            load.scorer = archives.verify_scorer(self._open_scorer(self._ensure_unpacked(model)))
        except Exception as error:  # whatever is wrong with the new model, the old one serves on
            log.error("The promoted model %s is not serving here: %s", model.version, error)
        finally:
            load.done.set()

    def _ensure_unpacked(self, model: StoredModel) -> Path:
        directory = self._cache / model.digest
        self._cache.mkdir(parents=True, exist_ok=True)
        with (self._cache / f"{model.digest}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # workers on one machine may share the cache
            if archives.compute_digest(archives.pack_model(directory)) != model.digest:
                packed = self._fetch_archive(model)
                shutil.rmtree(directory, ignore_errors=True)
                archives.unpack_model(packed, directory)
        self._prune_cache()
        return directory

    def _prune_cache(self) -> None:
        """Each load rewrites the model's lock file, so its time is that of the last use."""
        in_use = {model.digest for model in list(self._loads)}
        locks = sorted(self._cache.glob("*.lock"), key=lambda path: path.stat().st_mtime_ns)
        for lock in locks[:-_MAX_CACHED_MODELS]:
            if lock.stem not in in_use:
                shutil.rmtree(self._cache / lock.stem, ignore_errors=True)

    def _fetch_archive(self, model: StoredModel) -> bytes:
        if self._store is None:
            raise InputError("a worker needs TURNWATCH_CLICKHOUSE to fetch it")
        packed = self._store.get_archive(model.digest)
        if archives.compute_digest(packed) != model.digest:
            raise InputError("its stored copy is missing or damaged: promote its folder again")
        return packed
