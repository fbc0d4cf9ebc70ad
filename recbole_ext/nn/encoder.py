"""The shared sequence encoder: SASRec when causal, BERT4Rec when not (DS-Frame Eq. 5-8)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from recbole_ext.nn.basics import Dropout, attention_bias, compute_dtype, initialise, keep_mask
from recbole_ext.nn.packing import Packed
from recbole_ext.nn.transformer import Layer, Memory
from recbole_ext.settings.networks import EncoderSettings


@dataclass
class Encoding:
    """What an encoder makes of a batch."""

    batch: Packed
    states: Tensor  # [P, d] at the queries: h_u
    hidden: Tensor | None = None  # [T, d] at every slot: H^L; given at least when it was asked for
    memories: list[Memory] = field(default_factory=list)  # each layer's keys and values
    serving: Mapping[str, Any] = field(default_factory=dict)  # the head's settings that a request changes


class AbsolutePositions(nn.Module):
    """A learned vector for each position (Eq. 5), counted from the oldest item, or from the latest."""

    def __init__(self, settings: EncoderSettings, width: int, from_latest: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(width, settings.hidden_size)
        self.from_latest = from_latest

    def forward(self, embedded: Tensor, batch: Packed, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Inputs [T, d] and the attention bias [R, 1, W, W], told the order of the items."""
        positions = batch.remaining if self.from_latest else batch.positions
        return embedded + self.embedding.weight.index_select(0, positions.flatten()), bias


class Recency(nn.Module):
    """In place of positions: an attention bias by distance, and a distance-weighted mean of the inputs."""

    def __init__(self, settings: EncoderSettings, width: int) -> None:
        super().__init__()
        log_distance = torch.arange(width).log1p()
        self.attention = nn.Parameter(-torch.linspace(0.5, 1.5, settings.n_heads)[:, None] * log_distance)
        self.pooling = nn.Parameter(-log_distance)

    def forward(self, embedded: Tensor, batch: Packed, bias: Tensor) -> tuple[Tensor, Tensor]:
        """As `AbsolutePositions`; the bias becomes [R, heads, W, W]."""
        distances = batch.distances()[0].abs().long().clamp(max=len(self.pooling) - 1)
        weights = (bias[:, 0] + self.pooling[distances]).softmax(-1)
        mean = weights @ embedded.view(*batch.items.shape, -1)
        return embedded + mean.flatten(0, 1), bias + self.attention[:, distances]


class TransformerEncoder(nn.Module):
    """Encodes sequences of at most `width` slots."""

    def __init__(self, settings: EncoderSettings, width: int, causal: bool = True, from_latest: bool = False) -> None:
        super().__init__()
        self.causal = causal
        self.history_dropout = settings.history_dropout_prob
        self.order: nn.Module = (
            Recency(settings, width)
            if settings.recency_bias
            else AbsolutePositions(settings, width, from_latest or not causal)
        )
        self.norm = nn.LayerNorm(settings.hidden_size, eps=settings.layer_norm_eps)
        self.dropout = Dropout(settings.input_dropout_prob)
        self.layers = nn.ModuleList(Layer(settings) for _ in range(settings.n_layers))
        initialise(self, settings.initializer_range)

    def inputs(self, embedded: Tensor, batch: Packed, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The first layer's inputs [T, d], and every layer's attention bias [R, heads or 1, W, W]."""
        visible = batch.visible(causal=self.causal)
        if self.training and self.history_dropout:
            itself = torch.eye(batch.width, device=visible.device)
            visible = torch.maximum(visible * keep_mask(visible, self.history_dropout)[0], itself)
        bias = attention_bias(visible) if bias is None else attention_bias(visible) + bias
        hidden, bias = self.order(embedded, batch, bias[:, None])
        return self.entering(hidden), bias

    def entering(self, hidden: Tensor) -> Tensor:
        return self.dropout(self.norm(hidden).to(compute_dtype(hidden)))

    def forward(
        self, embedded: Tensor, batch: Packed, every_slot: bool = False, bias: Tensor | None = None
    ) -> Encoding:
        """Encode item vectors [T, d]. `bias` [R, W, W] is added to the attention logits of every layer."""
        hidden, bias = self.inputs(embedded, batch, bias)
        every_slot = every_slot or len(batch.slots) > 0.75 * len(hidden)
        memories = []
        for layer in self.layers:
            assert isinstance(layer, Layer)
            memories.append(layer.remember(hidden, bias))
            if layer is self.layers[-1] and not every_slot:  # its other outputs would not be read
                states = layer(hidden.index_select(0, batch.slots), for_queries(memories[-1], batch), batch)
                return Encoding(batch, states, None, memories)
            hidden = layer(hidden, memories[-1])
        return Encoding(batch, hidden.index_select(0, batch.slots), hidden, memories)


def for_queries(memory: Memory, batch: Packed) -> Memory:
    """A memory that every slot reads, as the queries alone read it."""
    return replace(memory, bias=rows_of_queries(memory.bias, batch))


def rows_of_queries(bias: Tensor, batch: Packed) -> Tensor:
    """[R, heads, W, W] -> [R, heads, Q, W]"""
    return bias.gather(2, batch.columns[:, None, :, None].expand(-1, bias.shape[1], -1, batch.width))
