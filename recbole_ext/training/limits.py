"""Refusing at once what cannot fit in memory, or could never finish."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import psutil
import torch
from recbole.model.abstract_recommender import AbstractRecommender

from recbole_ext.data.batches import BATCH_SIZE
from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.events import TEST
from recbole_ext.errors import UserError

log = logging.getLogger(__name__)
SLOW_PREDICTED_PAIRS, MAX_PREDICTED_PAIRS = 10**6, 10**9  # for a model that scores one item at a time
CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limit = CGROUP_LIMIT.read_text().strip() if CGROUP_LIMIT.exists() else ""
    return min(psutil.virtual_memory().total, int(limit) if limit.isdigit() else 2**62)


def check_size(config: Any, dataset: EventDataset) -> None:
    """The estimates are lower bounds, so whatever is refused would have failed."""
    name, n_items, n_cases = config["model"], dataset.item_num, dataset.events.count_cases(TEST)
    available = memory_bytes(config["device"])
    for what, needed in _needs(config, dataset, n_cases).items():
        if needed > available:
            raise UserError(
                f"{what} needs at least {needed / 2**30:,.0f} GB; "
                f"the limit is this machine's {available / 2**30:.0f} GB of memory."
            )
    one_at_a_time = (
        config.model_class.full_sort_predict is AbstractRecommender.full_sort_predict and not config.settings.model.ours
    )
    if one_at_a_time and "full" in config["eval_args"]["mode"].values():
        cost = f"{name} scores one item at a time, and each full ranking takes {n_cases * n_items:,} scores"
        cure = 'sampled evaluation: --eval_args="{mode: uni100}".'
        if n_cases * n_items > MAX_PREDICTED_PAIRS:
            raise UserError(f"{cost}; the limit is {MAX_PREDICTED_PAIRS:,}. Use {cure}")
        if n_cases * n_items > SLOW_PREDICTED_PAIRS:
            log.warning("%s. For a quicker run, use %s", cost, cure)
    if config["n_facet_reranker"] and max(map(int, str(config["reranker_CAN_NUM"] or 0).split(","))) > n_items:
        raise UserError(f"reranker_CAN_NUM={config['reranker_CAN_NUM']} should be at most the {n_items - 1:,} items.")


def _needs(config: Any, dataset: EventDataset, n_cases: int) -> dict[str, int]:
    """The bytes that each large part of a run takes."""
    name, n_items, window = config["model"], dataset.item_num, config["MAX_ITEM_LIST_LENGTH"]
    size, layers, heads, inner = (
        next((config[key] for key in keys if isinstance(config[key], int)), 0)
        for keys in (("hidden_size", "embedding_size"), ["n_layers"], ["n_heads"], ["inner_size"])
    )
    starts, _, stops = dataset.events.training_spans()
    slots, width = config.adapter_class.batch_shape(config, int((stops - starts).mean()))
    batch_size = BATCH_SIZE if config["train_batch_size"] == "auto" else config["train_batch_size"]
    slots *= min(batch_size, len(dataset.events)) * config.sequential
    needs = config.settings.model.needs
    matrix = needs.item_pair_bytes * n_items**2 + needs.user_item_bytes * n_items * dataset.user_num
    weights = n_items * size + bool(heads) * layers * size * (4 * size + 2 * inner)
    batch = f"A batch of train_batch_size={batch_size:,} with MAX_ITEM_LIST_LENGTH={window:,}"
    k = max(config["topk"])
    return {
        f"{name}'s dense matrix over {n_items - 1:,} items": matrix,
        f"A model of size {size:,} over {n_items - 1:,} items": 16 * weights,  # with gradients and two moments
        batch: 4 * slots * (4 * size + layers * heads * 2 * width),
        f"A list of topk={k:,} for each of {n_cases:,} test cases": 100 * n_cases * min(n_items, k),
    }
