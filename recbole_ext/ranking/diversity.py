"""The diversity dial: category-aware selection of a list from a model's best candidates."""

import numpy as np
import scipy.sparse as sp

from recbole_ext.metrics.loads import BLOCK_PAIRS, by_blocks, listed_weights, n_categories
from recbole_ext.nn.histories import count_within

# Chosen on amazon-beauty's validation split.
POOL = 50  # candidates from which a list is selected
SHARPNESS = 1.2  # of relevance, in the pool's standard deviations
STRENGTH = 0.38  # the weight of crowding when the dial is at a half
SATURATION = 10.0  # how soon a category counts as present
BLOCK = 5  # places that are filled together, and then stand in the model's order


def select(scores: np.ndarray, items: np.ndarray, weights: sp.csr_array, diversity: float, k: int) -> np.ndarray:
    """Reorder pools [B, C], best first, and return each item's old place. The items left over keep their order.

    Each step takes the item with the best relevance, discounted as in NDCG, minus the crowding of its categories,
    which follows the entropy that it would fail to add. Relevance comes from scores standardised within the pool, so
    the dial means the same on any scale.
    """
    return by_blocks(lambda items, scores: _select(scores, items, weights, diversity, k), weights, items, scores)


def _select(scores: np.ndarray, items: np.ndarray, weights: sp.csr_array, diversity: float, k: int) -> np.ndarray:
    n_rows, size = items.shape
    present = np.isfinite(scores)
    finite = np.where(present, scores, 0).astype(np.float64)
    counts = np.maximum(present.sum(1, keepdims=True), 1)
    centred = (finite - finite.sum(1, keepdims=True) / counts) * present
    standard = centred / (np.sqrt((centred**2).sum(1, keepdims=True) / counts) + 1e-300)
    penalty = STRENGTH * diversity / max(1 - diversity, 1e-3)
    relevance = np.exp(SHARPNESS * standard) * present
    mean = np.maximum(relevance.sum(1, keepdims=True), 1) / counts
    relevance = np.where(present, relevance / mean / penalty, -1e30)

    # Each row gets its own copy of the categories, so one sparse product serves the whole batch.
    pool, n_columns = listed_weights(weights, items), n_rows * weights.shape[1]
    sizes = np.diff(pool.indptr)
    columns = pool.indices + np.repeat(np.arange(n_rows) * weights.shape[1], sizes.reshape(n_rows, size).sum(1))
    if n_columns > BLOCK_PAIRS:  # then only those that occur
        columns, n_columns = np.unique(columns, return_inverse=True)[1], len(columns) + 1
    pool = sp.csr_array((pool.data, columns, pool.indptr), shape=(n_rows * size, n_columns))
    own_counts = n_categories(weights, items)
    own_entropy, categorised = np.log(np.maximum(own_counts, 1)), own_counts > 0
    some_without = (present & ~categorised).any()

    load, crowding = np.zeros(pool.shape[1]), np.zeros(pool.shape[1])
    rows = np.arange(n_rows)
    blocks = np.full(items.shape, size)
    for step in range(min(k + -k % BLOCK, size)):
        cost = (pool @ crowding).reshape(n_rows, size) - own_entropy
        if some_without:  # such an item adds no variety, so it gains nothing over the average one
            average = cost.sum(1, keepdims=True) / np.maximum(categorised.sum(1, keepdims=True), 1)
            cost = np.where(categorised, cost, average)
        chosen = (relevance - np.log2(step + 2) * cost).argmax(1)
        blocks[rows, chosen] = step // BLOCK
        relevance[rows, chosen] = -np.inf
        picked = rows * size + chosen
        entries = np.repeat(pool.indptr[picked], sizes[picked]) + count_within(sizes[picked])
        load[columns[entries]] += pool.data[entries]
        crowding[columns[entries]] = np.log1p(SATURATION * load[columns[entries]])
    return blocks.argsort(1, kind="stable")
