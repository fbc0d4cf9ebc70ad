"""The negatives of RecBole's uniN and popN evaluation. They follow `split_seed`, so every model meets the same ones."""

import numpy as np

from recbole_ext.data.events import Cases
from recbole_ext.errors import UserError
from recbole_ext.evaluation.seen import Seen

MAX_ROUNDS = 100  # a history that leaves hardly an item to draw keeps fewer negatives
HOPELESS = 500  # draws without one negative, after which a case is given up
MAX_NEGATIVES = 5 * 10**8  # over all cases, at four bytes each
BLOCK = 2**22  # negatives that are drawn at once


def check_mode(mode: str, n_cases: int) -> None:
    if mode != "full" and int(mode[3:]) * n_cases > MAX_NEGATIVES:
        raise UserError(
            f"eval_args mode={mode} draws more than {MAX_NEGATIVES:,} negatives for {n_cases:,} cases. "
            f"Use mode=full, or at most {mode[:3]}{MAX_NEGATIVES // n_cases}."
        )


def draw_negatives(cases: Cases, counts: np.ndarray, mode: str, mask_seen: bool, seed: int) -> np.ndarray:
    """[cases, N], drawn with replacement as RecBole does. None is a target or, under `mask_seen`, in the history."""
    rng, n_items, width = np.random.default_rng(seed), len(counts), int(mode[3:])
    bounds = np.cumsum(counts if mode.startswith("pop") else np.arange(n_items) > 0)
    targets = np.sort(cases.owners * n_items + cases.targets)
    seen = Seen(cases.histories, n_items) if mask_seen else None
    negatives = np.zeros(len(cases) * width, dtype=np.int32)
    for start in range(0, len(negatives), BLOCK):
        slots = np.arange(start, min(start + BLOCK, len(negatives)))
        for attempt in range(MAX_ROUNDS):
            rows, drawn = slots // width, bounds.searchsorted(rng.integers(bounds[-1], size=len(slots)), side="right")
            pairs = rows * n_items + drawn
            refused = targets.take(targets.searchsorted(pairs), mode="clip") == pairs
            if seen:
                refused |= seen.holds(rows, drawn)
            negatives[slots] = drawn * ~refused
            slots = slots[refused]
            if attempt == HOPELESS // width:
                first = start // width
                found = negatives[first * width : -(-(start + BLOCK) // width) * width].reshape(-1, width)
                slots = slots[found.max(1)[slots // width - first] > 0]
    return negatives.reshape(-1, width)
