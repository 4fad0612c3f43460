import torch
from torch import nn

from turnwatch_inference.training.adversary import register_adversarial_hook


def test_a_word_is_next_read_where_the_loss_is_higher_and_its_vector_is_kept():
    stored = torch.tensor([[3.0, 4.0], [1.0, 0.0], [0.0, 1.0]])
    embedding = nn.Embedding.from_pretrained(stored.clone())
    register_adversarial_hook(embedding)
    embedding(torch.tensor([0, 1]))[0, 0].backward()  # the second word has no gradient

    moved = embedding(torch.arange(3)) - stored
    assert 0 < moved[0, 0] < 5
    assert moved.count_nonzero() == 1
    assert embedding.weight.equal(stored)
