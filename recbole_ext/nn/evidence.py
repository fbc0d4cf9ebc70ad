"""What DSFramePlus's slow system and selector know beyond the encoder's state."""

import numpy as np
import torch
from torch import Tensor, nn

from recbole_ext.nn.bags import Bags
from recbole_ext.nn.head import unit
from recbole_ext.nn.histories import Histories
from recbole_ext.nn.shortlist import LOG_FLOOR, Past, Shortlist, log_probabilities, lowest, places_of, with_the_rest
from recbole_ext.nn.time_evidence import TimeEvidence
from recbole_ext.nn.top import largest, top
from recbole_ext.nn.transitions import (
    PATH_WIDTH,
    NeighbourTable,
    at_places,
    strongest,
    strongest_in_blocks,
    transition_matrix,
    two_step_similarity,
)
from recbole_ext.nn.word_evidence import WordEvidence
from recbole_ext.settings.networks import RescorerSettings

DECAYS = (0.0, 0.6, 1.0)  # weights by age: the latest item alone, the recent ones, the whole history
NOMINATING = 4  # the latest items whose transitions bring candidates; the titles of all but the oldest do too
WORD_LIFT, TRANSITION_LIFT = 6.0, 30.0  # scales at which the two kinds of neighbour compare with a fast score
MAX_PAIRS = 40_000_000  # of events; on more data the span of transitions shrinks


class Evidence(nn.Module):
    """Statistics of the training events, and the features that they give a request."""

    def __init__(
        self,
        settings: RescorerSettings,
        categories: Bags,
        category_sets: Bags,
        words: WordEvidence | None,
        times: TimeEvidence | None,
    ) -> None:
        super().__init__()
        self.settings, self.categories, self.category_sets = settings, categories, category_sets
        self.words, self.times = words, times
        n_items, n_decays = len(categories.offsets) - 1, len(DECAYS) + bool(times)
        self.n_features = 8 + 7 * n_decays + (words.count_features(n_decays) if words else 0)
        self.n_features += times.n_features + n_decays if times else 0
        self.n_signals = 16 + 4 * bool(settings.neighbour_lift) + sum(part.n_signals for part in (words, times) if part)
        width = min(settings.transition_neighbours, n_items)
        self.transitions = NeighbourTable(n_items, width, 2 + bool(times))  # onward, back, and close in time
        self.similarity = NeighbourTable(n_items, width, 1)
        self.counts = nn.Buffer(torch.zeros(n_items))
        self.strength = nn.Buffer(torch.zeros(n_items, 2))  # each item's largest and total transition onward
        self.decays = nn.Buffer(torch.tensor(DECAYS), persistent=False)

    def fit(
        self, items: np.ndarray, starts: np.ndarray, targets: np.ndarray, counts: np.ndarray, times: np.ndarray | None
    ) -> None:
        """Fill the tables from the training targets among the events `items`. Fit the part `self.times` first."""
        self.counts.copy_(torch.from_numpy(counts))
        width, span = self.transitions.items.shape[1], min(self.settings.transition_span, MAX_PAIRS // len(items) + 1)
        forward = transition_matrix(items, starts, targets, counts, span)
        backward = forward.T.tocsr()
        both_ways = strongest_in_blocks(
            lambda rows: forward[rows] + backward[rows], len(counts), max(width, PATH_WIDTH)
        )
        chosen = strongest(both_ways, width)
        columns = [*at_places(forward, chosen)]
        forward = backward = None  # to make room for the next matrix
        if self.times and times is not None:
            close = transition_matrix(items, starts, targets, counts, span, self.times.distances(times))
            columns.append(np.add(*at_places(close, chosen)))
        if "transitions" in self.settings.evidence:
            self.transitions.fill(chosen, columns)
            onward = self.transitions.values[..., 0].float()
            self.strength.copy_(torch.stack([onward.amax(1), onward.sum(1)], 1))
        if "similarity" in self.settings.evidence:
            self.similarity.fill(two_step_similarity(both_ways, width))

    def shortlist(self, scores: Tensor, histories: Histories, table: Tensor, fixed_size: bool = True) -> Shortlist:
        """Describe the best of the fast scores [B, N], given the item table [N, d]."""
        histories, uses = histories.latest(self.settings.evidence_events), self.settings.evidence
        past, n = self._past(histories), min(self.settings.rescore_candidates, scores.shape[1] - 1)
        lifted, items = top(self._lifted(scores, histories), n)
        best, order = scores.gather(1, items).sort(dim=1, descending=True, stable=True)
        items = items.gather(1, order)
        log_p, places = log_probabilities(best, scores), places_of(items, scores)
        repeats = scores.new_zeros(len(items), n + 1, past.weights.shape[1])
        repeats[past.rows, places[past.rows, past.items].long()] = past.weights
        lengths = past.totals[:, len(DECAYS) - 1]
        of_request = [
            lengths.log(),
            self.counts[past.items[past.ages == 0]].log1p(),
            (1 - past.distinct / lengths) * ("repeats" in uses),
        ]
        of_item = [log_p, log_p - log_p[:, :1], best.clamp(min=LOG_FLOOR), self.counts[items].log1p()]
        of_item.append(torch.arange(n, device=items.device).log1p().expand_as(best))
        features = [
            torch.stack(of_item + [value[:, None].expand_as(best) for value in of_request], -1),
            (30 * self.transitions(past.rows, past.items, past.weights, places, n)).log1p(),
            (100 * self.similarity(past.rows, past.items, past.weights, places, n)).log1p(),
            past.cosines(table, items),
            *(
                bags.match(items, past.rows, past.items, past.shares, weighted=False) * ("categories" in uses)
                for bags in (self.categories, self.category_sets)
            ),
            repeats[:, 1:].log1p() * ("repeats" in uses),
        ]
        features += [part(items, given) for part, given in ((self.words, past), (self.times, histories)) if part]
        return Shortlist(items, best, lowest(lifted), with_the_rest(log_p), torch.cat(features, -1))

    def _past(self, histories: Histories) -> Past:
        rows, items, ages = histories.entries
        weights, n_items = self.decays ** ages[:, None], len(self.counts)
        if self.times:
            weights = torch.cat([weights, self.times.weights(histories)[:, None]], 1)
        pairs, pair = torch.unique(rows * n_items + items, return_inverse=True)
        youngest = torch.empty_like(pairs).scatter_reduce_(0, pair, ages, "amin", include_self=False)
        summed = weights.new_zeros(len(pairs), weights.shape[1]).index_add_(0, pair, weights)
        return Past(pairs // n_items, pairs % n_items, youngest, summed)

    def _lifted(self, scores: Tensor, histories: Histories) -> Tensor:
        """The scores by which candidates are chosen: neighbours of the latest items rise."""
        if not (lift := self.settings.neighbour_lift):
            return scores
        rows, own, ages = _latest_distinct(histories)
        n_items, shares = scores.shape[1], 0.6**ages
        links = self.transitions.values.index_select(0, own).float()
        links = (links[..., 0] + links[..., 1]) * (TRANSITION_LIFT * shares[:, None])
        places, lifts = (rows[:, None] * n_items + self.transitions.items.index_select(0, own)).flatten(), links.log1p()
        lifted = scores.flatten().scatter_add(0, places, lift * lifts.flatten())
        if self.words:
            titled = ages < NOMINATING - 1
            rows, items, cosines = self.words.nominate(
                rows[titled] * n_items, own[titled], shares[titled] * WORD_LIFT * lift
            )
            lifted.scatter_add_(0, items.add_(rows), cosines)
        return lifted.view_as(scores)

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
        parts = [torch.stack(summary, 1), self.counts[latest].log1p(), (30 * self.strength[latest]).log1p().flatten(1)]
        parts += [self.words.signals(latest[:, 0])] if self.words else []
        parts += [self.times.signals(histories)] if self.times else []
        parts += [self._lift_effect(scores, histories, items)] if self.settings.neighbour_lift else []
        return torch.cat(parts, 1)

    def _lift_effect(self, scores: Tensor, histories: Histories, items: Tensor) -> Tensor:
        """[B, 4]: how much the lift of the neighbours alone would change the fast path's best `items`."""
        lifted = self._lifted(scores, histories)
        best = torch.cat([largest(lifted, items.shape[1])[0], lifted.gather(1, items)], 1)
        new, old = log_probabilities(best, lifted).exp().chunk(2, 1)
        gain = (new - old) @ (1 / torch.arange(2, items.shape[1] + 2, device=items.device).log2())
        return torch.stack([gain, new[:, 0], new.sum(1), old.sum(1)], 1).clamp(min=0).sqrt()


def _latest_distinct(histories: Histories) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, items and ages of the latest few events, less those whose item comes again."""
    places = histories.ends[:, None] - 1 - np.arange(NOMINATING)
    items = histories.items[torch.from_numpy(np.maximum(places, histories.begins[:, None])).to(histories.items.device)]
    rows, ages = (items[:, :, None] == items[:, None]).tril(-1).any(2).logical_not_().nonzero(as_tuple=True)
    return rows, items[rows, ages], ages
