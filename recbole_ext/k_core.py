"""The filter by numbers of interactions, which `convert` and loading share."""

from collections.abc import Callable

import numpy as np

CountRule = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]  # each row's code, and which counts of a code pass


def core_rows(n_rows: int, rules: list[CountRule]) -> np.ndarray:
    """The rows that are left when those that break a rule are dropped, again and again until none does."""
    rows = np.arange(n_rows)
    while len(rows):
        kept = np.ones(len(rows), dtype=bool)
        for codes, passes in rules:
            kept &= passes(np.bincount(codes[rows]))[codes[rows]]
        if kept.all():
            break
        rows = rows[kept]
    return rows
