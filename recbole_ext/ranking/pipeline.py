"""The one ranking pipeline: whole history → scores → mask → route and re-score → select → list."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.events import Cases
from recbole_ext.errors import UserError
from recbole_ext.models.adapter import Adapter, Scored
from recbole_ext.nn.histories import Histories, spread
from recbole_ext.ranking import diversity
from recbole_ext.ranking.ties import TieOrder, count_above
from recbole_ext.settings.networks import RoutingSettings

# Above this share of repeats, `mask_seen: auto` does not mask. In baskets even a few are most of what can be foreseen.
MAX_REPEAT_SHARE, MAX_IN_BASKETS = 0.1, 0.01
OF_TARGETS = ("targets", "ranks")  # the parts of a Ranking that have an entry for each target


@dataclass(frozen=True)
class Policy:
    """How scores become lists."""

    mask_seen: bool
    diversity: float = 0.0
    routing: RoutingSettings | None = None  # None for a model with one path

    @classmethod
    def of(cls, values: Any, adapter: Adapter) -> Policy:
        """The policy that the settings ask for."""
        dataset = adapter.dataset
        if values["diversity"]:
            dataset.catalogue.require_categories(f"diversity={values['diversity']}")
        limit = MAX_IN_BASKETS if dataset.has_baskets else MAX_REPEAT_SHARE
        mask_seen = dataset.repeat_share <= limit if values["mask_seen"] == "auto" else values["mask_seen"]
        given = {key: values[key] for key in RoutingSettings.model_fields if key in values}
        return cls(mask_seen, values["diversity"], adapter.routing and adapter.routing.model_copy(update=given))

    def routed(self, routing: str, budget: float | None = None) -> Policy:
        """The same policy under another routing, if the model has routes."""
        if self.routing is None:
            return self
        changes = {"routing": routing} | ({} if budget is None else {"budget": budget, "route_threshold": None})
        return replace(self, routing=self.routing.model_copy(update=changes))


@dataclass
class Ranking:
    """What the pipeline gives for B requests. A part that was not asked for is None."""

    slow: np.ndarray  # [B] whether the slow system served the request
    items: np.ndarray | None = None  # [B, k]; 0 once there is nothing left to list
    scores: np.ndarray | None = None  # [B, k]
    n_targets: np.ndarray | None = None  # [B], and T in all
    targets: np.ndarray | None = None  # [T]
    ranks: np.ndarray | None = None  # [T] of the targets, from 1; 0 for one that cannot be listed
    n_ranked: np.ndarray | None = None  # [B] the items that can be listed
    gates: np.ndarray | None = None  # [B] the selector's output
    losses: np.ndarray | None = None  # [B] the targets' mean cross-entropy; 0 for one that cannot be listed

    def __getitem__(self, rows: np.ndarray | slice) -> Ranking:
        parts = {name: part for name, part in vars(self).items() if part is not None}
        index = dict.fromkeys(parts, rows)
        if self.n_targets is not None:
            firsts = self.n_targets.cumsum() - self.n_targets
            index |= dict.fromkeys(OF_TARGETS, spread(firsts[rows], self.n_targets[rows]))
        return replace(self, **{name: part[index[name]] for name, part in parts.items()})

    def of_targets(self, chosen: np.ndarray) -> Ranking:
        """With only the targets `chosen` [T], and only the requests that have one of those."""
        assert self.n_targets is not None and self.targets is not None and self.ranks is not None
        counts = np.add.reduceat(chosen.astype(np.int64), self.n_targets.cumsum() - self.n_targets)
        return replace(self, n_targets=counts, targets=self.targets[chosen], ranks=self.ranks[chosen])[counts > 0]

    def listed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For each entry of each list: its request, its rank, its item and its score."""
        assert self.items is not None and self.scores is not None
        requests, places = self.items.nonzero()
        return requests, places + 1, self.items[requests, places], self.scores[requests, places]

    @classmethod
    def concatenate(cls, parts: list[Ranking]) -> Ranking:
        names = [field.name for field in fields(cls) if getattr(parts[0], field.name) is not None]
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


class Ranker:
    """Ranks the catalogue for batches of at most `batch_size` histories. Use it under `torch.no_grad()`."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.model, self.dataset = adapter, adapter.model, adapter.dataset
        config, on_gpu = adapter.config, adapter.config["device"].type == "cuda"
        n_scores, n_pairs = (8 * adapter.max_scores, 2**25) if on_gpu else (adapter.max_scores, 2**21)  # in attention
        limits = [
            4096 if on_gpu else 256,
            n_scores // self.dataset.item_num,
            n_pairs // self.dataset.max_item_list_len**2,
        ]
        self.batch_size = max(1, min(limits + [config["eval_batch_size"]] * config.sequential))
        self.ties = TieOrder(self.dataset.item_tokens, config["device"])

    def score(self, histories: Histories, wanted: Tensor | None = None, **serving: Any) -> Scored:
        scored = self.adapter.score(histories, wanted, serving)
        self._check(scored.scores)
        return scored

    def rank(
        self,
        scored: Scored,
        policy: Policy,
        k: int,
        *,
        allowed: Tensor | None = None,
        cases: Cases | None = None,
        route: Tensor | None = None,
        details: frozenset[str] = frozenset(),
    ) -> Ranking:
        """Lists of length k, unless that is 0, and the ranks of the cases' targets. `route` overrules the routing."""
        scores = scored.mask(policy.mask_seen, allowed)
        ranking = Ranking(np.zeros(len(scores), dtype=bool))
        if policy.routing is not None:
            if "gates" in details:
                ranking.gates = self.model.worth_of(scored, policy.mask_seen).cpu().numpy()
            ranking.slow = self.model.take_routes(scored, policy.routing, policy.mask_seen, route).cpu().numpy()
            if ranking.slow.any():
                self._check(scored.mask(policy.mask_seen, allowed))
        if cases is not None:
            ranking.n_targets, ranking.targets = cases.n_targets, cases.targets
            owners, targets = (torch.from_numpy(each).to(scores.device) for each in (cases.owners, ranking.targets))
            depth = max(*self.adapter.config["topk"], diversity.POOL) if "listed_ranks_only" in details else math.inf
            ranks = self.ties.ranks(scores, owners, targets, depth)
            ranking.ranks = ranks.cpu().numpy()
            if "n_ranked" in details:
                ranking.n_ranked = count_above(scores, scores.new_full((len(scores),), -math.inf)).cpu().numpy()
            if "losses" in details:
                losses = (-scores.log_softmax(1)[owners, targets]).where(ranks > 0, 0).cpu().numpy()
                ranking.losses = np.bincount(cases.owners, losses) / cases.n_targets
        if k:
            self._list(ranking, scores, policy.diversity, k)
        return ranking

    def _list(self, ranking: Ranking, scores: Tensor, strength: float, k: int) -> None:
        best = self.ties.best(scores, max(k, diversity.POOL) if strength else k)
        values, items = (part.cpu().numpy() for part in best)
        items[values == -math.inf] = 0
        if strength:
            pool = slice(diversity.POOL)
            order = diversity.select(
                values[:, pool], items[:, pool], self.dataset.catalogue.category_weights, strength, k
            )
            values[:, pool], items[:, pool] = (np.take_along_axis(part, order, 1) for part in (values, items))
            if ranking.n_targets is not None and ranking.targets is not None and ranking.ranks is not None:
                near = np.flatnonzero((ranking.ranks > 0) & (ranking.ranks <= diversity.POOL))
                listed = items[np.repeat(np.arange(len(items)), ranking.n_targets)[near]] == ranking.targets[near, None]
                ranking.ranks[near] = listed.argmax(1) + 1
        ranking.items, ranking.scores = items[:, :k].copy(), values[:, :k].copy()

    def _check(self, scores: Tensor) -> None:
        if not scores.amax(1).max() < math.inf:
            raise UserError(f"{self.dataset.config['model']} gave a NaN or infinite score. Try a lower learning_rate.")
