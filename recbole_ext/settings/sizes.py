"""What `auto` stands for in a model's window, size and dropout. docs/training.md gives the reasons."""

from typing import Any

import numpy as np

WINDOWS = (50, 100, 200)
DROPOUT_BY_DENSITY = {60: 0.35, 250: 0.2}  # by events for each item; between the two it falls with their logarithm
WIDE, NARROW = 96, 64
WIDE_CATALOGUES = range(2500, 100_000)  # fewer items need no more, and more would fill the memory
NEIGHBOURS, TABLE_ENTRIES = (32, 256), 6_400_000  # for each item in DSFramePlus's tables, and in all


def chosen_sizes(values: Any, lengths: np.ndarray, n_items: int) -> dict[str, Any]:
    """For the keys that are `auto`, from the numbers of events in the training histories."""
    ordered = np.sort(lengths)
    typical = ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)]  # the length of the median event's history
    density, heads = np.log(ordered.sum() / n_items), values.get("n_heads") or 1
    dropout = np.interp(density, np.log(list(DROPOUT_BY_DENSITY)), list(DROPOUT_BY_DENSITY.values()))
    size = WIDE if n_items in WIDE_CATALOGUES else NARROW
    chosen = {
        "MAX_ITEM_LIST_LENGTH": next((window for window in WINDOWS if window >= typical), WINDOWS[-1]),
        "recency_bias": bool(typical > WINDOWS[0]),
        "hidden_size": size + -size % heads,
        "hidden_dropout_prob": round(float(dropout), 2),
        "transition_neighbours": int(np.clip(TABLE_ENTRIES // n_items, *NEIGHBOURS)),
    }
    return {key: value for key, value in chosen.items() if values.get(key) == "auto"}
