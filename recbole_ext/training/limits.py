"""Refusing at once what cannot fit in memory, or could never finish."""

import logging
from typing import Any

from recbole.model.abstract_recommender import AbstractRecommender

from recbole_ext.data.batches import BATCH_SIZE
from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.events import TEST
from recbole_ext.data.memory import require_memory
from recbole_ext.errors import UserError

log = logging.getLogger(__name__)
SLOW_PREDICTED_PAIRS, MAX_PREDICTED_PAIRS = 10**6, 10**9  # for a model that scores one item at a time


def check_size(config: Any, dataset: EventDataset) -> None:
    """The estimates are lower bounds, so whatever is refused would have failed."""
    name, n_items, n_cases = config["model"], dataset.item_num, dataset.events.count_cases(TEST)
    _check_memory(config, dataset, n_cases)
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


def _check_memory(config: Any, dataset: EventDataset, n_cases: int) -> None:
    """Weights and batches are on the run's device. NumPy holds the rest, in the host's memory."""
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
    model = f"A model of size {size:,} over {n_items - 1:,} items"
    require_memory(f"{name}'s dense matrix over {n_items - 1:,} items", matrix, "Raise item_inter_num_interval")
    require_memory(model, 16 * weights, "Make it smaller", config["device"])  # with gradients and two moments
    require_memory(batch, 4 * slots * (4 * size + layers * heads * 2 * width), "Lower either", config["device"])
    lists = f"A list of topk={k:,} for each of {n_cases:,} test cases"
    require_memory(lists, 100 * n_cases * min(n_items, k), "Lower topk")
    for mode in set(config["eval_args"]["mode"].values()) - {"full"}:
        require_memory(f"mode={mode} for {n_cases:,} cases", 40 * n_cases * int(mode[3:]), "Draw fewer")
    sampling = config["train_neg_sample_args"]
    if sampling["distribution"] != "none":  # RecBole's loader counts the negatives in a batch's size, but not these
        drawn = sampling["sample_num"] * (sampling["candidate_num"] if sampling["dynamic"] else 1)
        rows = min(
            len(dataset.events),
            batch_size if config.settings.model.packed else -(-batch_size // sampling["sample_num"]),
        )
        what = f"A batch with {drawn:,} negatives for each target"
        require_memory(what, 4 * rows * drawn * max(size, 2), "Lower sample_num or candidate_num", config["device"])
