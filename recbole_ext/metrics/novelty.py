"""How little known the listed items are."""

import numpy as np

from recbole_ext.metrics.lists import Lists
from recbole_ext.metrics.registry import metric


@metric
def Novelty(lists: Lists) -> np.ndarray:
    """The mean of -log2 of the listed items' shares of the training events. One is added to every item's count."""
    assert lists.items is not None and lists.popularity is not None
    counts, listed = lists.popularity + 1, lists.items > 0
    bits = -np.log2(counts / counts[1:].sum())
    return bits[lists.items].sum(1, where=listed) / np.maximum(listed.sum(1), 1)
