"""The Role-Selected Sharing Network of Liu et al. (2021), made causal.

Equation numbers are the paper's. In shapes, B is dialogs, T is new turns, and K is those turns
after the `span` turns before them.
"""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from turnwatch_inference.features.parameters import PARAMETERS
from turnwatch_inference.model.config import Architecture
from turnwatch_inference.model.heads import OUTCOMES, SATISFACTIONS
from turnwatch_inference.model.state import RecurrentState

_HIDDEN = -1e9  # an attention score that no softmax notices


class Rssn(nn.Module):
    def __init__(
        self, architecture: Architecture, categories: int, vector_width: int, observed_width: int
    ) -> None:
        super().__init__()
        self.architecture = architecture
        dense, lstm, span = architecture.dense, architecture.lstm, architecture.span
        self.dropout = nn.Dropout(architecture.dropout)
        self.specialise = nn.Linear(span + vector_width, 2 * dense)
        if architecture.extended:
            self.observe = nn.Linear(len(PARAMETERS) + observed_width + 4 * (span + 1), 2 * dense)
            nn.init.zeros_(self.observe.weight)  # a field that training never saw must not count
        self.merge = nn.Linear(2 * dense, dense)
        self.norm = nn.LayerNorm(dense)
        self.handoff_decoder = nn.LSTM(dense, lstm, batch_first=True)
        self.handoff = nn.Linear(lstm, 1)
        self.satisfaction_decoder = _TransformerBlock(architecture)
        self.local_satisfaction = nn.Linear(dense, len(SATISFACTIONS))
        self.importance = nn.Sequential(
            nn.Linear(dense, architecture.attention),
            nn.Tanh(),
            nn.Linear(architecture.attention, 1, bias=False),
        )
        self.outlook = nn.Linear(lstm + 2 * dense, 1 + len(OUTCOMES) + 1)
        self.category = nn.Linear(vector_width + architecture.embedding, max(1, categories))

    def forward(
        self,
        vector: Tensor,
        meaning: Tensor,
        observed: Tensor,
        is_user: Tensor,
        past: RecurrentState,
    ) -> tuple[Tensor, Tensor]:
        """The logits of DIALOG_HEADS, and each turn's local satisfaction."""
        span = self.architecture.span
        position = past.accumulate("position", torch.ones_like(is_user))  # from 1
        marks = past.extend_window("marks", torch.cat([position, is_user], 2), span)
        positions, users = marks[:, None, :, 0], marks[:, None, :, 1]  # [B, 1, K]
        distance = position - positions
        visible = (positions > 0) & (distance >= 0) & (distance <= span)  # [B, T, K]

        vector = self.dropout(vector)
        matching = _multiply_by_distance(
            vector, past.extend_window("vector", vector, span), span
        )  # (1)
        shared = self.specialise(torch.cat([matching / vector.shape[2] ** 0.5, vector], 2))
        if self.architecture.extended:
            similarity = self._compute_similarity(meaning, is_user, marks[..., 1:], past)
            shared = shared + self.observe(torch.cat([observed, similarity], 2))
        shared = self.dropout(shared.relu())
        if self.architecture.interact:
            for_handoff, for_satisfaction = self._interact(shared, positions, users, visible, past)
        else:
            for_handoff, for_satisfaction = shared.chunk(2, 2)

        flow = self.dropout(self._run_handoff_decoder(for_handoff, past))  # (7)
        mood = self.dropout(self.satisfaction_decoder(for_satisfaction, visible, past))
        local = self.local_satisfaction(mood).softmax(2)  # (9)
        satisfaction = self._pool(local, mood, is_user, past)

        # The Dialog Router's heads, and ours for failure, on the same encoder.
        mean_mood = past.accumulate("mood", mood) / position
        failure, rest = self.outlook(torch.cat([flow, mood, mean_mood], 2)).tensor_split([1], 2)
        topic = past.accumulate("topic", self.category(torch.cat([vector, meaning], 2)))
        logits = [failure, self.handoff(flow), satisfaction.log(), rest, topic * position.rsqrt()]
        return torch.cat(logits, 2), local

    def _compute_similarity(
        self, meaning: Tensor, is_user: Tensor, users: Tensor, past: RecurrentState
    ) -> Tensor:
        """How close a turn is to each earlier one, and to the closest, for each pair of roles."""
        span = self.architecture.span
        cosine = _multiply_by_distance(
            meaning, past.extend_window("meaning", meaning, span), span
        ).relu()
        to_user = cosine * users[:, :-1, 0].unfold(1, span, 1)
        by_role = torch.stack([to_user, cosine - to_user], 2)
        by_role = torch.cat([by_role, by_role.amax(3, keepdim=True)], 3).flatten(2)
        return torch.cat([by_role * is_user, by_role * (1 - is_user)], 2)

    def _interact(
        self,
        shared: Tensor,
        positions: Tensor,
        users: Tensor,
        visible: Tensor,
        past: RecurrentState,
    ) -> tuple[Tensor, Tensor]:
        architecture = self.architecture
        handoff, satisfaction = shared.chunk(2, 2)
        handoffs, satisfactions = past.extend_window("shared", shared, architecture.span).chunk(
            2, 2
        )
        scale = architecture.dense**-0.5

        selected = visible & (users > 0) if architecture.select_roles else visible
        context = _attend(handoff @ satisfactions.mT * scale, selected) @ satisfactions  # (2)
        merged = self.merge(torch.cat([context, handoff], 2)).relu()  # (3)

        scores = satisfaction @ handoffs.mT * scale
        if architecture.weigh_positions:  # (4), with the turns so far in place of the final length
            scores = scores * _attend(positions / positions.mT[:, architecture.span :], visible)
        return merged, self.norm(_attend(scores, visible) @ handoffs + satisfaction)  # (5), (6)

    def _run_handoff_decoder(self, turns: Tensor, past: RecurrentState) -> Tensor:
        before = past.recall("flow", turns, 2, self.architecture.lstm).transpose(0, 1).contiguous()
        if turns.shape[1] == 1:  # the cell alone has no kernel to compile for each batch size
            weights = self.handoff_decoder.parameters()
            past.state["flow"] = torch.stack(
                torch.lstm_cell(turns[:, 0], before.unbind(), *weights), 1
            )
            return past.state["flow"][:, :1]
        flow, after = self.handoff_decoder(turns, (before[:1], before[1:]))
        past.state["flow"] = torch.cat(after).transpose(0, 1)
        return cast(Tensor, flow)

    def _pool(self, local: Tensor, mood: Tensor, is_user: Tensor, past: RecurrentState) -> Tensor:
        """(10) and (11) as running sums. Before the customer's first turn, all classes tie."""
        pooling = self.architecture.pooling
        if pooling == "last":
            pooled = past.hold_latest("satisfaction", local, is_user)
        else:
            if pooling == "attention":
                local = local * self.importance(mood).clamp(-8, 8).exp()
            elif pooling == "voting" and not self.training:  # votes have no gradient
                local = (local == local.amax(2, keepdim=True)).to(local.dtype)
            pooled = past.accumulate("satisfaction", local * is_user)
        # Not `+ 1e-8`, which the ONNX exporter removes as an addition of zero.
        return functional.normalize(pooled.clamp(min=1e-8), p=1, dim=2)


class _TransformerBlock(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        dense = architecture.dense
        self.heads, self.span = architecture.attention_heads, architecture.span
        self.project = nn.Linear(dense, 3 * dense)
        self.combine = nn.Linear(dense, dense)
        self.feed_forward = nn.Sequential(
            nn.Linear(dense, architecture.feed_forward),
            nn.ReLU(),
            nn.Linear(architecture.feed_forward, dense),
        )
        self.first_norm, self.second_norm = nn.LayerNorm(dense), nn.LayerNorm(dense)

    def forward(self, turns: Tensor, visible: Tensor, past: RecurrentState) -> Tensor:
        query, pairs = self.project(turns).tensor_split([turns.shape[2]], 2)
        key, value = past.extend_window("pairs", pairs, self.span).chunk(2, 2)
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in (query, key, value)
        )
        attended = functional.scaled_dot_product_attention(
            query, key, value, attn_mask=(~visible[:, None]).to(query.dtype) * _HIDDEN
        )
        turns = self.first_norm(turns + self.combine(attended.transpose(1, 2).flatten(2)))
        return cast(Tensor, self.second_norm(turns + self.feed_forward(turns)))


def _multiply_by_distance(turns: Tensor, window: Tensor, span: int) -> Tensor:
    """Each turn's dot products with the `span` turns before it, oldest first: [B, T, span]."""
    steps = torch.arange(window.shape[1], device=turns.device)
    return (turns @ window.mT).gather(
        2, (steps[:-span, None] + steps[:span]).expand(turns.shape[0], -1, -1)
    )


def _attend(scores: Tensor, allowed: Tensor) -> Tensor:
    """Softmax over the allowed turns; all zeros where there are none."""
    return scores.where(allowed, _HIDDEN).softmax(2) * allowed
