"""RecBole's own sequence encoders on the packed path, where DS-Frame can sit on them."""

from inspect import signature
from typing import Any

import torch

from recbole_ext.errors import UserError
from recbole_ext.models.base import PackedRecommender
from recbole_ext.models.rows import rows_ending_at
from recbole_ext.nn.encoder import Encoding
from recbole_ext.nn.packing import Packed
from recbole_ext.settings.model_entries import entry_of_class


class _Backbone(PackedRecommender):
    """RecBole's `forward` gives the state after the last item alone, so each prefix gets a row."""

    wrapped: Any

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        if self._config["embedding_size"] is None:
            self._config["embedding_size"] = self.hidden_size
        self.encoder = self.wrapped(self._config, dataset)
        self._trim = entry_of_class(self.wrapped).needs.padding_free
        self._n_arguments = len(signature(self.encoder.forward).parameters)
        if (size := self.encoder.item_embedding.embedding_dim) != self.hidden_size:
            raise UserError(f"Set embedding_size (now {size}) and hidden_size (now {self.hidden_size}) to one value.")
        self.encoder.item_embedding = self.item_embedding

    def encode(self, batch: Packed) -> Encoding:
        ends = (batch.items.flatten() > 0).nonzero()[:, 0] if self.every_slot else batch.slots
        places, states = [], []
        for rows, chosen, _ in rows_ending_at(batch, ends, self._trim, self.max_seq_length):
            places.append(ends[chosen])
            states.append(self.encoder.forward(*(rows.items, rows.lengths)[: self._n_arguments]))
            if getattr(states[-1], "shape", None) != (len(chosen), self.hidden_size):
                raise UserError(f"{self.wrapped.__name__}.forward does not give one state of hidden_size for each row.")
        hidden = states[0].new_zeros(batch.items.numel(), self.hidden_size)
        hidden = hidden.index_copy(0, torch.cat(places), torch.cat(states))
        return Encoding(batch, hidden.index_select(0, batch.slots), hidden)


def backbone(model_class: Any) -> Any:
    """A base class with the encoder of a RecBole model, and our item table, head, loss and recipe."""
    if list(signature(model_class.forward).parameters)[1:] not in (["item_seq"], ["item_seq", "item_seq_len"]):
        raise UserError(
            f"{model_class.__name__} cannot be a backbone: that needs forward(item_seq, item_seq_len), which gives a "
            "state from the history's items alone."
        )
    defaults = {"extends": ["FastSASRec", model_class], "embedding_size": None}  # None follows hidden_size
    declared = {"wrapped": model_class, "default_settings": defaults}
    return type(f"{model_class.__name__}Backbone", (_Backbone,), declared | {"__module__": __name__})
