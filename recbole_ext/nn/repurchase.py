"""What DSFramePlus's slow system knows on a log of orders: who buys what again, and when."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from recbole_ext.nn.bags import Bags
from recbole_ext.nn.histories import BASKET, TIME, Histories, count_within
from recbole_ext.nn.shortlist import LOG_FLOOR, Past, Shortlist, log_probabilities, lowest, places_of, with_the_rest
from recbole_ext.nn.top import largest
from recbole_ext.nn.transitions import NeighbourTable, strongest_in_blocks
from recbole_ext.nn.word_evidence import WordEvidence
from recbole_ext.settings.networks import RescorerSettings

MAX_EVENTS = 4096  # the latest of a history that are read
BY_ORDERS, BY_TIME = (1.0, 0.9, 0.6, 0.0), (0.9, 0.5)  # what is left of a purchase after one order, and one usual gap
N_PERIODS, PERIOD = 26, 14 * 86400  # an item's sales are counted for each fortnight of the last year
NEIGHBOURS, PER_CUSTOMER = 64, 200  # items like each item, from the latest distinct items of each customer
PRIOR = 5  # made-up average purchases that steady an item's rates


@dataclass
class _Purchases:
    """The U distinct items of B histories, and the histories themselves."""

    rows: Tensor  # [U]
    items: Tensor  # [U]
    ages: Tensor  # [U] the orders since its latest purchase
    weights: Tensor  # [U, D] its purchases, under each decay
    features: Tensor  # [U, F]
    customers: Tensor  # [B, F']
    latest: Tensor  # [B] the time of the latest order; NaN if it is not known


class RepurchaseEvidence(nn.Module):
    """As `Evidence`, for histories of baskets. In a request without times, the orders are one usual gap apart."""

    n_signals = 10

    def __init__(self, settings: RescorerSettings, categories: Bags, words: WordEvidence | None, dated: bool) -> None:
        super().__init__()
        self.settings, self.dated, n_items = settings, dated, len(categories.offsets) - 1
        self.categories, self.words = categories, words
        self.n_features = 42 + (words.count_features(2) if words else 0)
        self.alike = NeighbourTable(n_items, min(NEIGHBOURS, n_items), 1)
        self.habits = nn.Buffer(torch.zeros(n_items, 5))  # orders, customers, two rates of repurchase, the interval
        self.sales = nn.Buffer(torch.zeros(n_items, N_PERIODS, dtype=torch.float16))  # the latest period first
        self.clock = nn.Buffer(torch.ones(2, dtype=torch.float64))  # the last time in training, and the usual gap

    def fit(self, users: np.ndarray, items: np.ndarray, baskets: np.ndarray, times: np.ndarray) -> None:
        """From the training events, in order. Counts are scaled by their mean, so that they keep their meaning."""
        n_items, gaps = len(self.habits), np.diff(times)[np.diff(users) == 0]
        gap = float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0
        self.clock.copy_(torch.tensor([times.max(), gap], dtype=torch.float64))
        order = np.lexsort((items, users))
        again = (np.diff(users[order]) == 0) & (np.diff(items[order]) == 0)
        before, after = order[:-1][again], order[1:][again]
        last = np.zeros(users.max() + 1, dtype=baskets.dtype)
        last[users] = baskets

        def total(events: np.ndarray | slice, weights: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(items[events], weights, n_items).astype(np.float64)

        def mean(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
            return (sums + PRIOR * sums.sum() / max(1, counts.sum())) / (counts + PRIOR)

        orders, chances = total(slice(None)), total(baskets < last[users])
        habits = [np.log1p(10 * each / each.mean()) for each in (orders, orders - total(after))]
        habits += [mean(total(each), chances) for each in (after, after[baskets[after] - baskets[before] == 1])]
        habits.append(mean(total(after, np.log1p((times[after] - times[before]) / gap)), total(after)))
        self.habits.copy_(torch.from_numpy(np.stack(habits, 1)))

        periods = ((times.max() - times) // PERIOD).astype(np.int64)
        recent = (periods < N_PERIODS) & self.dated
        sales = np.bincount((items * N_PERIODS + periods)[recent], minlength=n_items * N_PERIODS).reshape(n_items, -1)
        self.sales.copy_(torch.from_numpy(np.minimum(sales / np.maximum(sales.mean(0), 1e-9), 6e4)))

        if "similarity" in self.settings.evidence:
            kept = np.delete(np.arange(len(items)), before)[::-1]  # each customer's last purchase of each item
            kept = kept[count_within(np.bincount(users[kept])[::-1]) < PER_CUSTOMER]
            weights = np.bincount(users[kept])[users[kept]] ** -0.25 * (total(kept)[items[kept]] + PRIOR) ** -0.5
            bought = sp.csr_array((weights.astype(np.float32), (items[kept], users[kept])), (n_items, len(last)))
            buyers = bought.T.tocsr()

            def shared(rows: slice) -> sp.csr_array:
                block = bought[rows] @ buyers
                block.setdiag(0, rows.start)
                return block

            self.alike.fill(strongest_in_blocks(shared, n_items, self.alike.items.shape[1]))

    def shortlist(self, scores: Tensor, histories: Histories, table: Tensor, fixed_size: bool = False) -> Shortlist:
        """The fast path's best items and all of the customer's own; with `fixed_size`, as many of those again."""
        own, uses = self._purchases(histories), self.settings.evidence
        count = min(self.settings.rescore_candidates, scores.shape[1] - 1)
        priority = torch.zeros_like(scores).index_put_((own.rows, own.items), 1 + own.weights[:, 1])
        priority.scatter_(1, largest(scores, count)[1], 2.0 * MAX_EVENTS).mul_(scores > -math.inf)
        n = min(2 * count, scores.shape[1]) if fixed_size else max(2, int((priority > 0).sum(1).max()))
        chosen, items = largest(priority, n)
        items = (items * (chosen > 0)).sort(1).values  # item 0 fills a shortlist up
        best, order = scores.gather(1, items).sort(dim=1, descending=True, stable=True)
        items, log_p = items.gather(1, order), log_probabilities(best, scores)
        places, past = places_of(items, scores), Past(own.rows, own.items, own.ages, own.weights[:, [1, 3]])
        personal = scores.new_zeros(len(items), n + 1, own.features.shape[1])
        personal[own.rows, places[own.rows, own.items].long()] = own.features
        steps = torch.arange(n, device=items.device)
        features = [
            torch.stack([log_p, log_p - log_p[:, :1], steps.log1p().expand_as(best)], -1),
            personal[:, 1:] * ("repeats" in uses),
            own.customers[:, None].expand(-1, n, -1),
            self.habits[items],
            self._sales(items, own.latest),
            (300 * self.alike(own.rows, own.items, past.shares, places, n)).log1p(),
            past.cosines(table, items),
            self.categories.match(items, own.rows, own.items, past.shares, weighted=False) * ("categories" in uses),
            *([self.words(items, past).log1p()] if self.words else []),
        ]
        return Shortlist(items, best, lowest(best), with_the_rest(log_p), torch.cat(features, -1))

    def signals(self, scores: Tensor, histories: Histories, table: Tensor) -> Tensor:
        """What the selector sees: the fast path's confidence, and the customer's way of ordering. [B, n_signals]"""
        best = largest(scores, min(10, scores.shape[1]))[0]
        log_p = log_probabilities(best, scores)
        confidence = torch.stack([log_p[:, 0], log_p.logsumexp(1), best[:, 0].clamp(min=LOG_FLOOR)], 1)
        return torch.cat([confidence, self._purchases(histories).customers], 1)

    def _sales(self, items: Tensor, latest: Tensor) -> Tensor:
        """Of the last fortnight and the last eight weeks: in training, and before the customer's latest order."""
        then = ((self.clock[0] - latest) / PERIOD).nan_to_num(0).ceil().clamp(0, N_PERIODS).long()
        spans = []
        for first in (torch.zeros_like(then), then):
            periods = (first[:, None] + torch.arange(4, device=items.device)).clamp(max=N_PERIODS - 1)
            sales = self.sales[items[..., None], periods[:, None]].float()
            spans += [sales[..., 0], sales.mean(-1)]
        return (10 * torch.stack(spans, -1)).log1p()

    def _purchases(self, histories: Histories) -> _Purchases:
        histories, n_items = histories.latest(MAX_EVENTS), len(self.habits)
        rows, past, ages = histories.entries
        baskets, times = (histories.columns[name][histories.places] for name in (BASKET, TIME))
        ago, latest = (baskets[ages == 0][rows] - baskets).float(), times[ages == 0]
        since = ((latest[rows] - times) / self.clock[1]).float()
        since = since.where(since.isfinite() & self.dated, ago)
        pairs, pair = torch.unique(rows * n_items + past, return_inverse=True)
        owners, items = pairs // n_items, pairs % n_items

        def by_row(values: Tensor, how: str = "sum") -> Tensor:
            return values.new_zeros(len(histories)).scatter_reduce_(0, rows, values, how, include_self=False)

        def by_pair(values: Tensor, how: str) -> Tensor:
            return values.new_zeros(len(pairs)).scatter_reduce_(0, pair, values, how, include_self=False)

        decays = [rate**ago for rate in BY_ORDERS] + [rate**since for rate in BY_TIME]
        weights = torch.stack([by_pair(each, "sum") for each in decays], 1)
        sizes = torch.unique(rows * MAX_EVENTS + ago.long(), return_inverse=True, return_counts=True)
        line = 1 / sizes[2][sizes[1]]  # each event's share of its order
        possible = torch.stack([by_row(each * line) for each in decays], 1)  # the weights of an item in every order
        last, first, quiet, known = (by_pair(each, how) for each in (ago, since) for how in ("amin", "amax"))
        count, n_orders, lengths = weights[:, 0], by_row(ago, "amax") + 1, by_row(torch.ones_like(ago))
        interval = ((known - quiet) / (count - 1).clamp(min=1)).log1p()
        usual_gap = by_row(since, "amax") / (n_orders - 1).clamp(min=1)
        due = (quiet + usual_gap[owners]).log1p()  # how long it will have been by the next order
        features = [
            torch.ones_like(count),
            count.log(),
            count / (first + 1),
            last.log1p(),
            first.log1p(),
            quiet.log1p(),
        ]
        features += [interval, (due - interval) * (count > 1), due - self.habits[items, 4], by_pair(line, "mean").log()]
        shares = weights / possible[owners]
        customers = [n_orders.log(), (lengths / n_orders).log(), by_row((ago == 0).float()).log(), usual_gap.log1p()]
        customers.append(torch.bincount(owners, minlength=len(histories)) / lengths)
        customers.append(by_row(((ago == 0) & (count[pair] > 1)) * line))  # the share of repeats in the latest order
        customers.append(
            ((self.clock[0] - latest) / self.clock[1]).nan_to_num(0).clamp(min=0).log1p().float() * self.dated
        )
        described = torch.cat([torch.stack(features, 1), shares, weights[:, 1:2].log1p()], 1)
        return _Purchases(owners, items, last, weights, described, torch.stack(customers, 1), latest)
