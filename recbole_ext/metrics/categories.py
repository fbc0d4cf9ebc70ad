"""The diversity of a list's categories."""

import numpy as np
from scipy.special import entr

from recbole_ext.metrics.lists import Lists
from recbole_ext.metrics.loads import by_blocks, list_loads, n_categories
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


@metric(needs_categories=True)
def IntraListDiversity(lists: Lists) -> np.ndarray:
    """One minus the mean cosine between the category sets of two listed items. An item without any is left out."""
    unit_vectors = lists.catalogue.category_weights.sqrt()

    def distances(items: np.ndarray) -> np.ndarray:
        sums, n_lone, lone = list_loads(unit_vectors, items)
        n = np.count_nonzero(n_categories(unit_vectors, items), axis=1)
        cosines = (sums.power(2).sum(1) + n_lone * lone**2 - n) / np.maximum(n * (n - 1), 1)
        return np.where(n > 1, 1 - cosines, 0).clip(0, 1)

    return by_blocks(distances, unit_vectors, lists.items)
