"""From the pipeline's rankings to metrics. No matrix of scores is kept."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.events import TRAIN
from recbole_ext.metrics.lists import Lists
from recbole_ext.metrics.registry import Metric
from recbole_ext.ranking.pipeline import Ranking


class MetricSet:
    """Some metrics, on one dataset."""

    def __init__(self, dataset: EventDataset, metrics: Iterable[Metric], topk: list[int]) -> None:
        self.metrics, self.topk = list({each.key: each for each in metrics}.values()), topk
        for metric in self.metrics:
            if metric.categories or metric.needs_categories:
                dataset.catalogue.require_categories(metric.name)
        events = dataset.events
        self._lists = partial(
            Lists,
            max(topk),
            catalogue=dataset.catalogue,
            popularity=events.training_counts(dataset.item_num),
            activity=np.bincount(events.users[events.phases == TRAIN], minlength=dataset.user_num),
            config=dataset.config,
        )

    @property
    def needs_lists(self) -> bool:
        return not all(each.ranks_only for each in self.metrics)

    @property
    def details(self) -> frozenset[str]:
        """What else the pipeline must give."""
        return frozenset({"n_ranked"} if any(each.code or not each.cut_off for each in self.metrics) else ())

    def values(self, ranking: Ranking, metrics: Iterable[Metric] | None = None) -> dict[str, np.ndarray]:
        """Each metric's value for each case, or its one number."""
        assert ranking.ranks is not None and ranking.n_targets is not None
        lists = self._lists(ranking.ranks, ranking.n_targets, ranking.targets, ranking.items, ranking.n_ranked)
        return lists.measure(self.metrics if metrics is None else metrics, self.topk)

    def measure(self, ranking: Ranking, groups: dict[str, np.ndarray] | None = None) -> dict[str, dict[str, float]]:
        """The metrics of all cases, under "all", and of each group's. A group without cases has none."""
        results: dict[str, dict[str, float]] = {group: {} for group in ("all", *(groups or ()))}
        for metric in self.metrics:
            values = self.values(ranking, [metric])
            results["all"] |= {name: float(each.mean()) for name, each in values.items()}
            for group, rows in (groups or {}).items():
                if rows.any() and all(each.ndim for each in values.values()):
                    results[group] |= {name: float(each[rows].mean()) for name, each in values.items()}
                elif rows.any():
                    results[group] |= {
                        name: float(each.mean()) for name, each in self.values(ranking[rows], [metric]).items()
                    }
        return results
