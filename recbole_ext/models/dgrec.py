"""DGRec (Yang et al., WSDM 2023), a baseline of the DDSRec paper: LightGCN over diverse neighbours."""

from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.utils import InputType
from torch import Tensor, nn
from torch.nn import functional as F

from recbole_ext.models.general import CategoryRecommender
from recbole_ext.settings.networks import DgrecSettings, read

MAX_POOL = 512  # of a user's items, among which the diverse ones are picked
MAX_PAIRS = 2**21  # of items, compared at once


def diverse_picks(vectors: Tensor, present: Tensor, count: int) -> Tensor:
    """Greedily, the `count` of each row's vectors [B, L, d] that best stand for all that are `present` [B, L]."""
    pairs = present[:, :, None] & present[:, None]
    distances = torch.cdist(vectors, vectors) * pairs
    mean = distances.sum((1, 2), keepdim=True) / pairs.sum((1, 2), keepdim=True)
    similarity, rows = (-distances / mean.clamp(min=1e-12)).exp() * pairs, torch.arange(len(vectors))
    covered, taken, picks = torch.zeros_like(similarity[:, :1]), ~present, []
    for _ in range(count):
        picks.append(torch.maximum(similarity, covered).sum(2).masked_fill(taken, -1).argmax(1))
        covered = torch.maximum(covered, similarity[rows, picks[-1], None])
        taken[rows, picks[-1]] = True
    return torch.stack(picks, 1)


class DGRec(CategoryRecommender):
    input_type = InputType.PAIRWISE

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.options = options = read(DgrecSettings, self.values)
        size = self.item_embedding.embedding_dim
        self.attention, self.projection = nn.Parameter(torch.randn(size)), nn.Linear(size, size, bias=False)
        graph = dataset.inter_matrix().tocsr()  # which merges a user's repeats
        self.offsets, self.degrees = graph.indptr, np.diff(graph.indptr)
        users, items = graph.tocoo().coords
        weights = (self.degrees[users] * np.bincount(items)[items].astype(float)) ** -0.5
        self.edges = nn.Buffer(torch.from_numpy(np.stack([users, items])).long(), persistent=False)
        self.edge_weights = nn.Buffer(torch.from_numpy(weights).float()[:, None], persistent=False)
        # An item counts for its rarest category. One without any counts as the only item of its own.
        member = self.categories.sign()
        rarity = (member * (1 / member.sum(0).clip(min=1))).max(axis=1).toarray()
        sizes, beta = torch.from_numpy(1 / np.where(rarity > 0, rarity, 1)), options.category_beta
        self.item_weights = nn.Buffer(((1 - beta) / (1 - beta**sizes)).float(), persistent=False)

    @torch.no_grad()
    def _picked_edges(self, items: Tensor) -> Tensor:
        """Those along which users read their items."""
        count, device = self.options.n_neighbours, items.device
        picked = [torch.from_numpy(np.flatnonzero(np.repeat(self.degrees <= count, self.degrees))).to(device)]
        pools = self.degrees.clip(max=max(MAX_POOL, count))
        widths = 2 ** (np.ceil(2 * np.log2(pools.clip(min=1))) / 2)  # a few sizes, with little padding
        for width in np.unique(widths[self.degrees > count]):
            alike, steps = np.flatnonzero((widths == width) & (self.degrees > count)), np.arange(round(width) + 1)
            for users in np.array_split(alike, min(len(alike), 1 + len(alike) * len(steps) ** 2 // MAX_PAIRS)):
                present = torch.from_numpy(steps < pools[users, None]).to(device)
                spaced = self.offsets[users, None] + steps * self.degrees[users, None] // pools[users, None]
                edges = torch.from_numpy(spaced).to(device) * present
                messages = self.edge_weights[edges] * items[self.edges[1, edges]]
                picked.append(edges.gather(1, diverse_picks(messages, present, count)).flatten())
        return torch.cat(picked)

    def tables(self) -> tuple[Tensor, ...]:
        """The users' vectors and the items'. Each weighs its layers by attention."""
        (user, item), weights = self.edges, self.edge_weights
        layers = [(self.user_embedding.weight, self.item_embedding.weight)]
        for _ in range(self.options.n_layers):
            users, items = layers[-1]
            picked = self._picked_edges(items)
            to_users = torch.zeros_like(users).index_add(
                0, user[picked], weights[picked] * items.index_select(0, item[picked])
            )
            layers.append((to_users, torch.zeros_like(items).index_add(0, item, weights * users.index_select(0, user))))
        stacks = (torch.stack(side) for side in zip(*layers, strict=True))
        return tuple((each * (self.projection(each) @ self.attention).softmax(0)[..., None]).sum(0) for each in stacks)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        (users, items), liked = self.tables(), interaction[self.ITEM_ID]
        gaps = items.index_select(0, liked) - items.index_select(0, interaction[self.NEG_ITEM_ID])
        margins = (users.index_select(0, interaction[self.USER_ID]) * gaps).sum(1)
        return -(self.item_weights[liked] * F.logsigmoid(margins)).mean()

    def scores(self, users: Tensor, *tables: Tensor) -> Tensor:
        return tables[0][users] @ tables[1].T
