"""SASRec on the packed path: the control for the models that are built on it."""

from collections.abc import Sequence
from typing import Any

from recbole_ext.models.base import PackedRecommender
from recbole_ext.nn.encoder import Encoding, TransformerEncoder
from recbole_ext.nn.packing import Packed


class FastSASRec(PackedRecommender):
    loss_types: Sequence[str] = ("CE", "BPR")

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.encoder = TransformerEncoder(self.encoder_settings, self.max_seq_length)

    def encode(self, batch: Packed) -> Encoding:
        return self.encoder(self.item_embedding(batch.items.flatten()), batch, self.every_slot)
