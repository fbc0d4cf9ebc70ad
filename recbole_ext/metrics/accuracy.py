"""The accuracy of a list, as RecBole defines it. It comes from the targets' ranks, so a long list costs nothing."""

import numpy as np

from recbole_ext.metrics.lists import Lists
from recbole_ext.metrics.registry import metric


def _found(lists: Lists) -> tuple[np.ndarray, np.ndarray]:
    """The case and the rank of each target that is listed, in the order of the lists."""
    listed = (lists.ranks > 0) & (lists.ranks <= lists.k)
    return np.divmod(np.sort(lists.owners[listed] * (lists.k + 1) + lists.ranks[listed], kind="stable"), lists.k + 1)


def _n_found(lists: Lists) -> np.ndarray:
    return np.bincount(_found(lists)[0], minlength=len(lists))


@metric(ranks_only=True)
def Hit(lists: Lists) -> np.ndarray:
    return _n_found(lists) > 0


@metric(ranks_only=True)
def Recall(lists: Lists) -> np.ndarray:
    return _n_found(lists) / lists.n_targets


@metric(ranks_only=True)
def Precision(lists: Lists) -> np.ndarray:
    return _n_found(lists) / lists.k


@metric(ranks_only=True)
def MRR(lists: Lists) -> np.ndarray:
    cases, ranks = _found(lists)
    return np.bincount(cases, (np.diff(cases, prepend=-1) > 0) / ranks, len(lists))


@metric(ranks_only=True)
def MAP(lists: Lists) -> np.ndarray:
    cases, ranks = _found(lists)
    so_far = np.arange(1, len(cases) + 1) - cases.searchsorted(cases)
    return np.bincount(cases, so_far / ranks, len(lists)) / np.minimum(lists.n_targets, lists.k)


@metric(ranks_only=True)
def NDCG(lists: Lists) -> np.ndarray:
    cases, ranks = _found(lists)
    discounts = 1 / np.log2(np.arange(2, lists.k + 2))
    ideal = discounts.cumsum()[np.minimum(lists.n_targets, lists.k) - 1]
    return np.bincount(cases, discounts[ranks - 1], len(lists)) / ideal
