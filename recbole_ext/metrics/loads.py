"""The categories of many lists at once, at a cost that one item with very many categories does not raise.

`weights` [N, categories] gives an item the same weight in each of its categories, and `items` [B, k] holds the lists.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

WIDE = 64  # categories of one item, above which they are looked up instead of copied into each list that holds it
BLOCK_PAIRS = 2**20  # of a listed item and a category, held at once


def n_categories(weights: sp.csr_array, items: np.ndarray) -> np.ndarray:
    return weights.indptr[items + 1] - weights.indptr[items]


def by_blocks(work: Callable[..., np.ndarray], weights: sp.csr_array, items: Any, *beside: np.ndarray) -> np.ndarray:
    """`work(items, *beside)`, for some of the rows at a time."""
    sizes = n_categories(weights, items)
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes.sum(1) - sizes.max(1) + items.shape[1]) // BLOCK_PAIRS)) + 1
    return np.concatenate([*map(work, *(np.split(each, cuts) for each in (items, *beside)), strict=True)])


def listed_weights(weights: sp.csr_array, items: np.ndarray) -> sp.csr_array:
    """[B * k, categories]: each listed item's weights. A list's widest item keeps only those that another shares."""
    sizes, k = n_categories(weights, items), items.shape[1]
    wide = sizes.max(1) > WIDE
    if not wide.any():
        return weights[items.ravel()]
    widest = np.arange(len(items)) * k + sizes.argmax(1)
    others = items.flatten()
    others[widest[wide]] = 0
    listed = weights[others]
    rows, categories = _summed(listed, k).nonzero()
    slots, categories = widest[rows[wide[rows]]], categories[wide[rows]]
    if not len(slots):
        return listed
    return listed + sp.csr_array((weights[items.ravel()[slots], categories], (slots, categories)), listed.shape)


def list_loads(weights: sp.csr_array, items: np.ndarray) -> tuple[sp.csr_array, np.ndarray, np.ndarray]:
    """Each list's weights [B, categories], and the number [B] and weight [B] of those that `listed_weights` omits."""
    listed, sizes = listed_weights(weights, items), n_categories(weights, items)
    omitted = sizes.sum(1) - np.diff(listed.indptr[:: items.shape[1]])
    widest = items[np.arange(len(items)), sizes.argmax(1)]
    return _summed(listed, items.shape[1]), omitted, weights.data.take(weights.indptr[widest], mode="clip")


def _summed(listed: sp.csr_array, k: int) -> sp.csr_array:
    """The sum of each k rows."""
    n = listed.shape[0]
    return sp.csr_array((np.ones(n), np.arange(n), np.arange(0, n + 1, k)), (n // k, n)) @ listed
