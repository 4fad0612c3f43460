"""The rival: Quix Streams with a state store, and int8 all-MiniLM-L6-v2 batched by length.

python quix_app.py BROKER TOPIC CLICKHOUSE_URL CACHE_SIZE

Its score is a linear function of the turn's embedding, with arbitrary weights.
"""

import gc
import sys
from collections import OrderedDict
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from quixstreams import Application
from quixstreams.sinks import BaseSink
from tokenizers import Tokenizer

from turnwatch_inference.engine.onnx_session import create_session
from turnwatch_storage.database import Database

MODEL, WIDTH = "Xenova/all-MiniLM-L6-v2", 384
BATCH_TOKENS, WINDOW_TURNS = 256, 8


class Encoder:
    """Keeps the embeddings of the `cache_size` most recently used texts."""

    def __init__(self, cache_size):
        self._tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self._tokenizer.no_padding()
        graph = Path(hf_hub_download(MODEL, "onnx/model_quantized.onnx"))
        self._session = create_session(graph.read_bytes())
        self._cache, self._cache_size = OrderedDict(), cache_size

    def encode_texts(self, texts):
        if not self._cache_size:
            return self._run_batches(texts)
        missing = [text for text in dict.fromkeys(texts) if text not in self._cache]
        self._cache.update(zip(missing, self._run_batches(missing), strict=True))
        for text in texts:
            self._cache.move_to_end(text)
        embeddings = np.array([self._cache[text] for text in texts])
        while len(self._cache) > self._cache_size:
            self._cache.popitem(last=False)
        return embeddings

    def _run_batches(self, texts):
        sequences = [self._tokenizer.encode(text).ids for text in texts]
        lengths = np.array([len(sequence) for sequence in sequences])
        embeddings = np.empty((len(texts), WIDTH), np.float32)
        for length in np.unique(lengths):  # one length in a batch, so that nothing is padded
            rows, batch_size = np.flatnonzero(lengths == length), max(1, BATCH_TOKENS // length)
            for batch in np.split(rows, range(batch_size, len(rows), batch_size)):
                ids = np.array([sequences[row] for row in batch])
                mask = np.ones_like(ids)
                inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
                embeddings[batch] = self._session.run(None, inputs)[0].mean(1)
        return embeddings


class ScoringSink(BaseSink):
    """Scores and inserts all turns of one checkpoint together, across partitions."""

    def __init__(self, database, encoder):
        super().__init__()
        self._database, self._encoder = database, encoder
        self._weights = np.random.default_rng(0).normal(size=WIDTH)
        self._turns = []

    def add(self, value, *_, **__):
        self._turns.append(value)

    def flush(self):
        turns, self._turns = self._turns, []
        if turns:
            embeddings = self._encoder.encode_texts([turn.get("text", "") for turn in turns])
            risks = 1 / (1 + np.exp(-embeddings @ self._weights))
            for turn, risk in zip(turns, risks.tolist(), strict=True):
                turn["risk"] = risk
            self._database.insert("turns", turns)


def update_window(event, state):
    if event["type"] == "end":
        state.delete("dialog")
        return []
    position, window = state.get("dialog", (0, []))
    state.set("dialog", (position + 1, [*window[1 - WINDOW_TURNS :], event.get("text")]))
    return [event | {"position": position}]


def main(broker, topic, url, cache_size):
    app = Application(
        broker,
        consumer_group=topic,
        auto_offset_reset="earliest",
        commit_interval=1,
        consumer_poll_timeout=0.1,
        loglevel="ERROR",
    )
    sink = ScoringSink(Database(url), Encoder(int(cache_size)))
    app.dataframe(app.topic(topic)).apply(update_window, stateful=True, expand=True).sink(sink)
    gc.freeze()
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
