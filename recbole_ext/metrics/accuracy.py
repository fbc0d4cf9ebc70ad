"""The accuracy of a list, as RecBole defines it."""

from __future__ import annotations

import numpy as np

from recbole_ext.metrics.lists import Lists
from recbole_ext.metrics.registry import metric


@metric(ranks_only=True)
def Hit(lists: Lists) -> np.ndarray:
    return lists.hits.max(1)


@metric(ranks_only=True)
def Recall(lists: Lists) -> np.ndarray:
    return lists.hits.sum(1) / lists.n_targets


@metric(ranks_only=True)
def Precision(lists: Lists) -> np.ndarray:
    return lists.hits.mean(1)


@metric(ranks_only=True)
def MRR(lists: Lists) -> np.ndarray:
    return lists.hits.any(1) / (lists.hits.argmax(1) + 1)


@metric(ranks_only=True)
def MAP(lists: Lists) -> np.ndarray:
    precisions = lists.hits.cumsum(1) / np.arange(1, lists.k + 1)
    return (precisions * lists.hits).sum(1) / np.minimum(lists.n_targets, lists.k)


@metric(ranks_only=True)
def NDCG(lists: Lists) -> np.ndarray:
    discounts = 1 / np.log2(np.arange(2, lists.k + 2))
    return (lists.hits * discounts).sum(1) / discounts.cumsum()[np.minimum(lists.n_targets, lists.k) - 1]
