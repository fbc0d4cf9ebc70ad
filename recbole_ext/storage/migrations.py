"""Bringing what an earlier release stored up to date. Nothing here imports torch."""

import math
from typing import Any

from recbole_ext.settings.resolve import IF_PACKED

FORMAT_VERSION = 3
# How packed models trained in format 1, where a run's settings do not say: the keys are newer, or the model was a
# user's own, whose settings held only what the user had set.
_PACKED_1 = {"schedule": "constant", "spectral_start": 0.0, "hidden_size": 64, "inner_size": 256, "recency_bias": False}
_PACKED_1 |= {"hidden_dropout_prob": 0.4, "attn_dropout_prob": 0.2, "head_temperature": 0.085, "weight_average": 0.997}
_PAPER_1 = {"hidden_size": 256, "hidden_dropout_prob": 0.5, "attn_dropout_prob": 0.5, "weight_average": 0.0}
# Up to format 2, no model read what describes an item, and DSFramePlus read no time but on orders.
_PACKED_2 = {"item_vectors": "none", "neighbour_lift": 0.0, "evidence_events": 2**31, "transition_neighbours": 256}
_PACKED_2 |= {"evidence": ["transitions", "similarity", "categories", "repeats"]}
_PACKED_2 |= {"rescorer_epochs": 6, "rescorer_learning_rate": 0.005, "rescorer_weight_decay": 0.05}
_CATEGORY_WEIGHTS_2 = ("evidence.categories", "evidence.category_sets", "head.categories")


def current_settings(values: dict[str, Any], version: int) -> dict[str, Any]:
    if version == 1:
        paper = values.get("recipe") == "paper"
        if values.get("train_batch_size") == 2048 and not paper:  # the default was a number, and shrank all the same
            values = values | {"train_batch_size": "auto"}
        values = values | {"baskets": False, IF_PACKED: _PACKED_1 | (_PAPER_1 if paper else {})}
    if version <= 2:
        values = values | {IF_PACKED: _PACKED_2 | values.get(IF_PACKED, {})}
    return values


def current_content(content: dict[str, Any], kind: str) -> dict[str, Any]:
    """Of a model, histories or checkpoint file."""
    version = content["format_version"]
    if kind == "model":
        content["settings"] = current_settings(content["settings"], version)
    if version == 1 and kind == "model":
        content["dataset"]["dated"] = False
        if content["settings"].get("budget", "auto") != "auto":  # validation never chose one
            content["weights"]["calibration.chosen_budget"].fill_(math.nan)
    elif version == 1 and kind == "histories":
        content |= {"times": None, "heads": None, "declared": {}}
    elif version == 1 and kind == "checkpoint":
        content["progress"]["seconds"] = sum(epoch["seconds"] for epoch in content["progress"]["curve"])
    if version <= 2:
        _make_categories_sparse(content)
    return content | {"format_version": FORMAT_VERSION}


def _make_categories_sparse(content: dict[str, Any]) -> None:
    """They were a padded table, in the catalogue and again among the weights."""
    if "dataset" in content:
        catalogue = content["dataset"]["catalogue"]
        padded = catalogue.pop("item_categories")
        catalogue |= {"category_counts": (padded > 0).sum(1), "category_numbers": padded[padded > 0] - 1}
    for snapshot in filter(None, (content, content.get("best"), content.get("model"))):
        for name in _CATEGORY_WEIGHTS_2:
            snapshot.get("weights", {}).pop(name, None)
