import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from turnwatch_inference.model.bilstm import run_bilstm

TEXTS = st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=9), min_size=1, max_size=7)


@pytest.mark.parametrize("pooled", [True, False])
@settings(max_examples=30)
@given(texts=TEXTS)
def test_values_and_gradients_equal_those_of_torch(pooled, texts):
    torch.manual_seed(0)
    lstms, vectors = (nn.LSTM(4, 3), nn.LSTM(4, 3)), torch.randn(6, 4, requires_grad=True)

    def alone(text):
        states = lstms[0](vectors[text])[0], lstms[1](vectors[text[::-1]])[0]
        return torch.cat([state.amax(0) if pooled else state[-1] for state in states])

    def with_gradients(read):
        weights = [vectors, *lstms[0].parameters(), *lstms[1].parameters()]
        return read, torch.autograd.grad(read.square().sum(), weights)

    words = torch.tensor([word for text in texts for word in text])
    lengths = torch.tensor([len(text) for text in texts])
    torch.testing.assert_close(
        with_gradients(run_bilstm(lstms, vectors, words, lengths, pooled=pooled)),
        with_gradients(torch.stack([alone(text) for text in texts])),
    )
