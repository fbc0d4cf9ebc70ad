"""What a metric is given."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recbole_ext.errors import UserError
from recbole_ext.metrics.registry import Metric


@dataclass(frozen=True)
class Lists:
    """The best `k` items for each of C cases, and the cases' targets. Items are numbered from 1; 0 is no item."""

    k: int
    ranks: np.ndarray  # of the targets, case after case, from 1; 0 for one that cannot be listed
    n_targets: np.ndarray  # [C]
    targets: np.ndarray | None = None  # beside `ranks`
    items: np.ndarray | None = None  # [C, k]
    n_ranked: np.ndarray | None = None  # [C] the items that could be listed
    catalogue: Any = None  # `titles`, and `category_weights` [N, categories]
    popularity: np.ndarray | None = None  # [N] each item's training events
    activity: np.ndarray | None = None  # each user's training events
    config: Any = None

    @cached_property
    def hits(self) -> np.ndarray:
        """[C, k]: whether each place holds a target."""
        hits = np.zeros((len(self), self.k + 2), dtype=bool)
        hits[self.owners, np.minimum(self.ranks, self.k + 1)] = True
        return hits[:, 1:-1]

    @property
    def owners(self) -> np.ndarray:
        """Each target's case."""
        return np.repeat(np.arange(len(self)), self.n_targets)

    def __len__(self) -> int:
        return len(self.n_targets)

    def at(self, k: int) -> Lists:
        return replace(self, k=k, items=None if self.items is None else self.items[:, :k])

    def measure(self, metrics: Iterable[Metric], topk: Iterable[int]) -> dict[str, np.ndarray]:
        """Each metric at each cut-off, under names such as "ndcg@10": an array [C], or one number."""
        values, cuts = {}, [self.at(k) for k in topk]
        for metric in metrics:
            for lists in cuts if metric.cut_off else cuts[:1]:
                key, value = metric.key + f"@{lists.k}" * metric.cut_off, metric.function(lists)
                for name, each in value.items() if isinstance(value, dict) else [(key, value)]:
                    values[name] = self._checked(metric, each)
        return values

    def _checked(self, metric: Metric, value: Any) -> np.ndarray:
        try:
            values = np.asarray(value, dtype=np.float64)
        except TypeError, ValueError, RuntimeError:
            fault = f"a {type(value).__name__} that is no array of numbers"
        else:
            if values.shape not in ((), (len(self),)):
                fault = f"an array of shape {values.shape}"
            elif metric.code and not np.isfinite(values).all():
                fault = "None, NaN or infinity"
            else:
                return values
        raise UserError(
            f"The metric {metric.name} gave {fault}. "
            f"It should give one finite number, or one for each of the {len(self):,} cases."
        )
