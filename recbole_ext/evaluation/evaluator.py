"""Running the ranking pipeline over the validation or test cases."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed
from tqdm import tqdm

from recbole_ext.data.events import TEST, VALID, Cases
from recbole_ext.evaluation.gathering import Gathering
from recbole_ext.evaluation.measuring import MetricSet
from recbole_ext.evaluation.sampling import check_mode, draw_negatives
from recbole_ext.evaluation.seen import Seen
from recbole_ext.metrics.registry import registry
from recbole_ext.models.adapter import Adapter
from recbole_ext.nn.histories import Histories
from recbole_ext.nn.processes import rank, world_size
from recbole_ext.ranking.pipeline import Policy, Ranker, Ranking

# `valid_users: auto` samples the validation cases once they need more scores than this, down to at least MIN_SAMPLE.
MAX_VALID_SCORES, MIN_SAMPLE = 10**9, 5000
CALIBRATION_SAMPLE = 2048  # cases that set the threshold for a validation during training
OVERLAP = 16  # times that the cases' histories hold each event, above which their repeats are dropped before masking


@dataclass(frozen=True)
class Query:
    """One way to rank the cases. Several share one pass of the model."""

    policy: Policy
    k: int = 0
    details: frozenset[str] = frozenset()
    route: np.ndarray | None = None


def progress_bar(steps: Iterable[Any], label: str, config: Any) -> Iterable[Any]:
    """A progress bar on standard error, if that is a terminal."""
    return tqdm(steps, label, leave=False, disable=None if config["show_progress"] and rank() == 0 else True)


class Evaluator:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.ranker = adapter, Ranker(adapter)
        self.config, self.dataset, self.model = config, dataset, _ = adapter.config, adapter.dataset, adapter.model
        categorised = dataset.catalogue.n_categories and config["category_metrics"]
        by_default = [each for each in registry().values() if each.categories and categorised]
        chosen = config.valid_metric_function
        self.metrics = MetricSet(dataset, [*config.settings.metrics, *by_default, chosen], config["topk"])
        self.stopping_metrics = MetricSet(dataset, [chosen], [int(config["valid_metric"].partition("@")[2] or 1)])
        self.policy = Policy.of(config, adapter)
        every = dataset.events.cases(VALID, config["device"])
        limit = config["valid_users"]
        if limit == "auto":
            limit = max(MIN_SAMPLE, MAX_VALID_SCORES // dataset.item_num)
        self.valid = every.sample(limit or len(every), config["split_seed"])
        self.pilot = self.valid.sample(MIN_SAMPLE, 0) if config["valid_users"] == "auto" else self.valid
        self.valid_is_sample = len(self.valid) < len(every)
        modes = config["eval_args"]["mode"]
        if {*modes.values()} != {"full"}:
            check_mode(modes["valid"], len(self.valid))
            check_mode(modes["test"], dataset.events.count_cases(TEST))

    @property
    def servable_policy(self) -> Policy:
        """An oracle cannot be served, so the selector stands in for it."""
        oracle = self.policy.routing and self.policy.routing.routing == "oracle"
        return self.policy.routed("learned") if oracle else self.policy

    def slow_rate(self, ranking: Ranking) -> dict[str, float]:
        return {"slow_rate": float(ranking.slow.mean())} if self.policy.routing and len(ranking.slow) else {}

    def validate(self) -> dict[str, float]:
        """The validation metrics, under the routing that will be served."""
        ranking = self.validated(self.valid, self.metrics, self.servable_policy)
        return self.metrics.measure(ranking)["all"] | self.slow_rate(ranking)

    def check_progress(self, quick: bool) -> tuple[float, float]:
        """During training: `valid_metric`, and NDCG without a cut-off; if `quick`, of the fast path on a sample."""
        policy, model = self.policy.routed("fast") if quick else self.servable_policy, self.model
        if policy.routing and model.slow_ready and 0 < model.budget_of(policy.routing) < 1:
            self.calibrate(self.valid.sample(CALIBRATION_SAMPLE, 0).histories, [policy.mask_seen])
        ranking = self.validated(self.pilot if quick else self.valid, self.stopping_metrics, policy)
        assert ranking.ranks is not None
        smooth = (1 / np.log2(ranking.ranks[ranking.ranks > 0] + 1)).sum() / len(ranking.ranks)
        return self.valid_metric_of(ranking), float(smooth)

    def valid_metric_of(self, ranking: Ranking) -> float:
        return self.stopping_metrics.measure(ranking)["all"][self.config["valid_metric"].lower()]

    def validated(self, cases: Cases, metrics: MetricSet, policy: Policy) -> Ranking:
        k = max(metrics.topk) if metrics.needs_lists or self.policy.diversity else 0
        details = metrics.details or frozenset({"listed_ranks_only"})  # no metric looks beyond the cut-offs then
        return self.run(cases, [Query(policy, k, details)], VALID)[0]

    def calibrate(self, histories: Histories, maskings: Iterable[bool] = (False, True)) -> None:
        """Fit the thresholds to the selector's outputs on these histories. No target is read."""
        queries = [
            Query(replace(self.policy, mask_seen=masked).routed("fast"), 0, frozenset({"gates"})) for masked in maskings
        ]

        def gates(rows: np.ndarray) -> list[Ranking]:
            scored = self.ranker.score(histories[rows])  # unmasked comes first, so they can share the scores
            return [self.ranker.rank(scored, query.policy, 0, details=query.details) for query in queries]

        for query, ranking in zip(queries, self._in_batches(histories, gates, "Calibrate"), strict=True):
            self.model.calibration.fit(torch.as_tensor(ranking.gates), query.policy.mask_seen)

    def run(self, cases: Cases, queries: list[Query], phase: int = TEST) -> list[Ranking]:
        """One pass over the cases, and a ranking for each query."""
        device, mode = self.config["device"], self.config["eval_args"]["mode"]["test" if phase == TEST else "valid"]
        negatives = {}
        if mode != "full":
            counts = self.dataset.events.training_counts(self.dataset.item_num)
            for masked in {query.policy.mask_seen for query in queries}:
                negatives[masked] = draw_negatives(cases, counts, mode, masked, self.config["split_seed"] + phase)

        histories = cases.histories
        overlapping = histories.lengths.sum() > OVERLAP * len(histories.items)
        seen = Seen(histories, self.dataset.item_num).distinct() if overlapping else None

        def rankings(rows: np.ndarray) -> list[Ranking]:
            batch = cases[rows]
            allowed = {masked: self._allowed(batch, drawn[rows]) for masked, drawn in negatives.items()}
            scored = self.ranker.score(batch.histories, torch.stack([*allowed.values()]).any(0) if allowed else None)
            scored.seen = None if seen is None else seen[rows]
            return [
                self.ranker.rank(
                    scored if query is queries[-1] else scored.copy(),
                    query.policy,
                    query.k,
                    allowed=allowed.get(query.policy.mask_seen),
                    cases=batch,
                    route=None if query.route is None else torch.from_numpy(query.route[rows]).to(device),
                    details=query.details,
                )
                for query in queries
            ]

        self.model.validating = phase == VALID
        try:
            return self._in_batches(
                histories, rankings, "Test" if phase == TEST else "Validate", int(cases.n_targets.sum())
            )
        finally:
            self.model.validating = False

    def _allowed(self, cases: Cases, negatives: np.ndarray) -> Tensor:
        allowed = np.zeros((len(cases), self.dataset.item_num), dtype=bool)
        np.put_along_axis(allowed, negatives, True, 1)
        allowed[cases.owners, cases.targets] = True
        return torch.from_numpy(allowed).to(self.config["device"])

    @torch.no_grad()
    def _in_batches(
        self, histories: Histories, work: Callable[[np.ndarray], list[Ranking]], label: str, n_targets: int = 0
    ) -> list[Ranking]:
        """Histories of similar length share a batch. Processes take whole batches, so the results equal one's."""
        self.model.eval()
        order = np.argsort(histories.lengths, kind="stable")
        batches = np.split(order, range(self.ranker.batch_size, len(order), self.ranker.batch_size))
        own, gatherings = batches[rank() :: world_size()], list[Gathering]()
        for rows in progress_bar(own, label, self.config):
            rankings = work(rows)
            gatherings = gatherings or [Gathering(len(histories), n_targets) for _ in rankings]
            for gathering, ranking in zip(gatherings, rankings, strict=True):
                gathering.add(ranking)
        done = [(np.concatenate(own), [each.ranking for each in gatherings])] if own else []
        if world_size() > 1:
            gathered: list[Any] = [None] * world_size()
            distributed.all_gather_object(gathered, done)
            done = [batch for share in gathered for batch in share]
        places = np.argsort(np.concatenate([rows for rows, _ in done]))
        return [
            Ranking.concatenate(list(parts))[places] for parts in zip(*(rankings for _, rankings in done), strict=True)
        ]
