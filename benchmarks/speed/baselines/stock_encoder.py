"""A stock 12-layer encoder from text to sentence vectors, with no dialog model and no socket.

It has multilingual MiniLM's shape and random weights, and uses the starter model's tokenizer.
"""

from functools import partial

import torch
from tokenizers import Tokenizer

from benchmarks.speed.processes import Measure
from turnwatch_inference.encoder.layout import END_TOKEN, MAX_WINDOW_TOKENS, START_TOKEN
from turnwatch_inference.encoder.torch_encoder import Network, TorchEncoder
from turnwatch_inference.engine.devices import get_best_device
from turnwatch_inference.engine.graphs import CudaRecorder, GraphedEncoder
from turnwatch_inference.manifest import STARTER

BATCH_SIZE = 4096


class FineBucketEncoder(GraphedEncoder):
    """The device limits a deep encoder, so it pays to pad less."""

    lengths = (8, 12, 16, 20, 24, 32, 48, MAX_WINDOW_TOKENS)
    row_counts = (64, 128, 256, 384, GraphedEncoder.max_rows)


def create_network(tokenizer: Tokenizer, device: torch.device) -> Network:
    from transformers import BertConfig, BertModel

    config = BertConfig(
        vocab_size=tokenizer.get_vocab_size(), hidden_size=384, intermediate_size=1536
    )
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    with device:
        model = BertModel(config, add_pooling_layer=False).to(dtype).eval()

    def run_network(token_ids: torch.Tensor) -> torch.Tensor:
        mask = token_ids >= 0
        # transformers reads a two-dimensional mask back from the device, which a capture forbids.
        states = model(token_ids.clamp(min=0), mask[:, None, None]).last_hidden_state
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

    return run_network


def run_plain(texts: list[str], _index: int, measure: Measure) -> None:
    """As it is usually run: one process, a parallel tokenizer, and batches sorted by length."""
    tokenizer, device = _load_tokenizer(), torch.device(get_best_device())
    encode_texts = partial(
        _encode_texts, tokenizer, TorchEncoder(create_network(tokenizer, device), device)
    )
    encode_texts(texts[: len(texts) // 8])
    measure("stock 12 layers: one process, length buckets", partial(encode_texts, texts))


def run_graphed(texts: list[str], _index: int, measure: Measure) -> None:
    """With the buckets, graphs and processes of `turnwatch infer`."""
    tokenizer, device = _load_tokenizer(), torch.device(get_best_device())
    record = CudaRecorder() if device.type == "cuda" else lambda function: function
    encoder = FineBucketEncoder(create_network(tokenizer, device), device, record)
    encode_texts = partial(_encode_texts, tokenizer, encoder)
    encode_texts(texts[: len(texts) // 8])
    measure("stock 12 layers: processes and graphs", partial(encode_texts, texts))

    def encode_distinct_texts() -> int:
        encode_texts(list(dict.fromkeys(texts)))
        return len(texts)

    measure("the same, reading each distinct text once", encode_distinct_texts)


def _load_tokenizer() -> Tokenizer:
    torch.set_num_threads(1)
    torch.backends.cuda.enable_cudnn_sdp(False)  # as in serving
    tokenizer = Tokenizer.from_file(str(STARTER / "tokenizer.json"))
    tokenizer.enable_truncation(MAX_WINDOW_TOKENS - 2)
    return tokenizer


def _encode_texts(tokenizer: Tokenizer, encoder: TorchEncoder, texts: list[str]) -> int:
    """The device encodes one batch while the next is tokenised."""
    pending = []
    for start in range(0, len(texts), BATCH_SIZE):
        encodings = tokenizer.encode_batch_fast(texts[start : start + BATCH_SIZE])
        pending.append(encoder([[START_TOKEN, *one.ids, END_TOKEN] for one in encodings]))
        if len(pending) > 1:
            pending.pop(0)()
    pending.pop()()
    return len(texts)
