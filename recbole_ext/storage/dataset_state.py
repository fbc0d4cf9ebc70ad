"""A dataset as tensors and plain data, in two parts: what a model is built from, and what tells of users."""

import logging
from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

from recbole_ext.data.catalogue import Catalogue
from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.events import Events


def dataset_state(dataset: EventDataset) -> tuple[dict[str, Any], dict[str, Any]]:
    """The part for model.pt, and the part for histories.pt."""
    tokens = {str(field): tokens.tolist() for field, tokens in dataset.field2id_token.items()}
    of_items = {*dataset.alias["item_id"], *dataset.fields(source=[FeatureSource.ITEM, FeatureSource.ITEM_ID])}
    private = tokens.keys() - of_items - set(dataset.config.inputs.columns)
    events, catalogue = dataset.events, dataset.catalogue
    if catalogue.vectors is not None and not dataset.config.inputs.vectors:  # the weights hold what was made of them
        catalogue = replace(catalogue, vectors=np.zeros((dataset.item_num, 0), dtype=np.float32))
    public = {
        "fields": {
            field: [
                kind.value,
                getattr(dataset.field2source[field], "value", dataset.field2source[field]),
                dataset.field2seqlen[field],
            ]
            for field, kind in dataset.field2type.items()
        },
        "buckets": dataset.field2bucketnum,
        "tokens": {field: len(names) if field in private else names for field, names in tokens.items()},
        "item_features": dataset.item_feat and dataset.item_feat.interaction,
        "preloaded": {field: torch.from_numpy(weights) for field, weights in dataset._preloaded_weight.items()},
        "catalogue": {each.name: _stored(getattr(catalogue, each.name)) for each in fields(catalogue)},
        "popularity": torch.from_numpy(events.training_counts(dataset.item_num)),
        "repeat_share": dataset.repeat_share,
        "dated": dataset.dated,
    }
    return public, {
        "tokens": {field: tokens[field] for field in private},
        "user_features": dataset.user_feat and dataset.user_feat.interaction,
        "columns": dataset.columns,
        "starts": torch.from_numpy(events.starts),
        "phases": torch.from_numpy(events.phases),
        "times": _stored(events.times),
        "heads": _stored(events.heads),
        "declared": {name: _stored(column) for name, column in events.columns.items()},
    }


def restore_dataset(config: Any, public: dict[str, Any], private: dict[str, Any] | None) -> EventDataset:
    """Without the private part, the dataset has no events, and its users have no names."""
    dataset = EventDataset.__new__(EventDataset)
    dataset.config, dataset.dataset_name, dataset.logger = config, config["dataset"], logging.getLogger()
    dataset.restored = True
    dataset.max_item_list_len = config["MAX_ITEM_LIST_LENGTH"]
    dataset.item_list_length_field = config["ITEM_LIST_LENGTH_FIELD"]
    dataset._get_preset()
    dataset._get_field_from_config()
    sources = {source.value: source for source in FeatureSource}
    for field, (kind, source, length) in public["fields"].items():
        dataset.set_field_property(field, FeatureType(kind), sources.get(source, source), length)
    dataset.field2bucketnum = public["buckets"]
    for field, tokens in (public["tokens"] | (private["tokens"] if private else {})).items():
        named = isinstance(tokens, list)
        dataset.field2id_token[field] = np.array(tokens if named else [""] * tokens, dtype=object)
        dataset.field2token_id[field] = {token: index for index, token in enumerate(tokens)} if named else {}
    dataset._preloaded_weight = {field: weights.numpy() for field, weights in public["preloaded"].items()}
    dataset.catalogue = Catalogue(**{name: _restored(part) for name, part in public["catalogue"].items()})
    dataset.repeat_share, dataset.dated = public["repeat_share"], public["dated"]
    nothing = torch.zeros(0, dtype=torch.int64)
    private = private or {"columns": dict.fromkeys((dataset.uid_field, dataset.iid_field), nothing)}
    dataset.item_feat = public["item_features"] and Interaction(public["item_features"])
    dataset.user_feat = private.get("user_features") and Interaction(private["user_features"])
    dataset.columns = private["columns"]
    users, items = (dataset.columns[field].numpy() for field in (dataset.uid_field, dataset.iid_field))
    starts, phases = (private.get(name, nothing).numpy() for name in ("starts", "phases"))
    declared = {name: column.numpy() for name, column in private.get("declared", {}).items()}
    dataset.events = Events(
        users, items, starts, phases, _restored(private.get("times")), declared, _restored(private.get("heads"))
    )
    dataset.expose_columns()
    return dataset


def _stored(value: Any) -> Any:
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def _restored(value: Any) -> Any:
    return value.numpy() if isinstance(value, torch.Tensor) else value
