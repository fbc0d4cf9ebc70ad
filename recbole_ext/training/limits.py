"""Refusing at once what cannot fit in memory, or could never finish."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import psutil
import torch
from recbole.model.abstract_recommender import AbstractRecommender

from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.events import TEST
from recbole_ext.errors import UserError

MAX_PREDICTED_PAIRS = 10**9  # for a model that scores one item at a time
CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")
# Bytes for each pair of items, and for each user and item, in RecBole's models that hold such a matrix whole.
ITEM_PAIR_BYTES = {"EASE": 24, "ADMMSLIM": 48}
USER_ITEM_BYTES = {"NCEPLRec": 4, "DMF": 4, "NNCF": 8}


def memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limit = CGROUP_LIMIT.read_text().strip() if CGROUP_LIMIT.exists() else ""
    return min(psutil.virtual_memory().total, int(limit) if limit.isdigit() else 2**62)


def check_size(config: Any, dataset: EventDataset) -> None:
    """The estimates are lower bounds, so whatever is refused would have failed."""
    name, n_items, n_cases = config["model"], dataset.item_num, len(dataset.events.targets(TEST))
    size, window = config["hidden_size"] or config["embedding_size"], config["MAX_ITEM_LIST_LENGTH"]
    size = size if isinstance(size, int) else 0
    layers, heads, inner = (
        config[key] if isinstance(config[key], int) else 0 for key in ("n_layers", "n_heads", "inner_size")
    )
    packed = config.settings.model.packed
    slots = config["train_batch_size"] * (1 if packed else window) * config.sequential
    slots = min(slots, len(dataset.events) * (1 if packed else window))
    width = (
        min(window, int((dataset.events.training_spans()[2] - dataset.events.training_spans()[0]).max()))
        if packed
        else window
    )
    needs = {
        f"{name}'s dense matrix over {n_items - 1:,} items": ITEM_PAIR_BYTES.get(name, 0) * n_items**2
        + USER_ITEM_BYTES.get(name, 0) * n_items * dataset.user_num,
        f"A model of size {size:,} over {n_items - 1:,} items": 16
        * (n_items * size + bool(heads) * layers * size * (4 * size + 2 * inner)),
        f"A batch of train_batch_size={config['train_batch_size']:,} with MAX_ITEM_LIST_LENGTH={window:,}": 4
        * slots
        * (4 * size + layers * heads * 2 * width),
        f"A list of topk={max(config['topk']):,} for each of {n_cases:,} test cases": 100
        * n_cases
        * min(n_items, max(config["topk"])),
    }
    available = memory_bytes(config["device"])
    for what, needed in needs.items():
        if needed > available:
            raise UserError(
                f"{what} needs at least {needed / 2**30:,.0f} GB; the limit is this machine's {available / 2**30:.0f} GB of memory."
            )
    one_at_a_time = config.model_class.full_sort_predict is AbstractRecommender.full_sort_predict
    if one_at_a_time and "full" in config["eval_args"]["mode"].values() and n_cases * n_items > MAX_PREDICTED_PAIRS:
        raise UserError(
            f"{name} scores one item at a time, and full ranking would take {n_cases * n_items:,} scores; the limit is "
            f'{MAX_PREDICTED_PAIRS:,}. Use sampled evaluation: --eval_args="{{mode: uni100}}".'
        )
