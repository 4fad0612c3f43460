"""A BiLSTM over many short texts, unrolled here because `nn.LSTM` cannot skip repeated work.

Two thirds of its arithmetic depends on the word alone, so that is done once for each distinct
word. Both directions share each step, and a text drops out when it ends, so nothing is padded.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def run_bilstm(
    lstms: tuple[nn.LSTM, nn.LSTM],
    vectors: Tensor,
    words: Tensor,
    lengths: Tensor,
    *,
    pooled: bool,
) -> Tensor:
    """For each text, both directions' last states or, if `pooled`, their greatest.

    `words` are the texts end to end, as rows of `vectors`.
    """
    weights = [list(lstm.parameters()) for lstm in lstms]
    inputs = torch.cat([functional.linear(vectors, ih, b + c) for ih, _, b, c in weights])
    recurrent = torch.stack([hh.T for _, hh, _, _ in weights])
    order, steps = _sort_longest_first(words, lengths, len(vectors))

    width = lstms[0].hidden_size
    state = cell = vectors.new_zeros(2, len(lengths), width)
    result, ended = state - 1, []
    for rows in steps:
        if (going := rows.shape[1]) < state.shape[1]:
            result, done = result.tensor_split([going], 1)
            state, cell = state[:, :going], cell[:, :going]
            ended.append(done)
        gates = torch.embedding(inputs, rows).baddbmm_(state, recurrent)
        admit, keep, _, show = gates.sigmoid().chunk(4, 2)
        cell = (keep * cell).addcmul_(admit, gates.narrow(2, 2 * width, width).tanh())
        state = show * cell.tanh()
        result = result.maximum(state) if pooled else state
    return torch.cat([result, *reversed(ended)], 1).transpose(0, 1)[order.argsort()].flatten(1)


def _sort_longest_first(
    words: Tensor, lengths: Tensor, distinct: int
) -> tuple[Tensor, Sequence[Tensor]]:
    """The order of the texts, and for each step the rows to read: [2, texts still going]."""
    ends = lengths.cumsum(0)
    lengths, order = lengths.sort(descending=True)
    going = torch.arange(int(lengths[0]), device=words.device)[:, None] < lengths
    step, text = going.nonzero().unbind(1)
    ends = ends[order][text]
    rows = torch.stack([words[ends - lengths[text] + step], words[ends - 1 - step] + distinct])
    return order, rows.split_with_sizes(going.sum(1).tolist(), 1)
