"""From the pipeline's rankings to metrics, through RecBole's own metric classes."""

from __future__ import annotations

import copy
from collections import Counter, defaultdict
from inspect import signature
from typing import Any

import numpy as np
import torch
from recbole.evaluator import Collector
from recbole.evaluator.base_metric import TopkMetric
from recbole.evaluator.collector import DataStruct
from recbole.evaluator.register import metrics_dict

from recbole_ext.data.dataset import EventDataset
from recbole_ext.evaluation.metrics import CategoryMetric
from recbole_ext.ranking.pipeline import Ranking

UNROUNDED = 18  # decimal places


class RankingCollector(Collector):
    """Collects from ranks and lists, so no matrix of scores is kept."""

    def __init__(self, config: Any, dataset: EventDataset, metrics: list[str]) -> None:
        names = list(dict.fromkeys(name.lower() for name in metrics))
        super().__init__(config.final_config_dict | {"metrics": names, "metric_decimal_place": UNROUNDED})
        self.metrics = [metrics_dict[name](defaultdict(lambda: None, self.config)) for name in names]
        for metric in self.metrics:
            if isinstance(metric, CategoryMetric):
                dataset.catalogue.require_categories(type(metric).__name__)
        self.data_struct.set("data.num_items", dataset.item_num)
        self.data_struct.set("data.categories", dataset.catalogue.category_weights)
        if self.register.need("data.count_items"):  # RecBole's counter omits each user's first item
            counts = dataset.events.training_counts(dataset.item_num)
            self.data_struct.set("data.count_items", Counter({item: int(counts[item]) for item in counts.nonzero()[0]}))

    @property
    def needs_lists(self) -> bool:
        return bool(self.register.need("rec.items"))

    @property
    def details(self) -> frozenset[str]:
        return frozenset({"n_ranked"} if self.register.need("rec.meanrank") else ())

    def per_case(self, ranking: Ranking) -> dict[str, np.ndarray]:
        """Each case's value of every metric that is a mean over cases."""
        assert ranking.ranks is not None
        values: dict[str, np.ndarray] = {}
        for metric in self.metrics:
            if isinstance(metric, TopkMetric):
                values |= rank_metric(type(metric).__name__, ranking.ranks, self.topk)
            elif isinstance(metric, CategoryMetric):
                values |= metric.per_case(self._struct(ranking))
        return values

    def measure(self, ranking: Ranking, groups: dict[str, np.ndarray] | None = None) -> dict[str, dict[str, float]]:
        """The metrics of all cases, under "all", and of each group's. A group without cases has none."""
        per_case = self.per_case(ranking)
        whole = [metric for metric in self.metrics if not isinstance(metric, TopkMetric | CategoryMetric)]
        results: dict[str, dict[str, float]] = {}
        for group, rows in ({"all": np.ones(len(ranking.slow), dtype=bool)} | (groups or {})).items():
            results[group] = {name: float(values[rows].mean()) for name, values in per_case.items() if rows.any()}
            for metric in whole if rows.any() else ():
                results[group] |= {
                    name: float(value) for name, value in metric.calculate_metric(self._struct(ranking[rows])).items()
                }
        return results

    def _struct(self, ranking: Ranking) -> DataStruct:
        struct = DataStruct()
        struct._data_dict = copy.copy(self.data_struct._data_dict)
        if ranking.items is not None:
            struct.set("rec.items", torch.from_numpy(ranking.items))
        if ranking.ranks is not None and ranking.n_ranked is not None:  # an unreachable target comes after every item
            sizes = ranking.n_ranked + (ranking.ranks == 0)
            columns = [np.where(ranking.ranks > 0, ranking.ranks, sizes), sizes, np.ones_like(sizes)]
            struct.set("rec.meanrank", torch.from_numpy(np.stack(columns, 1).astype(np.float64)))
        return struct


def rank_metric(name: str, ranks: np.ndarray, topk: list[int]) -> dict[str, np.ndarray]:
    """A RecBole top-k metric for each case, from its target's rank (0: unreachable). Each rank is computed once."""
    longest = max(topk)
    distinct, of_case = np.unique(np.where(ranks <= longest, ranks, 0), return_inverse=True)
    metric = metrics_dict[name.lower()]({"topk": topk, "metric_decimal_place": UNROUNDED})
    hits = distinct[:, None] == np.arange(1, longest + 1)
    needs_counts = "pos_len" in signature(metric.metric_info).parameters
    table = metric.metric_info(hits, np.ones(len(hits), dtype=int)) if needs_counts else metric.metric_info(hits)
    return {f"{name.lower()}@{k}": table[of_case, k - 1].astype(np.float64) for k in topk}
