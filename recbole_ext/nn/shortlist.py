"""The candidates that DSFramePlus re-scores, and the history that they are compared with."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from recbole_ext.nn.head import unit

LOG_FLOOR = -30.0


@dataclass
class Past:
    """The U distinct items of B histories, by history."""

    rows: Tensor  # [U]
    items: Tensor  # [U]
    ages: Tensor  # [U] of each one's latest event; 0 is the history's latest
    weights: Tensor  # [U, D] its events, under each of D decays

    def __post_init__(self) -> None:
        self.distinct = torch.bincount(self.rows)  # [B]
        self.totals = self.weights.new_zeros(len(self.distinct), self.weights.shape[1])  # [B, D]
        self.shares = self.weights / self.totals.index_add_(0, self.rows, self.weights)[self.rows]

    def cosines(self, table: Tensor, items: Tensor) -> Tensor:
        """[B, C, D]: the mean cosine of each candidate's row of the table with the history's."""
        vectors, starts = unit(table[self.items]), self.distinct.cumsum(0) - self.distinct
        every = torch.arange(len(vectors), device=items.device)
        tastes = [
            nn.functional.embedding_bag(every, vectors, starts, mode="sum", per_sample_weights=shares)
            for shares in self.shares.T.contiguous()
        ]
        return unit(nn.functional.embedding(items, table)) @ torch.stack(tastes, 2)


@dataclass
class Shortlist:
    """C items for each of B requests, in the order of the fast path."""

    items: Tensor  # [B, C]
    scores: Tensor  # [B, C]; -inf where a request has fewer than C items to choose from
    floor: Tensor  # [B, 1] no item outside that they should stand above has a higher score
    log_p: Tensor  # [B, C + 1] under the fast path; the last column is all the other items together
    features: Tensor  # [B, C, F]


def log_probabilities(best: Tensor, scores: Tensor) -> Tensor:
    highest = best[:, :1].clamp(min=LOG_FLOOR * 1e3)
    total = (scores - highest).mul_(math.log2(math.e)).exp2_().sum(1, keepdim=True).clamp(min=1)
    return (best - highest - total.log()).clamp(min=LOG_FLOOR)


def with_the_rest(log_p: Tensor) -> Tensor:
    return torch.cat([log_p, (1 - log_p.exp().sum(1, keepdim=True)).clamp(min=1e-6).log()], 1)


def lowest(scores: Tensor) -> Tensor:
    """[B, 1]: each row's lowest finite score."""
    return scores.where(scores > -math.inf, math.inf).amin(1, keepdim=True)


def places_of(items: Tensor, scores: Tensor) -> Tensor:
    """[B, N]: 1 + each item's place among its request's candidates [B, C], or 0."""
    steps = torch.arange(1, items.shape[1] + 1, dtype=torch.int16, device=items.device)
    places = torch.zeros_like(scores, dtype=torch.int16).scatter_(1, items, steps.expand_as(items))
    places[:, 0] = 0
    return places
