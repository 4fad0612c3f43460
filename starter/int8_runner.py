"""Runs an encoder over many texts in int8, which takes half the time on a CPU."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor, nn

from starter.encoder_training import TokenEncoder, load_pretrained
from starter.pretrained import find_principal_components
from turnwatch_inference.encoder.layout import MEANING_WIDTH
from turnwatch_inference.encoder.network import WIDTH
from turnwatch_inference.engine.onnx_session import create_session
from turnwatch_inference.model.export import export_encoder


def run_encoder(encoder: TokenEncoder, windows: Sequence[list[int]]) -> Tensor:
    """A row for each window of token ids: the sentence vector, then the cues' logits."""
    session = create_session(export_encoder(encoder.network))
    tokens = encoder.tokens.numpy(force=True)

    def run_window(token_ids: list[int]) -> np.ndarray:
        return session.run(None, {"tokens": tokens[None, token_ids]})[0]

    with ThreadPoolExecutor(os.cpu_count()) as executor:
        return torch.from_numpy(np.concatenate(list(executor.map(run_window, windows))))


def compute_sentence_vectors(windows: Sequence[list[int]], pretrained: dict[str, Tensor]) -> Tensor:
    """The principal components of the pretrained encoder's vectors, strongest first."""
    encoder = load_pretrained(pretrained)
    encoder.network.meaning = nn.Identity()
    vectors = run_encoder(encoder, windows)[:, :WIDTH]
    mean, components = find_principal_components(vectors, MEANING_WIDTH)
    return (vectors - mean) @ components.T
