"""Storing, fetching and loading promoted models."""

import os
import shutil
import threading
import time
import zipfile
from io import BytesIO

import pytest

from tests.support.scorer import ScriptedScorer
from tests.support.server import wait_until
from turnwatch.services.learning import archives, model_loader, registry
from turnwatch.services.learning.model_loader import ModelLoader
from turnwatch_core.errors import InputError, UnavailableError
from turnwatch_core.records import StoredModel
from turnwatch_inference.manifest import STARTER
from turnwatch_inference.model.files import load_model, save_model
from turnwatch_storage.models import ModelEntry, ModelStore


@pytest.fixture
def stored(database, tmp_path):
    (directory := tmp_path / "source").mkdir()
    (directory / "weights").write_bytes(bytes(range(256)) * 8000)
    packed, store = archives.pack_model(directory), ModelStore(database)
    model = StoredModel("new", archives.compute_digest(packed))
    store.put_model(ModelEntry(model.version, model.digest, 0, "admin", 0.5), packed)
    return store, model


class Down:
    def archive(self, digest):
        raise UnavailableError("ClickHouse is down")


def open_whole(directory):
    assert (directory / "weights").read_bytes() == bytes(range(256)) * 8000
    return ScriptedScorer()


def test_asking_the_loader_never_waits_for_a_load(stored, tmp_path):
    (store, model), release = stored, threading.Event()
    slow = ModelLoader(
        store, tmp_path / "cache", lambda directory: release.wait() and open_whole(directory)
    )
    assert slow.get_scorer(model, wait=False) is None
    release.set()
    wait_until(lambda: slow.get_scorer(model, wait=False))


def test_the_cache_outlasts_clickhouse_and_a_damaged_cache_is_fetched_again(stored, tmp_path):
    (store, model), cache = stored, tmp_path / "cache"
    down = Down()

    def start(store):
        return ModelLoader(store, cache, open_whole).get_scorer(model, wait=True)

    assert start(down) is None
    assert start(store) and start(down)
    (cache / model.digest / "weights").write_bytes(b"damaged")
    assert start(down) is None
    assert start(store)


def test_only_old_models_that_nothing_refers_to_are_pruned(database):
    store = ModelStore(database)
    stored_times = {"unused": 0, "promoted": 0, "scored": 0, "uploaded": time.time()}
    for name, stored_at in stored_times.items():
        store.put_model(ModelEntry(name, name, stored_at, "admin", 0.5), b"weights")
    database.insert("serving", [{"revision": 1, "promoted": [StoredModel("promoted", "promoted")]}])
    database.insert("turns", [{"arrival": time.time(), "model_version": "scored"}])
    store.prune_models()
    expected = stored_times.keys() - {"unused"}
    assert {entry.version for entry in store.list_entries()} == expected
    assert set(filter(store.get_archive, stored_times)) == expected


def test_the_cache_keeps_the_models_that_were_loaded_last(stored, tmp_path):
    (store, model), cache = stored, tmp_path / "cache"
    for index in range(4):
        (cache / str(index)).mkdir(parents=True)
        (cache / f"{index}.lock").touch()
        os.utime(cache / f"{index}.lock", (index, index))
    assert ModelLoader(store, cache, open_whole).get_scorer(model, wait=True)
    assert {path.name for path in cache.iterdir() if path.is_dir()} == {"2", "3", model.digest}


def test_a_damaged_stored_copy_is_refused_until_it_is_mended(stored, tmp_path, monkeypatch, caplog):
    store, model = stored
    whole, [known] = store.get_archive(model.digest), store.list_entries()
    store.put_model(known, b"x" + whole[1:])
    models = ModelLoader(store, tmp_path / "cache", open_whole)
    assert models.get_scorer(model, wait=True) is None
    assert "missing or damaged" in caplog.text
    store.put_model(known, whole)
    monkeypatch.setattr(model_loader, "RETRY_SECONDS", 0)
    time.sleep(0.01)
    assert models.get_scorer(model, wait=True)


def truncated(directory):
    weights = directory / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])


def diverged(directory):
    model = load_model(directory)
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor.fill_(float("nan"))
    save_model(model, directory)


@pytest.mark.parametrize("damage", [truncated, diverged])
def test_a_damaged_model_is_not_stored(database, tmp_path, damage):
    damage(directory := shutil.copytree(STARTER, tmp_path / "model"))
    with pytest.raises(InputError, match="damaged"):
        registry.store_model(ModelStore(database), archives.pack_model(directory), "admin")
    assert ModelStore(database).list_entries() == []


def test_an_archive_stays_in_its_directory_and_within_its_size(tmp_path, monkeypatch):
    with zipfile.ZipFile(packed := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("../outside", bytes(10_000))
    archives.unpack_model(packed.getvalue(), tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    with pytest.raises(InputError, match="zip"):
        archives.unpack_model(b"not a zip file", tmp_path / "other")
    monkeypatch.setattr(archives, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="larger than"):
        archives.unpack_model(packed.getvalue(), tmp_path / "other")
