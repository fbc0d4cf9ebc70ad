"""What our models share: one forward pass over packed batches, behind RecBole's model interface."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
import torch
from pydantic import BaseModel
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.utils import InputType
from torch import Tensor

from recbole_ext.data.catalogue import Catalogue, read_catalogue
from recbole_ext.nn.encoder import Encoding
from recbole_ext.nn.head import Head, ItemTable
from recbole_ext.nn.histories import Histories
from recbole_ext.nn.packing import Feed, Packed, pack
from recbole_ext.nn.processes import batch_mean
from recbole_ext.nn.softmax import Candidates, Softmax, draw_candidates
from recbole_ext.settings.keys import RunKeys
from recbole_ext.settings.model_entries import known_models
from recbole_ext.settings.networks import EncoderSettings, HeadSettings

Group = TypeVar("Group", bound=BaseModel)


class PackedRecommender(SequentialRecommender):
    """A subclass gives `encode`, and extends `packed_loss` if it has more to learn than the next item."""

    input_type = InputType.PAIRWISE  # so that RecBole's loader adds negatives beside the targets, never as targets
    feed = Feed()
    every_slot = False  # whether `encode` must give the states of all slots
    epoch = 1  # the trainer keeps it current

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        entries = [known_models().get(kind.__name__) for kind in type(self).__mro__]
        entry = next((entry for entry in entries if entry and entry.origin == "ours"), known_models()["FastSASRec"])
        defaults = entry.defaults(config["recipe"] or "tuned")  # RecBole's own Config does not load them
        self._values = RunKeys().model_dump() | {"encoding": None} | defaults | config.final_config_dict
        self.encoder_settings = self.settings(EncoderSettings)
        self.head_settings = self.settings(HeadSettings)
        self.hidden_size = self.encoder_settings.hidden_size
        self.item_embedding = ItemTable(self.n_items, self.hidden_size, self.encoder_settings.initializer_range)
        self.head = self.new_head()

    def settings(self, group: type[Group]) -> Group:
        return group.model_validate(self._values)

    def new_head(self) -> Head:
        return Head(self.head_settings, self.item_embedding, self.encoder_settings.initializer_range)

    def catalogue_of(self, dataset: Any) -> Catalogue:
        return getattr(dataset, "catalogue", None) or read_catalogue(dataset, self._values)

    def encode(self, batch: Packed) -> Encoding:
        raise NotImplementedError

    def encode_for_training(self, batch: Packed) -> tuple[Encoding, Tensor | float]:
        """The encoding, and any loss of the backbone's own."""
        return self.encode(batch), 0.0

    def candidates(self, targets: Tensor | None) -> Candidates:
        assert targets is not None
        return draw_candidates(targets, self.n_items, self.head_settings.softmax_negatives)

    def next_item_loss(self, states: Tensor, targets: Tensor | None) -> Tensor:
        """The mean cross-entropy of states [P, d]."""
        total, losses = Softmax(self.head, self.candidates(targets)).cross_entropy(self.head.queries(states))
        return batch_mean(total, len(losses))

    def packed_loss(self, batch: Packed) -> Tensor:
        encoding, own_loss = self.encode_for_training(batch)
        return self.next_item_loss(encoding.states, batch.targets) + own_loss

    def pack(self, histories: Histories) -> Packed:
        """A batch with one query for each history, over its latest items."""
        return pack(histories.latest(self.max_seq_length), appended=self.feed.appended)

    def scores(self, encoding: Encoding) -> Tensor:
        """[P, N]"""
        return self.head.scores(self.head.queries(encoding.states))

    def histories_of(self, interaction: Interaction) -> Histories:
        rows = interaction[self.ITEM_SEQ]
        begins = np.arange(len(rows)) * rows.shape[1]
        return Histories(rows.flatten(), begins, begins + interaction[self.ITEM_SEQ_LEN].cpu().numpy())

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        batch = self.pack(self.histories_of(interaction))
        batch.targets = interaction[self.POS_ITEM_ID]
        if self.NEG_ITEM_ID in interaction:
            batch.negatives = interaction[self.NEG_ITEM_ID][None]
        return self.packed_loss(batch)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self.scores(self.encode(self.pack(self.histories_of(interaction))))

    def predict(self, interaction: Interaction) -> Tensor:
        # RecBole repeats a history for each item to score, so each distinct one is encoded once.
        rows, row_of = torch.unique(interaction[self.ITEM_SEQ], dim=0, return_inverse=True)
        distinct = Interaction({self.ITEM_SEQ: rows, self.ITEM_SEQ_LEN: (rows > 0).sum(1)})
        return self.full_sort_predict(distinct)[row_of, interaction[self.ITEM_ID]]
