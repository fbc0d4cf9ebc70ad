"""Whole histories, as slices of one array of items."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


def count_within(lengths: np.ndarray) -> np.ndarray:
    """0, 1, ... within each run of the given lengths: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


@dataclass(frozen=True)
class Histories:
    """History i is `items[begins[i]:ends[i]]`, oldest first, and is never empty.

    `users` is given when `items` are the dataset's own events, whose other columns a model may then read.
    """

    items: Tensor
    begins: np.ndarray
    ends: np.ndarray
    users: np.ndarray | None = None

    @classmethod
    def of(cls, histories: list[list[int]], device: torch.device | None = None) -> Histories:
        lengths = np.array([len(history) for history in histories])
        ends = np.cumsum(lengths)
        return cls(
            torch.tensor([item for history in histories for item in history], device=device), ends - lengths, ends
        )

    def __len__(self) -> int:
        return len(self.begins)

    def __getitem__(self, rows: np.ndarray | slice) -> Histories:
        users = None if self.users is None else self.users[rows]
        return Histories(self.items, self.begins[rows], self.ends[rows], users)

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.begins

    def latest(self, count: int) -> Histories:
        """The same histories, cut to their last `count` items."""
        return Histories(self.items, np.maximum(self.begins, self.ends - count), self.ends, self.users)

    @cached_property
    def entries(self) -> tuple[Tensor, Tensor, Tensor]:
        """For every item of every history: its history's row, the item, and its age (0 for the latest)."""
        ages = count_within(self.lengths)
        rows = np.repeat(np.arange(len(self)), self.lengths)
        index = torch.from_numpy(np.stack([rows, self.ends[rows] - 1 - ages, ages])).to(self.items.device)
        return index[0], self.items[index[1]], index[2]

    def hashed(self, seed: int) -> Tensor:
        """A number in [0, 1) for each history, which looks random but depends only on its items and the seed."""
        rows, items, ages = self.entries
        sums = items.new_full((len(self),), seed).index_add_(0, rows, _mixed(items * 2**24 + ages))
        return (_mixed(sums) & (2**24 - 1)) / 2**24


def _mixed(values: Tensor) -> Tensor:
    for multiplier in (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D):  # the products wrap around
        values = values * multiplier
        values = values ^ (values >> 32)
    return values
