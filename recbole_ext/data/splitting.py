"""Putting events in order, and dividing them among training, validation and test as `eval_args` says."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from recbole_ext.data.events import TEST, TRAIN, VALID
from recbole_ext.errors import UserError, quoted

RatioCuts = Callable[[int, list[float]], list[int]]  # RecBole's rounding of a ratio split


def event_order(users: np.ndarray, items: np.ndarray, keys: list[np.ndarray], shuffle_seed: int | None) -> np.ndarray:
    """The rows by user, then by `keys`. Rows that still tie keep the file's order, or are shuffled."""
    if shuffle_seed is None:
        return np.lexsort((*keys[::-1], users))
    canonical = np.lexsort((items, *keys[::-1], users))  # so that the shuffle does not depend on the file's order
    noise = np.empty(len(users))
    noise[canonical] = np.random.default_rng(shuffle_seed).random(len(users))
    return np.lexsort((noise, *keys[::-1], users))


def sequence_starts(users: np.ndarray) -> np.ndarray:
    """For each of the sorted events, where its user's events begin."""
    counts = np.bincount(users)
    return (np.cumsum(counts) - counts)[users]


def split_events(
    users: np.ndarray, times: np.ndarray | None, eval_args: dict[str, Any], cuts: RatioCuts, seed: int, kept: int = 1
) -> np.ndarray:
    """The phase of each sorted event. In time order a user's first event is no target, as in RecBole's prefix rows.

    Leave-one-out keeps each user's first `kept` targets for training.
    """
    ((kind, given),) = eval_args["split"].items()
    if kind == "TS":
        assert times is not None
        return np.searchsorted(_cut_off_times(times, given), times, side="right").astype(np.int8)
    skipped = int(eval_args["order"] == "TO")
    index = np.arange(len(users)) - sequence_starts(users) - skipped  # among the user's targets
    totals = np.bincount(users)[users] - skipped
    if kind == "LS":
        phases = np.full(len(users), TRAIN, dtype=np.int8)
        held = {"valid_and_test": (TEST, VALID), "valid_only": (VALID,), "test_only": (TEST,)}[given]
        for from_end, phase in enumerate(held, 1):
            phases[(index == totals - from_end) & (index >= kept) & (index + skipped > 0)] = phase
        return phases
    ratios = [part / sum(given) for part in given]
    if str(eval_args["group_by"]).lower() == "user":
        sizes, size_of = np.unique(totals, return_inverse=True)
        bounds = np.array([cuts(int(size), ratios) for size in sizes])
        return ((index >= bounds[size_of, 0]).astype(np.int8) + (index >= bounds[size_of, 1])).astype(np.int8)
    if not skipped:  # a user's events are already shuffled, so sorted draws keep their phases in order
        draws = np.random.default_rng(seed).random(len(users))
        times = draws[np.lexsort((draws, users))]
    assert times is not None
    order = np.argsort(times, kind="stable")
    counted = index[order] >= 0
    phases = np.empty(len(users), dtype=np.int8)
    phases[order] = np.searchsorted(cuts(int(counted.sum()), ratios), np.cumsum(counted) - counted, side="right")
    return phases


def _cut_off_times(times: np.ndarray, given: list[Any]) -> list[float]:
    """When validation and test begin: from three ratios, two timestamps, or two dates (UTC, for times in seconds)."""
    if len(given) == 3:
        ordered = np.append(np.sort(times), np.inf)
        return [ordered[round(sum(given[:part]) / sum(given) * len(times))] for part in (1, 2)]
    try:
        cut_offs = [
            pd.to_datetime(cut, format="ISO8601", utc=True).timestamp() if isinstance(cut, str) else float(cut)
            for cut in given
        ]
    except ValueError, TypeError:
        raise UserError(
            f"The cut-offs TS: {quoted(given)} should be timestamps, or dates written as 2014-01-31."
        ) from None
    if not times.min() < cut_offs[0] <= cut_offs[1] <= times.max():
        raise UserError(
            f"The cut-offs TS: {quoted(given)} should be in order, and within the data's times, "
            f"which run from {times.min():.0f} to {times.max():.0f}."
        )
    return cut_offs
