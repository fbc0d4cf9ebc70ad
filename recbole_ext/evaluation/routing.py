"""The routing analysis: DS-Frame's Tables 5-8, worked out from each case's fast and slow results."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.stats import rankdata

from recbole_ext.data.events import VALID, Cases
from recbole_ext.evaluation.evaluator import Evaluator, Query
from recbole_ext.metrics.lists import Lists
from recbole_ext.metrics.registry import find_metric
from recbole_ext.ranking.pipeline import Policy, Ranking

BUDGETS = tuple(step / 10 for step in range(11))
TIMED_REPEATS = 3
MAX_CALIBRATION_SCORES, MIN_CALIBRATION_CASES = 10**9, 10_000
KEPT_GAIN = 0.9  # `budget: auto` is the smallest that keeps this share of the slow system's gain on validation
KEPT_ACCURACY = 0.99  # and this share of its accuracy
KEPT_IN_BASKETS = 0.995  # of the gain, which there is a large part of the whole accuracy


def path_queries(policy: Policy, k: int) -> list[Query]:
    """The two queries whose rankings make `Paths`."""
    k = k if policy.diversity else 0
    return [
        Query(policy.routed("fast"), k, frozenset({"gates", "losses"})),
        Query(policy.routed("slow"), k, frozenset({"losses"})),
    ]


@dataclass(frozen=True)
class Paths:
    """Every case's result on each path."""

    fast: Ranking
    slow: Ranking

    @property
    def loss_gaps(self) -> np.ndarray:
        assert self.fast.losses is not None and self.slow.losses is not None
        return self.fast.losses - self.slow.losses

    def oracle(self, budget: float) -> np.ndarray:
        """Eq. 23 at the cost that meets the budget: the cases whose loss the slow system lowers most."""
        route = np.zeros(len(self.fast.slow), dtype=bool)
        route[np.argsort(-self.loss_gaps, kind="stable")[: round(budget * len(route))]] = True
        return route

    def learned(self, evaluator: Evaluator, budget: float) -> np.ndarray:
        assert self.fast.gates is not None
        if budget in (0, 1):
            return np.full(len(self.fast.gates), bool(budget))
        return self.fast.gates > evaluator.model.calibration.threshold(budget, evaluator.policy.mask_seen)

    def mean(self, route: np.ndarray | float, k: int) -> dict[str, float]:
        """The results under a route; a number is the chance of the slow path, which is random routing on average."""
        fast, slow = (self.values(path, k) for path in (self.fast, self.slow))
        means = {name: float(np.mean(fast[name] + route * (slow[name] - fast[name]))) for name in fast}
        return means | {"slow_rate": float(np.mean(route))}

    @staticmethod
    def values(path: Ranking, k: int) -> dict[str, np.ndarray]:
        assert path.ranks is not None and path.n_targets is not None and path.losses is not None
        return Lists(k, path.ranks, path.n_targets).measure(map(find_metric, ("NDCG", "Hit")), [k]) | {
            "loss": path.losses.astype(float)
        }


def headline_k(topk: list[int]) -> int:
    return 10 if 10 in topk else max(topk)


def calibrate(evaluator: Evaluator) -> None:
    """Calibrate on the next requests: each history as it stands when validation ends. No test event is read."""
    events, config = evaluator.dataset.events, evaluator.config
    count = max(MIN_CALIBRATION_CASES, MAX_CALIBRATION_SCORES // evaluator.dataset.item_num)
    ends = np.random.default_rng(config["split_seed"]).permutation(events.ends_of(VALID))[:count]
    evaluator.calibrate(events.histories(ends, config["device"]))


def choose_budget(evaluator: Evaluator) -> None:
    """Set what `budget: auto` stands for, whatever the run's own budget is. Without validation cases it is 1."""
    budget = 1.0
    if len(evaluator.valid):
        queries = path_queries(evaluator.policy, max(evaluator.config["topk"]))
        budget = smallest_sufficient_budget(evaluator, Paths(*evaluator.run(evaluator.valid, queries, VALID)))
    evaluator.model.calibration.chosen_budget.fill_(budget)


def smallest_sufficient_budget(evaluator: Evaluator, paths: Paths) -> float:
    k = headline_k(evaluator.config["topk"])
    budgets = [step / 20 for step in range(21)]
    scores = [paths.mean(paths.learned(evaluator, budget), k)[f"ndcg@{k}"] for budget in budgets]
    kept = KEPT_IN_BASKETS if evaluator.dataset.has_baskets else KEPT_GAIN
    enough = min(max(scores), max(scores[0] + kept * (scores[-1] - scores[0]), KEPT_ACCURACY * scores[-1]))
    return next(budget for budget, score in zip(budgets, scores, strict=True) if score >= enough)


def analyse(
    evaluator: Evaluator, cases: Cases, paths: Paths, served: np.ndarray, groups: dict[str, np.ndarray]
) -> dict[str, Any]:
    """`served` is the route that the run's own policy gave each case."""
    model, policy, k = evaluator.model, evaluator.policy, headline_k(evaluator.config["topk"])
    assert policy.routing is not None
    budget = model.budget_of(policy.routed("learned").routing)

    def row(route: np.ndarray | float) -> dict[str, float]:
        result = paths.mean(route, k)
        return result | {"cost": 1 + result["slow_rate"] * model.slow_steps}

    def at(share: float) -> dict[str, dict[str, float]]:
        return {
            "learned": row(paths.learned(evaluator, share)),
            "random": row(share),
            "oracle": row(paths.oracle(share)),
        }

    policies = {"fast": row(0.0), "slow": row(1.0)} | at(budget)
    timed = {name: policy.routed(name, budget) for name in ("fast", "slow", "random", "learned")}
    for name, milliseconds in zip(timed, latencies(evaluator, cases, list(timed.values())), strict=True):
        policies[name]["latency_ms"] = milliseconds
    fast, slow = (paths.values(path, k)[f"ndcg@{k}"] for path in (paths.fast, paths.slow))
    learned_gain = (paths.learned(evaluator, budget) - paths.learned(evaluator, budget).mean()) * (slow - fast)
    return {
        "metric": f"ndcg@{k}",
        "masked": policy.mask_seen,
        "budget": budget,
        "steps": model.slow_steps,
        "policies": policies,
        "budgets": [{"budget": share} | at(share) for share in BUDGETS],
        "groups": {
            name: {"cases": int(rows.sum()), "fast": float(fast[rows].mean()), "slow": float(slow[rows].mean())}
            | {"gap": float((slow - fast)[rows].mean()), "slow_rate": float(served[rows].mean())}
            for name, rows in groups.items()
            if rows.any()
        },
        "learned_over_random": {
            "mean": float(learned_gain.mean()),
            "standard_error": float(learned_gain.std() / len(fast) ** 0.5),
        },
        "selector_auc": _auc(paths.fast.gates, paths.oracle(budget) if 0 < budget < 1 else paths.loss_gaps > 0),
    }


@torch.no_grad()
def latencies(evaluator: Evaluator, cases: Cases, policies: list[Policy]) -> list[float]:
    """Milliseconds for each request, in a batch, from history to list: the best of a few rounds."""
    ranker = evaluator.ranker
    histories = cases.sample(ranker.batch_size, 0).histories
    seconds = np.zeros((TIMED_REPEATS, len(policies)))
    for repeat, index in np.ndindex(seconds.shape):
        began = time.perf_counter()
        ranker.rank(ranker.score(histories), replace(policies[index], diversity=0), 10)
        seconds[repeat, index] = time.perf_counter() - began
    return (1000 * seconds.min(0) / len(histories)).tolist()


def _auc(scores: np.ndarray | None, labels: np.ndarray) -> float | None:
    positives, negatives = int(labels.sum()), int((~labels).sum())
    if not (positives and negatives):
        return None
    return float((rankdata(scores)[labels].sum() - positives * (positives + 1) / 2) / (positives * negatives))
