"""Lists and targets' ranks under one rule for ties, so that a metric always describes the list that is served.

Equal scores stand in the order of a hash of the items' ids. It is the same in every run, and knows nothing of an item's
age or popularity, as the ids themselves often do. So a tie earns what chance earns.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pandas.util import hash_array
from torch import Tensor

from recbole_ext.nn.top import largest

CACHED_SCORES = 2**20  # that a CPU compares at a time, so that they stay in its cache


class TieOrder:
    def __init__(self, item_tokens: Any, device: torch.device) -> None:
        self._tokens, self._device = item_tokens, device

    @cached_property
    def precedence(self) -> Tensor:
        """[N], from 1 to N. Of two items that tie, the one with more comes first."""
        hashes = hash_array(np.asarray(self._tokens, dtype=object), categorize=False)
        return torch.from_numpy(hashes.argsort(kind="stable").argsort() + 1).to(self._device, torch.float32)

    def best(self, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The values and items of the best min(k, N) of each row of scores [B, N], best first."""
        k = min(k, scores.shape[1])
        values, items = largest(scores, min(k + 1, scores.shape[1]))
        tied = ((values[:, 1:] == values[:, :-1]) & (values[:, 1:] > -math.inf)).any(1).nonzero()[:, 0]
        values, items = values[:, :k], items[:, :k]
        if len(tied):
            last = values[tied, -1:]  # the items with this score compete for the places that the better ones leave
            winners = largest(scores.index_select(0, tied).eq_(last).float().mul_(self.precedence), k)[1]
            turn = (values[tied] == last).cumsum(1) - 1
            chosen = torch.where(turn < 0, items[tied], winners.gather(1, turn.clamp(min=0)))
            order = self.precedence[chosen].argsort(1, descending=True)
            order = order.gather(1, values[tied].gather(1, order).argsort(dim=1, descending=True, stable=True))
            items[tied] = chosen.gather(1, order)
        return values, items

    def ranks(self, scores: Tensor, owners: Tensor, targets: Tensor, depth: float = math.inf) -> Tensor:
        """Where each target stands in its owner's row, from 1; 0 for one that is masked. Owners ascend.

        A target that has `depth` better items may be put before those that it ties with, which saves looking for them.
        """
        own = scores[owners, targets]
        reachable = own > -math.inf
        single = len(own) == len(scores)
        above, suspect = (count_above(scores, own), reachable) if single else _count_in_sets(scores, own, owners)
        for part in (reachable & suspect & (above < depth)).nonzero()[:, 0].split(_step(scores)):
            equal = scores.index_select(0, owners[part]).eq_(own[part, None]).float()
            if (tied := equal.sum(1) > 1).any():
                part, equal = (part, equal) if tied.all() else (part[tied], equal[tied])
                earlier = torch.gt(self.precedence, self.precedence[targets[part], None], out=torch.empty_like(equal))
                above[part] += equal.mul_(earlier).sum(1).long()
        return (above + 1) * reachable


def count_above(scores: Tensor, bounds: Tensor) -> Tensor:
    """How many of each row are above its bound. Floats are summed ten times as fast as booleans."""
    step = _step(scores)
    buffer = torch.empty_like(scores[:step], dtype=torch.float32)
    parts = zip(scores.split(step), bounds[:, None].split(step), strict=True)
    return torch.cat([torch.gt(rows, bound, out=buffer[: len(rows)]).sum(1) for rows, bound in parts]).long()


def _step(scores: Tensor) -> int:
    return len(scores) if scores.is_cuda else max(1, CACHED_SCORES // scores.shape[1])


def _count_in_sets(scores: Tensor, bounds: Tensor, owners: Tensor) -> tuple[Tensor, Tensor]:
    """For several bounds in each row, at the cost of one sort: how many are above each, and whether two equal it."""
    of_rows = np.split(bounds.cpu().numpy(), owners.bincount().cumsum(0)[:-1].tolist())
    places = [
        (row.searchsorted(each), row.searchsorted(each, "right"))
        for row, each in zip(np.sort(scores.cpu().numpy()), of_rows, strict=True)
    ]
    below, at_most = torch.from_numpy(np.concatenate(places, 1)).to(scores.device)
    return scores.shape[1] - at_most, at_most > below + 1
