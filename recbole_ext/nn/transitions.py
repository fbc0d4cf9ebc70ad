"""Sparse, bounded tables of which items follow which in the training histories."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

SMOOTHING = 3  # added to an item's count before it scales a transition
PATH_WIDTH = 32  # neighbours through which two-step similarity is followed
MAX_LOOK_UPS = 2**20  # of neighbours, held at once
BLOCK = 2048  # rows of a product held at once


class NeighbourTable(nn.Module):
    """For each item: at most `width` other items [N, width], filled up with 0, and values [N, width, F] for them."""

    def __init__(self, n_items: int, width: int, n_values: int) -> None:
        super().__init__()
        self.items = nn.Buffer(torch.zeros(n_items, width, dtype=torch.int32))
        self.values = nn.Buffer(torch.zeros(n_items, width, n_values, dtype=torch.float16))

    def fill(self, chosen: sp.csr_array, columns: Iterable[np.ndarray] | None = None) -> None:
        """Take the places of `chosen`, whose rows fit the width, and its values or else the `columns` of values."""
        used = torch.from_numpy(np.arange(self.items.shape[1]) < np.diff(chosen.indptr)[:, None]).to(self.items.device)
        self.items.zero_().masked_scatter_(used, torch.from_numpy(chosen.indices).to(self.items))
        for index, column in enumerate([chosen.data] if columns is None else columns):
            self.values[..., index].zero_().masked_scatter_(used, torch.from_numpy(column).to(self.values))

    def forward(self, rows: Tensor, items: Tensor, weights: Tensor, places: Tensor, n_candidates: int) -> Tensor:
        """Sum the values from history entries (rows, items [H]; weights [H, D]) to candidates: [B, C, D·F].

        `places` [B, N] holds 1 + each item's place among its row's candidates, or 0.
        """
        sums = weights.new_zeros(len(places) * n_candidates, weights.shape[1] * self.values.shape[2])
        size = max(1, MAX_LOOK_UPS // self.items.shape[1])
        for row, item, weight in zip(rows.split(size), items.split(size), weights.split(size), strict=True):
            found = places.take(row[:, None] * places.shape[1] + self.items.index_select(0, item))
            entry, slot = found.nonzero(as_tuple=True)
            terms = (weight[entry, :, None] * self.values[item[entry], slot][:, None]).flatten(1)
            sums.index_add_(0, row[entry] * n_candidates + found[entry, slot] - 1, terms)
        return sums.view(len(places), n_candidates, -1)


def pairs_within(starts: np.ndarray, targets: np.ndarray, span: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each distance up to `span`, and the targets whose sequences have an event that far before them."""
    for steps in range(1, span + 1):
        targets = targets[targets - steps >= starts[targets]]
        yield steps, targets


def transition_matrix(
    items: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
    span: int,
    times: np.ndarray | None = None,
) -> sp.csr_array:
    """T[i, j] sums 1 / distance over the targets j that follow an i within `span` steps, scaled by both counts.

    With `times`, the distance is 1 + the time between the two.
    """
    shape = (len(counts), len(counts))
    scale = ((counts + SMOOTHING) ** -0.5 * (counts > 0)).astype(np.float32)
    matrix = sp.csr_array(shape, dtype=np.float32)
    for steps, later in pairs_within(starts, targets, span):
        before, after = items[later - steps].astype(np.int32), items[later].astype(np.int32)
        distance = steps if times is None else 1 + np.abs(times[later] - times[later - steps], dtype=np.float32)
        matrix += sp.csr_array((scale[before] * scale[after] / distance, (before, after)), shape=shape)
    return matrix


def at_places(matrix: sp.csr_array, chosen: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The entries of a matrix, and of its transpose, at the places of `chosen`."""
    if not chosen.nnz:
        return chosen.data, chosen.data
    rows = np.repeat(np.arange(chosen.shape[0], dtype=chosen.indices.dtype), np.diff(chosen.indptr))
    return matrix[rows, chosen.indices], matrix[chosen.indices, rows]


def strongest_in_blocks(rows_of: Callable[[slice], sp.csr_array], n_rows: int, width: int) -> sp.csr_array:
    """As `strongest`, of a matrix that is never held whole."""
    blocks = [strongest(rows_of(slice(start, start + BLOCK)), width) for start in range(0, n_rows, BLOCK)]
    return sp.csr_array(sp.vstack(blocks, format="csr"))


def strongest(matrix: sp.csr_array, width: int) -> sp.csr_array:
    """The matrix with only the `width` largest entries of each row."""
    matrix = matrix.sorted_indices()
    counts = np.diff(matrix.indptr)
    for row in np.flatnonzero(counts > width):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[values <= np.partition(values, -width - 1)[-width - 1]] = 0  # a tie at the cut goes whole, not by id
    matrix.eliminate_zeros()
    return matrix.copy()  # which frees the room of the others


def two_step_similarity(both_ways: sp.csr_array, width: int) -> sp.csr_array:
    """How strongly two items share neighbours."""
    near = strongest(both_ways, PATH_WIDTH)
    return strongest_in_blocks(lambda rows: near[rows] @ near, near.shape[0], width)
