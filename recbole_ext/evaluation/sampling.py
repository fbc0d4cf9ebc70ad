"""The negatives of RecBole's uniN and popN evaluation. They follow `split_seed`, so every model meets the same ones."""

from __future__ import annotations

import numpy as np

from recbole_ext.data.events import Cases

MAX_ROUNDS = 100  # a history that leaves hardly an item to draw keeps fewer negatives


def draw_negatives(cases: Cases, counts: np.ndarray, mode: str, mask_seen: bool, seed: int) -> np.ndarray:
    """[cases, N], drawn with replacement as RecBole does. None is a target or, under `mask_seen`, in the history."""
    rng, n_items = np.random.default_rng(seed), len(counts)
    weights = counts if mode.startswith("pop") else np.arange(n_items) > 0
    bounds = np.cumsum(weights)
    offsets = np.arange(len(cases)) * n_items
    barred = offsets[cases.owners] + cases.targets
    if mask_seen:
        owners, items, _ = cases.histories.entries
        barred = np.concatenate([barred, (owners * n_items + items).cpu().numpy()])
    barred.sort()
    negatives = np.zeros((len(cases), int(mode[3:])), dtype=np.int64)
    rows, columns = np.indices(negatives.shape).reshape(2, -1)
    for _ in range(MAX_ROUNDS):
        drawn = np.searchsorted(bounds, rng.integers(bounds[-1], size=len(rows)), side="right")
        pairs = offsets[rows] + drawn
        refused = barred[np.searchsorted(barred, pairs).clip(max=len(barred) - 1)] == pairs
        negatives[rows, columns] = drawn * ~refused
        rows, columns = rows[refused], columns[refused]
    return negatives
