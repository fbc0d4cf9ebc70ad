"""Whole histories, as slices of one array of items."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from recbole_ext.errors import UserError

TIME, BASKET = "time", "basket"  # the names of two columns of events
MAX_HASHED = 4096  # the latest items that decide a random route


class EventColumns:
    """A batch whose `events` hold the columns that the model declares, each shaped like its items."""

    events: dict[str, Tensor]

    @property
    def times(self) -> Tensor:
        """In seconds, as float64."""
        return self.column(TIME)

    @property
    def baskets(self) -> Tensor:
        return self.column(BASKET)

    def column(self, name: str) -> Tensor:
        if name not in self.events:
            wanted = f"{name}s=True" if name in (TIME, BASKET) else f"columns=[{name!r}]"
            raise UserError(f"The model reads '{name}', so its class needs `inputs = Inputs({wanted})`.")
        return self.events[name]


def count_within(lengths: np.ndarray) -> np.ndarray:
    """0, 1, ... within each run of the given lengths: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def spread(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The runs that begin at `firsts`, end to end: [4, 9] and [2, 1] give [4, 5, 9]."""
    return np.repeat(firsts, counts) + count_within(counts)


@dataclass(frozen=True)
class Histories:
    """History i is `items[begins[i]:ends[i]]`, oldest first, and is never empty.

    `columns` lie beside `items`. `users` is given when the items are the dataset's own events.
    """

    items: Tensor
    begins: np.ndarray
    ends: np.ndarray
    users: np.ndarray | None = None
    columns: Mapping[str, Tensor] = field(default_factory=dict)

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
        return Histories(self.items, self.begins[rows], self.ends[rows], users, self.columns)

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.begins

    def latest(self, count: int) -> Histories:
        """The same histories, cut to their last `count` items."""
        begins = np.maximum(self.begins, self.ends - count)
        return self if np.array_equal(begins, self.begins) else replace(self, begins=begins)  # `self` has its entries

    @cached_property
    def _index(self) -> Tensor:
        ages = count_within(self.lengths)
        rows = np.repeat(np.arange(len(self)), self.lengths)
        return torch.from_numpy(np.stack([rows, self.ends[rows] - 1 - ages, ages])).to(self.items.device)

    @cached_property
    def entries(self) -> tuple[Tensor, Tensor, Tensor]:
        """For every item of every history: its history's row, the item, and its age (0 for the latest)."""
        return self._index[0], self.items.index_select(0, self.places), self._index[2]

    @property
    def places(self) -> Tensor:
        """Where each of `entries` lies in `items` and `columns`."""
        return self._index[1]

    def hashed(self, seed: int) -> Tensor:
        """A number in [0, 1) for each history, which looks random but depends only on its items and the seed."""
        rows, items, ages = self.latest(MAX_HASHED).entries
        sums = items.new_full((len(self),), seed).index_add_(0, rows, _mixed(items * 2**24 + ages))
        return (_mixed(sums) & (2**24 - 1)) / 2**24


def _mixed(values: Tensor) -> Tensor:
    for multiplier in (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D):  # the products wrap around
        values = values * multiplier
        values = values ^ (values >> 32)
    return values
