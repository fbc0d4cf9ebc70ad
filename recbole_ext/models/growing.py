"""A fitted model that takes newly listed items, without training."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.catalogue import numbered
from recbole_ext.data.content import folded_in
from recbole_ext.errors import UserError
from recbole_ext.models.adapter import Adapter
from recbole_ext.models.building import build_model
from recbole_ext.nn.head import ContentTable


def with_new_items(
    adapter: Adapter, ids: Sequence[str], titles: Sequence[str], categories: Sequence[list[str]]
) -> Adapter:
    """The new items get the numbers after the known ones. Categories that training never saw are left out.

    It builds a model, so call it within `borrowed`.
    """
    table, old = getattr(adapter.model, "item_embedding", None), adapter.dataset
    if not isinstance(table, ContentTable):
        raise UserError(
            f"This {adapter.config['model']} knows items by their ids alone, so it cannot take new ones. Train "
            "DSFramePlus, or another of our models with --item_vectors=auto, on data with titles or categories."
        )
    dataset, field, catalogue = copy.copy(old), old.iid_field, old.catalogue
    tokens = np.concatenate([old.item_tokens, np.array(ids, dtype=object)])
    dataset.field2id_token = old.field2id_token | {field: tokens}
    dataset.field2token_id = old.field2token_id | {field: {token: item for item, token in enumerate(tokens)}}
    assert len(dataset.field2token_id[field]) == len(tokens), "new items have new, distinct ids"
    counts, numbers = numbered(list(categories), catalogue.category_names)
    dataset.catalogue = replace(
        catalogue,
        titles=[*catalogue.titles, *titles],
        category_counts=np.concatenate([catalogue.category_counts, counts]),
        category_numbers=np.concatenate([catalogue.category_numbers, numbers]),
        vectors=None if catalogue.vectors is None else np.pad(catalogue.vectors, ((0, len(ids)), (0, 0))),
    )
    grown = build_model(dataset)
    weights, wanted = adapter.model.state_dict(), grown.model.state_dict()
    for name, value in weights.items():
        if isinstance(value, Tensor) and value.shape[:1] == (old.item_num,) and len(wanted[name]) == len(tokens):
            weights[name] = _padded(value, wanted[name].shape)
    grown.model.load_state_dict(weights)
    content = folded_in(dataset.catalogue, np.arange(old.item_num), table.content.cpu().numpy())
    grown.model.item_embedding.content.copy_(torch.from_numpy(content))
    grown.model.eval()
    return grown


def _padded(value: Tensor, shape: torch.Size) -> Tensor:
    padded = value.new_zeros(shape)
    padded[tuple(map(slice, value.shape))] = value
    return padded
