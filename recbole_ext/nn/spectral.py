"""A start for the item table: items that follow each other begin near each other."""

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from recbole_ext.nn.head import unit
from recbole_ext.nn.transitions import transition_matrix

SPAN, MAX_PAIRS = 20, 8_000_000  # on more data the span shrinks, down to one step


def spectral_vectors(
    items: np.ndarray, starts: np.ndarray, targets: np.ndarray, counts: np.ndarray, size: int
) -> Tensor:
    """[N, size]: each item's row of the leading singular vectors of T + Tᵀ, at length 1; 0 for an item in no pair."""
    forward = transition_matrix(items, starts, targets, counts, int(np.clip(MAX_PAIRS // len(targets), 1, SPAN)))
    both_ways = (forward + forward.T).tocsr()
    rank = max(1, min(size, len(counts) // 4))  # all the singular vectors together would say nothing
    vectors = randomized_svd(both_ways, rank, n_iter=4, power_iteration_normalizer="LU", random_state=0)[0]
    vectors[np.diff(both_ways.indptr) == 0] = 0
    return torch.nn.functional.pad(unit(torch.from_numpy(vectors)), (0, size - rank))
