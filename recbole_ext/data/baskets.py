"""Orders as the unit of the split. A basket is all of one user's events at one time, each item once."""

import numpy as np
import pandas as pd

from recbole_ext.data.inputs import basket_numbers
from recbole_ext.data.splitting import sequence_starts

MOSTLY_TIED = 0.5  # above this share of test targets that tie with the event before, `baskets: auto` is on


def order_times(users: np.ndarray, orders: np.ndarray | None, times: np.ndarray) -> np.ndarray:
    """Each line gets the earliest time of its order. A line whose order is 0 has none, and keeps its own."""
    if orders is None:
        return times
    return np.where(orders > 0, pd.Series(times).groupby([users, orders]).transform("min").to_numpy(), times)


def line_order(items: np.ndarray, numbers: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The events with each basket's distinct items, in an order that the file cannot change.

    That order looks random, because a model would learn from an order by id.
    """
    mixed = (items.astype(np.uint64) + (numbers.astype(np.uint64) << np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    order = np.lexsort((mixed, numbers, owners))
    again = np.logical_and.reduce([each[order][1:] == each[order][:-1] for each in (items, numbers, owners)])
    return order[np.concatenate([[True], ~again])[: len(order)]]


def in_baskets(
    users: np.ndarray, items: np.ndarray, times: np.ndarray, files: np.ndarray | None, shuffle_seed: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are kept, by user and basket, and for each of those the place of its basket's first."""
    keys = (times,) if files is None else (times, files)
    order = np.lexsort((*keys, users))
    opens = np.logical_or.reduce([np.diff(each[order], prepend=np.nan) != 0 for each in (users, *keys)])
    baskets = np.cumsum(opens) - 1
    if shuffle_seed is not None:  # whole baskets change places within their user's history
        draws = np.random.default_rng(shuffle_seed).random(baskets[-1] + 1)[baskets]
        moved = np.lexsort((draws, *(each[order] for each in keys[1:]), users[order]))
        order, baskets = order[moved], baskets[moved]
    lines = line_order(items[order], basket_numbers(baskets, sequence_starts(users[order])), users[order])
    opens = np.diff(baskets[lines], prepend=-1) != 0
    return order[lines], np.maximum.accumulate(np.arange(len(lines)) * opens)
