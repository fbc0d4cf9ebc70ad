"""TEDDY, a baseline of the DDSRec paper: a convolution over the trend, and a maximum over the discrete items."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from recbole_ext.models.base import PackedRecommender
from recbole_ext.nn.basics import HIDDEN, Dropout, mlp
from recbole_ext.nn.encoder import Encoding
from recbole_ext.nn.head import ItemTable
from recbole_ext.nn.interests import AdaptiveSplit, TrendConvolution, of_queries
from recbole_ext.nn.packing import Packed
from recbole_ext.nn.processes import batch_mean
from recbole_ext.nn.softmax import Softmax
from recbole_ext.settings.networks import SplitSettings, TeddySettings

MAX_LOGITS = 2**22  # of single items against candidates, held at once


@dataclass(kw_only=True)
class TeddyEncoding(Encoding):
    discrete: Tensor  # [P, W] the slots of each query's discrete items; T in the other places


class TEDDY(PackedRecommender):
    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        size, dropout = self.hidden_size, self.encoder_settings.input_dropout_prob
        self.trend_weight = self.settings(TeddySettings).trend_weight
        self.split = AdaptiveSplit(size, self.settings(SplitSettings))
        self.trend_encoder = TrendConvolution(self.encoder_settings, self.max_seq_length)
        self.norm = nn.Sequential(nn.LayerNorm(size), Dropout(dropout))
        self.discrete_encoder = mlp(*[size] * 5)
        self.discrete_table = ItemTable(self.n_items, size, self.encoder_settings.initializer_range)

    def encode(self, batch: Packed) -> TeddyEncoding:
        embedded = self.item_embedding(batch.items.flatten())
        trend, discrete = self.split(embedded, batch)
        items = self.norm(embedded)
        slots = (batch.slots - batch.slots % batch.width)[:, None] + torch.arange(batch.width, device=items.device)
        slots = slots.where(of_queries(discrete.detach(), batch) > 0.5, len(items))
        hidden = F.pad(items + self.discrete_encoder(items), (0, 0, 0, 1))
        return TeddyEncoding(batch, self.trend_encoder(embedded, batch, trend), hidden, discrete=slots)

    def _diversity(self, encoding: Encoding, vectors: Tensor) -> Tensor:
        """For candidates [n, d], the best sigmoid score over each query's discrete items, or 0 without any: [P, n]."""
        assert isinstance(encoding, TeddyEncoding) and encoding.hidden is not None
        hidden, padding = encoding.hidden, len(encoding.hidden) - 1
        bags = [
            F.embedding_bag(encoding.discrete, (hidden @ chunk.T).float(), mode="max", padding_idx=padding)
            for chunk in vectors.split(max(1, MAX_LOGITS // len(hidden)))
        ]
        return torch.cat(bags, 1).sigmoid() * (encoding.discrete < padding).any(1, keepdim=True)

    def scores(self, encoding: Encoding) -> Tensor:
        return self._diversity(encoding, self.discrete_table.weight).lerp(super().scores(encoding), self.trend_weight)

    def packed_loss(self, batch: Packed) -> Tensor:
        encoding, candidates = self.encode(batch), self.candidates(batch.targets)
        assert encoding.hidden is not None
        targets = batch.to_grid(self.discrete_table(candidates.targets))
        own = batch.from_grid(targets @ encoding.hidden[:-1].view(*batch.items.shape, -1).transpose(1, 2)).float()
        own = own.masked_fill(encoding.discrete == len(encoding.hidden) - 1, HIDDEN).amax(1, keepdim=True).sigmoid()
        diversity = torch.cat([own, self._diversity(encoding, self.discrete_table(candidates.negatives))], 1)
        queries = self.trend_weight * self.head.queries(encoding.states)
        log_p = Softmax(self.head, candidates).log_probabilities(queries[None], slice(None))[0]
        return batch_mean(-(log_p + (1 - self.trend_weight) * diversity).log_softmax(1)[:, 0])
