"""Groups of test cases, which are DS-Frame's user groups, and groups of their targets."""

from dataclasses import dataclass

import numpy as np

from recbole_ext.data.events import TRAIN, Cases, Events

CENTRAL_MASS = (0.01, 0.99)  # the quantiles of length between which the elbow is sought
KINDS = ("common", "challenging")
TARGET_KINDS = {"item": ("new", "tail", "head"), "purchase": ("repeat", "first")}
HEAD_SHARE = 0.2  # of the items that have a training event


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


def item_kinds(counts: np.ndarray) -> np.ndarray:
    """Each item's place in `TARGET_KINDS["item"]`, from its training events. Items that tie at the cut are tail."""
    trained = np.sort(counts[counts > 0])[::-1]
    return (counts > 0).astype(np.int8) + (counts > trained[int(HEAD_SHARE * len(trained))])


def group_targets(events: Events, cases: Cases) -> dict[str, np.ndarray]:
    """For each view, each target's kind. Baskets also tell whether the customer has bought the item before."""
    kinds = {"item": item_kinds(events.training_counts(int(events.items.max()) + 1))[cases.targets]}
    if events.heads is not None:
        kinds["purchase"] = (~events.repeats()[cases.events]).astype(np.int8)
    return {view: np.array(TARGET_KINDS[view], dtype=object)[each] for view, each in kinds.items()}


def unseen_shares(events: Events, cases: Cases) -> dict[str, float]:
    """The share of the cases whose user has no training event, and of the targets whose item has none."""
    trained = events.phases == TRAIN
    return {
        "unseen_user_share": float(np.mean(~np.isin(np.asarray(cases.histories.users), events.users[trained]))),
        "unseen_item_share": float(np.mean(~np.isin(cases.targets, events.items[trained]))),
    }
