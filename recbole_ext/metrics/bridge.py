"""RecBole's metric classes as our functions, and ours as classes that its own evaluator can use."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from inspect import signature
from typing import Any

import numpy as np
import torch
from recbole.evaluator import Collector, register
from recbole.evaluator.base_metric import AbstractMetric, TopkMetric
from recbole.evaluator.collector import DataStruct
from recbole.utils import EvaluatorType

from recbole_ext import compat as _compat  # noqa: F401
from recbole_ext.errors import UserError, did_you_mean
from recbole_ext.metrics.lists import Lists
from recbole_ext.metrics.registry import Metric, registry

UNROUNDED = 18  # decimal places


def _counter(counts: np.ndarray) -> Counter[int]:
    return Counter({int(index): int(counts[index]) for index in counts.nonzero()[0]})


def _mean_ranks(lists: Any) -> torch.Tensor:
    lost = np.bincount(lists.owners, lists.ranks == 0)  # an unreachable target comes after every item
    sums = np.bincount(lists.owners, lists.ranks) + lost * (lists.n_ranked + (lost + 1) / 2)
    columns = [sums, lists.n_ranked + lost, lists.n_targets]
    return torch.from_numpy(np.stack(columns, 1).astype(np.float64))


# What a class may name in its `metric_need`.
_RESOURCES: dict[str, Callable[[Any], Any]] = {
    "rec.items": lambda lists: torch.from_numpy(lists.items),
    "rec.topk": lambda lists: torch.from_numpy(np.column_stack([lists.hits, lists.n_targets])),
    "rec.meanrank": _mean_ranks,
    "data.num_items": lambda lists: len(lists.popularity),
    "data.num_users": lambda lists: len(lists.activity),
    "data.count_items": lambda lists: _counter(lists.popularity),  # RecBole's own omits each user's first item
    "data.count_users": lambda lists: _counter(lists.activity),
}


def registered_class(name: str) -> type:
    if name.lower() not in register.metrics_dict:
        known = [each.__name__ for each in register.metrics_dict.values()]
        raise UserError(
            f"There is no metric named '{name[:80]}'.{did_you_mean(name, known)} Name your own as file.py:Name."
        )
    return register.metrics_dict[name.lower()]


def from_recbole(kind: Any) -> Metric:
    if not issubclass(kind, AbstractMetric):
        raise UserError(f"The metric {kind.__name__} should be a function, or a subclass of RecBole's AbstractMetric.")
    if not set(kind.metric_need) <= _RESOURCES.keys():
        raise UserError(
            f"{kind.__name__} scores labelled rows, and this runner ranks items. Use GAUC, or NDCG and the like."
        )
    cut_off = bool({"rec.items", "rec.topk"} & set(kind.metric_need))
    return Metric(kind.__name__, partial(_calculate, kind), kind.smaller, cut_off=cut_off)


def _calculate(kind: Any, lists: Lists) -> dict[str, Any]:
    """The class's own figures; for each case, where they are the mean of its `metric_info`."""
    own = {"topk": [lists.k], "metric_decimal_place": UNROUNDED}
    instance, struct = kind(defaultdict(lambda: None, lists.config.final_config_dict | own)), DataStruct()
    for name in kind.metric_need:
        struct.set(name, _RESOURCES[name](lists))
    results = {name.lower(): value for name, value in instance.calculate_metric(struct).items()}
    if isinstance(instance, TopkMetric) and len(results) == 1:
        with suppress(NotImplementedError):
            arguments = (lists.hits, lists.n_targets)[: len(signature(instance.metric_info).parameters)]
            by_case = instance.metric_info(*arguments)[:, -1]
            return {name: by_case if np.isclose(by_case.mean(), value) else value for name, value in results.items()}
    return results


class _ForRecBole(AbstractMetric):
    metric_type, metric_need = EvaluatorType.RANKING, ("rec.items", "data.catalogue")
    ours: Metric

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.config = config

    def calculate_metric(self, dataobject: DataStruct) -> dict[str, float]:
        if "data.catalogue" not in dataobject:
            raise UserError(f"{self.ours.name} needs `trainer.eval_collector.data_collect(train_data)`, or `fit`.")
        items, catalogue = dataobject.get("rec.items").numpy(), dataobject.get("data.catalogue").catalogue
        none = np.zeros(len(items), dtype=np.int64)
        lists = Lists(items.shape[1], none[:0], none, items=items, catalogue=catalogue, config=self.config)
        values = lists.measure([self.ours], self.config["topk"])
        return {name: round(float(each.mean()), self.decimal_place) for name, each in values.items()}


class _Collected:
    """RecBole's collector calls `cpu` on all that it holds."""

    def __init__(self, catalogue: Any) -> None:
        self.catalogue = catalogue

    def cpu(self) -> _Collected:
        return self


def register_with_recbole(read_catalogue: Callable[[Any, Any], Any]) -> None:
    """Make the category metrics known to RecBole, whose collector has no hook for the items' categories."""
    for key, ours in registry().items():
        if ours.categories:
            register.metrics_dict[key] = type(ours.name, (_ForRecBole,), {"ours": ours})
            register.metric_information[key], register.metric_types[key] = (
                _ForRecBole.metric_need,
                EvaluatorType.RANKING,
            )
    collect = Collector.data_collect

    @wraps(collect)
    def data_collect(collector: Collector, train_data: Any) -> None:
        collect(collector, train_data)
        if collector.register.need("data.catalogue"):
            catalogue = read_catalogue(train_data.dataset, collector.config)
            catalogue.require_categories("A category metric")
            collector.data_struct.set("data.catalogue", _Collected(catalogue))

    Collector.data_collect = data_collect
