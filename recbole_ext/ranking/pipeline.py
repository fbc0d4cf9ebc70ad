"""The one ranking pipeline: whole history → scores → mask → route and re-score → select → list.

Ties: a list shows equal scores in the order of the items' ids, and a target ranks after every item that it ties with.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_ext.errors import UserError
from recbole_ext.models.adapter import Adapter, Scored
from recbole_ext.nn.histories import Histories
from recbole_ext.nn.top import top
from recbole_ext.ranking import diversity
from recbole_ext.settings.networks import RoutingSettings

MAX_REPEAT_SHARE = 0.1  # above it, `mask_seen: auto` does not mask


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
        mask_seen = dataset.repeat_share <= MAX_REPEAT_SHARE if values["mask_seen"] == "auto" else values["mask_seen"]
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
    targets: np.ndarray | None = None  # [B]
    ranks: np.ndarray | None = None  # [B] of the targets, from 1; 0 for one that cannot be listed
    n_ranked: np.ndarray | None = None  # [B] the items that can be listed
    gates: np.ndarray | None = None  # [B] the selector's output
    losses: np.ndarray | None = None  # [B] the targets' cross-entropy; 0 for one that cannot be listed

    def __getitem__(self, rows: np.ndarray | slice) -> Ranking:
        return replace(self, **{name: part[rows] for name, part in vars(self).items() if part is not None})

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
        targets: Tensor | None = None,
        route: Tensor | None = None,
        details: frozenset[str] = frozenset(),
    ) -> Ranking:
        """Lists of length k, unless that is 0, and the ranks of `targets`. `route` overrules the policy's routing."""
        scores = scored.mask(policy.mask_seen, allowed)
        ranking = Ranking(np.zeros(len(scores), dtype=bool))
        if policy.routing is not None:
            if "gates" in details:
                ranking.gates = self.model.worth_of(scored).cpu().numpy()
            ranking.slow = self.model.take_routes(scored, policy.routing, policy.mask_seen, route).cpu().numpy()
            if ranking.slow.any():
                self._check(scored.mask(policy.mask_seen, allowed))
        if targets is not None:
            ranking.targets = targets.cpu().numpy()
            own = scores.gather(1, targets[:, None])
            reachable = own[:, 0] > -math.inf
            ranking.ranks = (_count_at_least(scores, own) * reachable).cpu().numpy()
            if "n_ranked" in details:
                ranking.n_ranked = _count_at_least(scores, torch.finfo(scores.dtype).min).cpu().numpy()
            if "losses" in details:
                ranking.losses = (
                    (-scores.log_softmax(1).gather(1, targets[:, None])[:, 0]).where(reachable, 0).cpu().numpy()
                )
        if k:
            self._list(ranking, scores, policy.diversity, k, targets)
        return ranking

    def _list(self, ranking: Ranking, scores: Tensor, strength: float, k: int, targets: Tensor | None) -> None:
        values, items = (part.cpu().numpy() for part in top(scores, max(k, diversity.POOL) if strength else k))
        items[values == -math.inf] = 0
        if strength:
            pool = slice(diversity.POOL)
            order = diversity.select(
                values[:, pool], items[:, pool], self.dataset.catalogue.category_weights, strength, k
            )
            values[:, pool], items[:, pool] = (np.take_along_axis(part, order, 1) for part in (values, items))
            if targets is not None and ranking.ranks is not None:
                rows = np.flatnonzero((ranking.ranks > 0) & (ranking.ranks <= diversity.POOL))
                ranking.ranks[rows] = (items[rows] == targets.cpu().numpy()[rows, None]).argmax(1) + 1
        ranking.items, ranking.scores = items[:, :k].copy(), values[:, :k].copy()

    def _check(self, scores: Tensor) -> None:
        if not scores.max() < math.inf:
            raise UserError(f"{self.dataset.config['model']} gave a NaN or infinite score. Try a lower learning_rate.")


def _count_at_least(scores: Tensor, bound: Tensor | float) -> Tensor:
    """Summed as floats, which is ten times as fast as booleans, a few rows at a time so that they stay in the cache."""
    bounds = torch.as_tensor(bound, device=scores.device).expand(len(scores), 1)
    step = len(scores) if scores.is_cuda else max(1, 2**18 // scores.shape[1])
    buffer = torch.empty_like(scores[:step])
    parts = zip(scores.split(step), bounds.split(step), strict=True)
    return torch.cat([torch.ge(rows, least, out=buffer[: len(rows)]).sum(1) for rows, least in parts]).long()
