"""The best of the cheap baselines, which shows whether a model earns its keep."""

from typing import Any

from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.events import Cases
from recbole_ext.evaluation.evaluator import MIN_SAMPLE, Evaluator, Query
from recbole_ext.models.counting import CountingAdapter
from recbole_ext.models.personaltop import PersonalTop
from recbole_ext.models.recentpop import RecentPop
from recbole_ext.models.tifuknn import MAX_CUSTOMERS, TIFUKNN
from recbole_ext.ranking.pipeline import Policy
from recbole_ext.settings.model_entries import entry_of_class

MAX_PAIRS = 2 * 10**9  # of cases and customers, above which TIFU-KNN is no longer cheap


def best_baseline(evaluator: Evaluator, cases: Cases, tested_on: EventDataset) -> dict[str, Any]:
    """Its name and its test metrics. It is chosen on validation or, without that, in its own favour on the test.

    For the test it counts the training events of `tested_on`, as the model did.
    """
    dataset, policy = evaluator.dataset, Policy(evaluator.policy.mask_seen)
    near = dataset.has_baskets and len(cases) * min(dataset.user_num, MAX_CUSTOMERS) <= MAX_PAIRS
    rivals = (_built(kind, dataset) for kind in (PersonalTop, RecentPop, *[TIFUKNN] * near))
    sample = (evaluator.valid if len(evaluator.valid) else cases).sample(MIN_SAMPLE, 0)
    sign = 1 if evaluator.config["valid_metric_bigger"] else -1
    best = max(
        rivals, key=lambda each: sign * each.valid_metric_of(each.validated(sample, each.stopping_metrics, policy))
    )
    best = best if tested_on is dataset else _built(type(best.model), tested_on)
    (ranking,) = best.run(cases, [Query(policy, max(best.metrics.topk), best.metrics.details)])
    return {"model": type(best.model).__name__, "test": best.metrics.measure(ranking)["all"]}


def _built(kind: type, dataset: EventDataset) -> Evaluator:
    model = kind(dataset.config.final_config_dict | entry_of_class(kind).defaults(), dataset)
    return Evaluator(CountingAdapter(model.to(dataset.config["device"]), dataset))
