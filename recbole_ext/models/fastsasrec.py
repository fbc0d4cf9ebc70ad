"""SASRec on the packed path: the control for the models that are built on it."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from recbole_ext.models.base import PackedRecommender
from recbole_ext.nn.encoder import Encoding, TransformerEncoder
from recbole_ext.nn.packing import Packed
from recbole_ext.nn.processes import batch_mean


class FastSASRec(PackedRecommender):
    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.encoder = TransformerEncoder(self.encoder_settings, self.max_seq_length)

    def encode(self, batch: Packed) -> Encoding:
        return self.encoder(self.item_embedding(batch.items.flatten()), batch, self.every_slot)

    def packed_loss(self, batch: Packed) -> Tensor:
        if self.head_settings.loss_type == "CE":
            return super().packed_loss(batch)
        assert batch.targets is not None and batch.negatives is not None
        vectors = self.head.vectors(torch.cat([batch.targets[None], batch.negatives]))
        logits = (vectors * self.head.queries(self.encode(batch).states)).sum(-1)
        return batch_mean(-F.logsigmoid(logits[0] - logits[1:]))
