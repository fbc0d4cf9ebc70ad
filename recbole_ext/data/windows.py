"""Cutting the training histories into the windows that a packed model reads in one epoch."""

from dataclasses import dataclass

import numpy as np

from recbole_ext.data.events import TRAIN, Events
from recbole_ext.nn.histories import count_within, spread
from recbole_ext.nn.packing import Feed

PER_BASKET = 16  # targets that one basket gives in an epoch, so that a wholesaler's does not outweigh the others


@dataclass(frozen=True)
class Windows:
    """Window i has the inputs `begins[i]:ends[i]`; it has `queries[i]` targets.

    Those are the events after its last few inputs or, with baskets, the run of `listed` from `firsts[i]`.
    """

    begins: np.ndarray
    ends: np.ndarray
    queries: np.ndarray
    firsts: np.ndarray | None = None
    listed: np.ndarray | None = None

    def targets(self, chosen: np.ndarray) -> np.ndarray:
        queries = self.queries[chosen]
        if self.firsts is None or self.listed is None:
            return spread(self.ends[chosen] - queries + 1, queries)
        return self.listed[spread(self.firsts[chosen], queries)]


def overlapping_windows(spans: tuple[np.ndarray, ...], width: int, overlap: float, rng: np.random.Generator) -> Windows:
    """Cover every target once. In a history longer than `width`, each later window begins with context only."""
    starts, firsts, stops = spans
    stride = max(1, round(width * (1 - overlap)))
    first_end = np.where(stops - 1 - starts > width, starts + width - rng.integers(stride, size=len(starts)), stops - 1)
    first_end = np.maximum(first_end, firsts)
    counts = 1 + -((first_end - (stops - 1)) // stride)
    sequence, step = np.repeat(np.arange(len(starts)), counts), count_within(counts)
    ends = np.minimum(first_end[sequence] + step * stride, stops[sequence] - 1)
    covered = np.where(step == 0, firsts[sequence] - 1, first_end[sequence] + (step - 1) * stride)
    return Windows(np.maximum(starts[sequence], ends - width), ends, ends - covered)


def prefix_windows(
    spans: tuple[np.ndarray, ...], width: int, passes: float | None, rng: np.random.Generator
) -> Windows:
    """One window for each target, or for a sample of them in which an event is read about `passes` times."""
    starts, firsts, stops = spans
    sequence = np.repeat(np.arange(len(starts)), stops - firsts)
    ends = firsts[sequence] + count_within(stops - firsts)
    begins = np.maximum(starts[sequence], ends - width)
    if passes is not None:
        mean_length = np.bincount(sequence, ends - begins) / (stops - firsts)
        drawn = rng.random(len(ends)) * mean_length[sequence] < passes
        drawn[rng.integers(len(ends))] = True  # no epoch is empty
        begins, ends = begins[drawn], ends[drawn]
    return Windows(begins, ends, np.ones_like(ends))


def training_windows(events: Events, width: int, overlap: float, feed: Feed, rng: np.random.Generator) -> Windows:
    """With baskets, the last event of each predicts the first few of the next, so shuffle them before."""
    starts, firsts, stops = spans = events.training_spans()
    if events.heads is None:
        if feed.shares_prefixes:
            return overlapping_windows(spans, width, overlap, rng)
        return prefix_windows(spans, width, feed.passes, rng)
    cases = events.cases(TRAIN)
    heads, sizes = cases.histories.ends, np.minimum(cases.n_targets, PER_BASKET)
    begins, low = cases.histories.latest(width).begins, np.arange(len(heads))
    high = low + 1
    if feed.shares_prefixes:
        windows = overlapping_windows((starts, firsts, events.heads[stops - 1] + 1), width, overlap, rng)
        low, high = (
            np.searchsorted(heads, each, side="right") for each in (windows.ends - windows.queries, windows.ends)
        )
        begins, low, high = (each[high > low] for each in (windows.begins, low, high))
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    return Windows(begins, heads[high - 1], offsets[high] - offsets[low], offsets[low], spread(heads, sizes))
