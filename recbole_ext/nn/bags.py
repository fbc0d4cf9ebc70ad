"""Weighted sets, such as each item's categories or words, at a cost that follows the number of their members."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn


class Bags(nn.Module):
    """The rows of a sparse matrix. They come from the catalogue, so they are not among a model's weights."""

    def __init__(self, matrix: sp.csr_array) -> None:
        super().__init__()
        self.n_members, self.most = matrix.shape[1], int(np.diff(matrix.indptr).max(initial=0))
        self.offsets = nn.Buffer(torch.from_numpy(matrix.indptr).long(), persistent=False)
        self.members = nn.Buffer(torch.from_numpy(matrix.indices).long(), persistent=False)
        self.weights = nn.Buffer(torch.from_numpy(matrix.data).float(), persistent=False)

    def forward(self, bags: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The members of these bags [n], end to end: each one's place in `bags`, its number and its weight."""
        return self._spread(bags)[:3]

    def _spread(self, bags: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        firsts = self.offsets.index_select(0, bags)
        sizes = self.offsets.index_select(0, bags + 1) - firsts
        owners, starts = torch.repeat_interleave(sizes), sizes.cumsum(0) - sizes
        places = (firsts - starts).index_select(0, owners).add_(torch.arange(len(owners), device=bags.device))
        return owners, self.members.index_select(0, places), self.weights.index_select(0, places), starts

    def dense(self, bags: Tensor) -> Tensor:
        """[n, members], without waiting for the device."""
        places = self.offsets[bags, None] + torch.arange(self.most, device=bags.device)
        inside = places < self.offsets[bags + 1, None]
        table = self.weights.new_zeros(len(bags), self.n_members)
        return table.scatter_add_(1, self.members[places * inside], self.weights[places * inside] * inside)

    def match(self, items: Tensor, rows: Tensor, past: Tensor, values: Tensor, weighted: bool = True) -> Tensor:
        """[B, C, D]: the dot products of candidates [B, C] with their histories' items, summed under `values` [H, D].

        Entry h of the histories is the item `past[h]` of request `rows[h]`. Unless `weighted`, its members count 1.
        """
        entry, members, weights = self(past)
        keys, slot = members.add_(rows.index_select(0, entry), alpha=self.n_members).unique(return_inverse=True)
        terms = values.index_select(0, entry).mul_(weights[:, None]) if weighted else values.index_select(0, entry)
        profiles = values.new_zeros(keys.numel() + 1, values.shape[1]).index_add_(0, slot + 1, terms)
        slots = torch.zeros(items.shape[0] * self.n_members, dtype=torch.int32, device=items.device)
        slots[keys] = torch.arange(1, keys.numel() + 1, dtype=torch.int32, device=items.device)
        owners, members, weights, starts = self._spread(items.flatten())
        if items.shape[0] > 1:
            bases = torch.arange(len(items), device=items.device).repeat_interleave(items.shape[1]) * self.n_members
            members += bases.index_select(0, owners)
        found = slots.index_select(0, members)
        sums = nn.functional.embedding_bag(found, profiles, starts.int(), mode="sum", per_sample_weights=weights)
        return sums.view(*items.shape, -1)
