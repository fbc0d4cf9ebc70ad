"""The diversity of a list's categories."""

from __future__ import annotations

import numpy as np
from scipy.special import entr

from recbole_ext.metrics.lists import Lists
from recbole_ext.metrics.loads import by_blocks, list_loads
from recbole_ext.metrics.registry import metric


@metric(categories=True)
def CategoryEntropy(lists: Lists) -> np.ndarray:
    """The natural-log entropy of each list's categories. An item's weight of 1 is split over its categories.

    With `category_counting: authors`, as in DDSRec's code, an item counts once for each, and counts are divided by k.
    """
    authors = lists.config["category_counting"] == "authors"
    weights = lists.catalogue.category_weights.sign() if authors else lists.catalogue.category_weights

    def entropies(items: np.ndarray) -> np.ndarray:
        loads, n_lone, lone_load = list_loads(weights, items)
        totals = np.full(len(items), lists.k) if authors else np.maximum(loads.sum(1) + n_lone * lone_load, 1)
        rows = np.repeat(np.arange(len(items)), np.diff(loads.indptr))
        return np.bincount(rows, entr(loads.data / totals[rows]), len(items)) + n_lone * entr(lone_load / totals)

    return by_blocks(entropies, weights, lists.items)


@metric(categories=True)
def CategoryCoverage(lists: Lists) -> np.ndarray:
    """The share of the catalogue's categories that each list holds."""
    weights = lists.catalogue.category_weights

    def counts(items: np.ndarray) -> np.ndarray:
        loads, n_lone, _ = list_loads(weights, items)
        return np.diff(loads.indptr) + n_lone

    return by_blocks(counts, weights, lists.items) / weights.shape[1]
