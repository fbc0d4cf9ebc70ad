"""Category-diversity metrics. Importing this module registers them beside RecBole's own."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from recbole.evaluator import register
from recbole.evaluator.base_metric import AbstractMetric
from recbole.utils import EvaluatorType

from recbole_ext import compat as _compat  # noqa: F401


def category_loads(lists: np.ndarray, weights: sp.csr_array) -> sp.csr_array:
    """[B, k] items and their weights [N, categories] -> each list's weight in each category."""
    n_lists, k = lists.shape
    members = sp.csr_array(
        (np.ones(lists.size), lists.ravel(), np.arange(n_lists + 1) * k), (n_lists, weights.shape[0])
    )
    return members @ weights


def category_entropy(lists: np.ndarray, weights: sp.csr_array, counting: str = "split") -> np.ndarray:
    """The natural-log entropy of each list's categories. An item's weight of 1 is split over its categories.

    With `counting="authors"`, as in DDSRec's code, an item counts once for each category and counts are divided by k.
    """
    loads = category_loads(lists, weights.sign() if counting == "authors" else weights)
    rows = np.repeat(np.arange(len(lists)), np.diff(loads.indptr))
    shares = loads.data / (lists.shape[1] if counting == "authors" else np.bincount(rows, loads.data)[rows])
    return np.bincount(rows, -shares * np.log(shares), len(lists))


def category_coverage(lists: np.ndarray, weights: sp.csr_array) -> np.ndarray:
    """The share of the catalogue's categories that each list holds."""
    return np.diff(category_loads(lists, weights).indptr) / weights.shape[1]


class CategoryMetric(AbstractMetric):
    metric_type = EvaluatorType.RANKING
    metric_need = ("rec.items", "data.categories")

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.topk, self.counting = config["topk"], config["category_counting"]

    def of_lists(self, lists: np.ndarray, weights: sp.csr_array) -> np.ndarray:
        raise NotImplementedError

    def per_case(self, dataobject: Any) -> dict[str, np.ndarray]:
        lists, weights = dataobject.get("rec.items").numpy(), dataobject.get("data.categories")
        return {f"{type(self).__name__.lower()}@{k}": self.of_lists(lists[:, :k], weights) for k in self.topk}

    def calculate_metric(self, dataobject: Any) -> dict[str, float]:
        return {name: float(values.mean()) for name, values in self.per_case(dataobject).items()}


class CategoryEntropy(CategoryMetric):
    def of_lists(self, lists: np.ndarray, weights: sp.csr_array) -> np.ndarray:
        return category_entropy(lists, weights, self.counting)


class CategoryCoverage(CategoryMetric):
    def of_lists(self, lists: np.ndarray, weights: sp.csr_array) -> np.ndarray:
        return category_coverage(lists, weights)


for _metric in (CategoryEntropy, CategoryCoverage):  # RecBole looks for metrics in its own module alone
    register.metrics_dict[_metric.__name__.lower()] = _metric
    register.metric_information[_metric.__name__.lower()] = _metric.metric_need
    register.metric_types[_metric.__name__.lower()] = _metric.metric_type
