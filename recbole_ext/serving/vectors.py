"""The items' vectors in a model, by which items are alike."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from recbole_ext.errors import UserError
from recbole_ext.models.adapter import Adapter
from recbole_ext.models.base import PackedRecommender


@torch.no_grad()
def item_vectors(adapter: Adapter) -> Tensor:
    """[N, d]: those that our models score with, or the table `item_embedding` of any other model."""
    model = adapter.model
    if isinstance(model, PackedRecommender):
        return model.head.served_vectors().detach().float()
    table = getattr(model, "item_embedding", None)
    if not isinstance(table, nn.Embedding):
        raise UserError(
            f"{adapter.config['model']} has no item vectors, so it knows no similar items. "
            "Ask for a history of that one item instead."
        )
    return table.weight[: adapter.dataset.item_num].detach().float()
