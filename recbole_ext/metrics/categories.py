"""The diversity of a list's categories."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from recbole_ext.metrics.lists import Lists
from recbole_ext.metrics.registry import metric


@metric(categories=True)
def CategoryEntropy(lists: Lists) -> np.ndarray:
    """The natural-log entropy of each list's categories. An item's weight of 1 is split over its categories.

    With `category_counting: authors`, as in DDSRec's code, an item counts once for each, and counts are divided by k.
    """
    weights, authors = lists.catalogue.category_weights, lists.config["category_counting"] == "authors"
    loads = _loads(lists, weights.sign() if authors else weights)
    rows = np.repeat(np.arange(len(lists)), np.diff(loads.indptr))
    shares = loads.data / (lists.k if authors else np.bincount(rows, loads.data)[rows])
    return np.bincount(rows, -shares * np.log(shares), len(lists))


@metric(categories=True)
def CategoryCoverage(lists: Lists) -> np.ndarray:
    """The share of the catalogue's categories that each list holds."""
    weights = lists.catalogue.category_weights
    return np.diff(_loads(lists, weights).indptr) / weights.shape[1]


def _loads(lists: Lists, weights: sp.csr_array) -> sp.csr_array:
    """Each list's weight in each category, from the items' weights [N, categories]."""
    assert lists.items is not None
    starts = np.arange(len(lists) + 1) * lists.items.shape[1]
    members = sp.csr_array((np.ones(lists.items.size), lists.items.ravel(), starts), (len(lists), weights.shape[0]))
    return members @ weights
