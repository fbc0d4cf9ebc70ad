"""DS-Frame's user groups: by the length of the training history, and by its items' popularity."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recbole_ext.data.events import TRAIN, Cases, Events

CENTRAL_MASS = (0.01, 0.99)  # the quantiles of length between which the elbow is sought
KINDS = ("common", "challenging")


@dataclass(frozen=True)
class Groups:
    labels: dict[str, np.ndarray]  # for each view, each case's "common", "challenging" or ""
    length_threshold: int
    lengths: np.ndarray  # the distinct training lengths...
    ccdf: np.ndarray  # ...and the share of users with at least each

    def members(self) -> dict[str, np.ndarray]:
        """The cases of each group, under names such as "length/common"."""
        return {f"{view}/{kind}": labels == kind for view, labels in self.labels.items() for kind in KINDS}


def length_ccdf(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, counts = np.unique(lengths, return_counts=True)
    return distinct, np.cumsum(counts[::-1])[::-1] / len(lengths)


def elbow(lengths: np.ndarray) -> int:
    """The joint of the two straight lines that best fit log-CCDF against length, over the central mass."""
    distinct, ccdf = length_ccdf(lengths)
    low, high = np.quantile(lengths, CENTRAL_MASS)
    central = (distinct >= low) & (distinct <= high)
    x, y = distinct[central].astype(np.float64), np.log(ccdf[central])
    if len(x) < 3:
        return int(np.median(lengths))

    def error(joint: float) -> float:
        design = np.stack([np.ones_like(x), x, np.maximum(x - joint, 0)], 1)
        return float(((design @ np.linalg.lstsq(design, y, rcond=None)[0] - y) ** 2).sum())

    return int(min(x[1:-1], key=error))


def group_cases(events: Events, cases: Cases, threshold: int | None, popularity_share: float) -> Groups:
    """Lengths are not capped by the window, and popularity is counted in training alone."""
    histories = cases.histories
    trained = np.concatenate([[0], np.cumsum(events.phases <= TRAIN)])
    own_lengths = trained[histories.ends] - trained[histories.begins]
    lengths = np.bincount(events.starts[events.phases <= TRAIN])
    lengths = lengths[lengths > 0]
    threshold = threshold or elbow(lengths)

    counts = events.training_counts(int(events.items.max()) + 1)
    summed = np.concatenate([[0], np.cumsum(counts[events.items])])
    order = np.argsort((summed[histories.ends] - summed[histories.begins]) / histories.lengths, kind="stable")
    size = int(popularity_share * len(order))
    popularity = np.full(len(order), "", dtype="U11")
    popularity[order[:size]], popularity[order[len(order) - size :]] = "challenging", "common"
    labels = {"length": np.where(own_lengths > threshold, "challenging", "common"), "popularity": popularity}
    return Groups(labels, threshold, *length_ccdf(lengths))
