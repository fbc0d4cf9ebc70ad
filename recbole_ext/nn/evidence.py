"""What DSFramePlus's slow system and selector know beyond the encoder's state."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from recbole_ext.nn.head import unit
from recbole_ext.nn.histories import Histories
from recbole_ext.nn.top import largest, top
from recbole_ext.nn.transitions import NeighbourTable, strongest, transition_matrix, two_step_similarity
from recbole_ext.settings.networks import RescorerSettings

DECAYS = (0.0, 0.6, 1.0)  # weights by age: the latest item alone, the recent ones, the whole history
LOG_FLOOR = -30.0


@dataclass
class Shortlist:
    """The fast path's best C items for each of B requests."""

    items: Tensor  # [B, C]
    scores: Tensor  # [B, C]; -inf where a request has fewer than C items to choose from
    log_p: Tensor  # [B, C + 1] under the fast path; the last column is all the other items together
    features: Tensor  # [B, C, F]


class Evidence(nn.Module):
    """Statistics of the training events, and the features that they give a request."""

    n_features, n_signals = 8 + 7 * len(DECAYS), 16

    def __init__(self, settings: RescorerSettings, item_categories: Tensor) -> None:
        super().__init__()
        self.settings = settings
        n_items = len(item_categories)
        width = min(settings.transition_neighbours, n_items)
        self.transitions = NeighbourTable(n_items, width, 2)
        self.similarity = NeighbourTable(n_items, width, 1)
        self.counts = nn.Buffer(torch.zeros(n_items))
        self.strength = nn.Buffer(torch.zeros(n_items, 2))  # each item's largest and total transition onward
        self.categories = nn.Buffer(item_categories)
        self.category_sets = nn.Buffer(item_categories.unique(dim=0, return_inverse=True)[1][:, None])
        self.decays = nn.Buffer(torch.tensor(DECAYS), persistent=False)

    def fit(self, items: np.ndarray, starts: np.ndarray, targets: np.ndarray, counts: np.ndarray) -> None:
        """Fill the tables from the training targets among the events `items`."""
        self.counts.copy_(torch.from_numpy(counts))
        forward = transition_matrix(items, starts, targets, counts, self.settings.transition_span)
        backward, width = forward.T.tocsr(), self.transitions.items.shape[1]
        if "transitions" in self.settings.evidence:
            self.transitions.fill(strongest(forward + backward, width), [forward, backward])
            onward = self.transitions.values[..., 0].float()
            self.strength.copy_(torch.stack([onward.amax(1), onward.sum(1)], 1))
        if "similarity" in self.settings.evidence:
            similar = two_step_similarity(forward + backward, width)
            self.similarity.fill(similar, [similar])

    def shortlist(self, scores: Tensor, histories: Histories, table: Tensor, fixed_size: bool = True) -> Shortlist:
        """Describe the best of the fast scores [B, N], given the item table [N, d]."""
        best, items = top(scores, min(self.settings.rescore_candidates, scores.shape[1] - 1))
        log_p = log_probabilities(best, scores)
        rest = (1 - log_p.exp().sum(1, keepdim=True)).clamp(min=1e-6).log()
        rows, past, ages = histories.entries
        weights = self.decays ** ages[:, None]  # [H, D]
        totals = weights.new_zeros(len(items), len(DECAYS)).index_add_(0, rows, weights)
        shares = weights / totals[rows]
        n = items.shape[1]
        places = torch.zeros_like(scores, dtype=torch.int16)
        places.scatter_(1, items, torch.arange(1, n + 1, dtype=torch.int16, device=items.device).expand_as(items))
        places[:, 0] = 0

        tastes = table.new_zeros(len(items), len(DECAYS), table.shape[1])
        tastes.index_add_(0, rows, shares[..., None] * unit(table[past])[:, None])
        repeats = weights.new_zeros(len(items), n + 1, len(DECAYS))
        repeats.index_put_((rows, places[rows, past].long()), weights, accumulate=True)
        distinct = torch.bincount((rows * len(table) + past).unique() // len(table), minlength=len(items))
        uses = self.settings.evidence
        of_request = [
            totals[:, -1].log(),
            self.counts[past[ages == 0]].log1p(),
            (1 - distinct / totals[:, -1]) * ("repeats" in uses),
        ]
        of_item = [log_p, log_p - log_p[:, :1], best.clamp(min=LOG_FLOOR), self.counts[items].log1p()]
        of_item.append(torch.arange(n, device=items.device).log1p().expand_as(best))
        features = [
            torch.stack(of_item + [value[:, None].expand_as(best) for value in of_request], -1),
            (30 * self.transitions(rows, past, weights, places, n)).log1p(),
            (100 * self.similarity(rows, past, weights, places, n)).log1p(),
            unit(table[items]) @ tastes.transpose(1, 2),
            overlap(self.categories, items, rows, past, shares) * ("categories" in uses),
            overlap(self.category_sets, items, rows, past, shares) * ("categories" in uses),
            repeats[:, 1:].log1p() * ("repeats" in uses),
        ]
        return Shortlist(items, best, torch.cat([log_p, rest], 1), torch.cat(features, -1))

    def signals(self, scores: Tensor, histories: Histories, table: Tensor) -> Tensor:
        """What the selector sees, at little cost: the fast path's confidence, and the latest items. [B, n_signals]"""
        best, items = largest(scores, min(10, scores.shape[1]))
        log_p = log_probabilities(best, scores)
        recent = np.maximum(histories.ends[:, None] - [1, 2], histories.begins[:, None])
        latest = histories.items[torch.from_numpy(recent).to(scores.device)]  # [B, 2]
        lengths = torch.from_numpy(histories.lengths).to(scores)
        vectors = unit(table[latest])
        summary = [
            log_p[:, 0],
            log_p[:, :2].amin(1),
            log_p[:, -1],
            log_p.logsumexp(1),
            best[:, 0].clamp(min=LOG_FLOOR),
            lengths.log(),
        ]
        summary += [(vectors[:, 0] * vectors[:, 1]).sum(-1), self.counts[items].log1p().mean(1)]
        onward = self.transitions.values[latest[:, 0], :, 0].float()
        listed = (self.transitions.items[latest[:, 0]][:, :, None] == items[:, None]).any(2)
        summary += [(30 * (onward * listed).sum(1)).log1p(), (30 * (onward * ~listed).amax(1)).log1p()]
        return torch.cat(
            [torch.stack(summary, 1), self.counts[latest].log1p(), (30 * self.strength[latest]).log1p().flatten(1)], 1
        )


def log_probabilities(best: Tensor, scores: Tensor) -> Tensor:
    highest = best[:, :1].clamp(min=LOG_FLOOR * 1e3)
    total = (scores - highest).mul_(math.log2(math.e)).exp2_().sum(1, keepdim=True).clamp(min=1)
    return (best - highest - total.log()).clamp(min=LOG_FLOOR)


def overlap(groups: Tensor, items: Tensor, rows: Tensor, past: Tensor, shares: Tensor) -> Tensor:
    """The share of the history that lies in a candidate's groups [N, M], averaged over those groups: [B, C, D]."""
    history, own = groups[past], groups[items]
    size = int(torch.maximum(history.max(), own.max())) + 1
    profile = shares.new_zeros(len(items) * size, shares.shape[1])
    profile.index_add_(0, (rows[:, None] * size + history).flatten(), shares.repeat_interleave(groups.shape[1], 0))
    profile[::size] = 0  # group 0 is padding
    offsets = size * torch.arange(len(items), device=items.device)[:, None, None]
    sums = nn.functional.embedding_bag((own + offsets).flatten(0, 1), profile, mode="sum").unflatten(0, items.shape)
    return sums / (own > 0).sum(-1, keepdim=True).clamp(min=1)
