"""Putting a dataset's rows in order and splitting them, singly or in baskets."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from recbole_ext.data.baskets import MOSTLY_TIED, in_baskets, order_times
from recbole_ext.data.events import TEST, TRAIN, Events
from recbole_ext.data.splitting import RatioCuts, event_order, sequence_starts, split_events
from recbole_ext.errors import UserError

Arranged = tuple[np.ndarray, Events]  # the rows in their new order, and their events, still without columns


@dataclass
class Unarranged:
    """One entry for each row. Pre-split rows bring their `files` and `phases`."""

    config: Any
    cuts: RatioCuts
    users: np.ndarray
    items: np.ndarray
    times: np.ndarray | None
    orders: np.ndarray | None  # the basket column
    owners: np.ndarray  # what the rows of one sequence share
    files: np.ndarray | None = None
    phases: np.ndarray | None = None

    def arranged(self) -> Arranged:
        config = self.config
        if config["baskets"] is True and self.times is None:
            raise UserError("baskets=True needs times, which order the baskets. Name their column with TIME_FIELD.")
        undecided = config["baskets"] == "auto" and self.times is not None
        if config["baskets"] is True or (undecided and config["has_baskets"]):
            return self._in_baskets()
        singly = self._singly()
        if undecided and self.files is None and (singly[1].tied_share(TEST) or 0) > MOSTLY_TIED:
            whole = self._in_baskets()
            return whole if len(whole[1].targets(TRAIN)) else singly  # as when every row has one time
        return singly

    def _singly(self) -> Arranged:
        config, in_time = self.config, self.config["eval_args"]["order"] == "TO"
        keys = [each for each in (self.files, self.times if in_time else None) if each is not None]
        shuffled = not in_time or (config["tie_order"] == "shuffle" and self.times is not None)
        order = event_order(self.owners, self.items, keys, config["split_seed"] if shuffled else None)
        return order, self._split(order, self.times, None)

    def _in_baskets(self) -> Arranged:
        """A customer with two orders is tested on the second, though RecBole tests no user with two events."""
        assert self.times is not None
        times = order_times(self.owners, self.orders, self.times)
        seed = None if self.config["eval_args"]["order"] == "TO" else self.config["split_seed"]
        order, heads = in_baskets(self.owners, self.items, times, self.files, seed)
        events = self._split(order, times, heads)
        # Where nobody has four orders, the second of three must train.
        return order, events if len(events.targets(TRAIN)) else self._split(order, times, heads, kept=1)

    def _split(self, order: np.ndarray, times: np.ndarray | None, heads: np.ndarray | None, kept: int = 0) -> Events:
        users, times = self.users[order], None if times is None else times[order]
        split = partial(
            split_events, eval_args=self.config["eval_args"], cuts=self.cuts, seed=self.config["split_seed"]
        )
        if self.phases is not None:
            phases = self.phases[order]
        elif heads is None or times is None:
            phases = split(users, times)
        else:
            firsts, sizes = np.unique(heads, return_counts=True)
            phases = np.repeat(split(users[firsts], times[firsts], kept=kept), sizes)
        return Events(users, self.items[order], sequence_starts(self.owners[order]), phases, times, heads=heads)
