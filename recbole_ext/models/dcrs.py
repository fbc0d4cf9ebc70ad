"""DCRS (Zhang et al., WSDM 2023), a baseline of the DDSRec paper: a neural factorisation machine in two halves."""

from typing import Any

import torch
from recbole.data.interaction import Interaction
from recbole.utils import InputType
from torch import Tensor, nn
from torch.nn import functional as F

from recbole_ext.models.general import CategoryRecommender
from recbole_ext.nn.bags import Bags
from recbole_ext.nn.basics import Dropout
from recbole_ext.settings.networks import DcrsSettings, read

MAX_ITEMS = 1024  # scored at once, so that the hidden layer stays in the cache


class DCRS(CategoryRecommender):
    """A discriminator finds the item's categories in the half h^C, and must fail to in the half h^⊥."""

    input_type = InputType.POINTWISE

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.options = options = read(DcrsSettings, self.values)
        self.bags, size, part = Bags(self.categories), self.item_embedding.embedding_dim, options.part_size
        self.category_embedding = nn.Parameter(
            self.values["initializer_range"] * torch.randn(self.bags.n_members, size)
        )
        self.user_bias, self.item_bias, self.category_bias = (
            nn.Parameter(torch.zeros(count)) for count in (self.n_users, self.n_items, self.bags.n_members)
        )
        self.norm, self.dropout = nn.BatchNorm1d(size), Dropout(options.dropout_prob)
        self.layer, self.discriminator = nn.Linear(size, 2 * part), nn.Linear(part, self.bags.n_members)
        self.hidden_norm = nn.BatchNorm1d(2 * part)  # it keeps the reversed gradient from inflating h^⊥
        self.output, self.unrelated_output = nn.Linear(2 * part, 1), nn.Linear(part, 1)

    def _item_terms(self, items: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The sum of an item's own and its categories' vectors, the sum of their products in pairs, and their bias."""
        owners, categories, shares = self.bags(items)
        own, weighted = self.item_embedding(items), shares[:, None] * self.category_embedding[categories]
        sums, squares = own.index_add(0, owners, weighted), (own**2).index_add(0, owners, weighted**2)
        bias = self.item_bias[items].index_add(0, owners, shares * self.category_bias[categories])
        return sums, (sums**2 - squares) / 2, bias

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        users, items = interaction[self.USER_ID], interaction[self.ITEM_ID]
        sums, pairs, bias = self._item_terms(items)
        hidden = self.layer(self.dropout(self.norm(self.user_embedding(users) * sums + pairs)))
        unrelated, related = self.dropout(self.hidden_norm(hidden).relu()).chunk(2, 1)
        scores = self.output(torch.cat([unrelated.detach(), related], 1))[:, 0] + self.user_bias[users] + bias
        labels, categories = interaction[self.values["LABEL_FIELD"]].float(), self.bags.dense(items)
        clicks = (
            F.binary_cross_entropy_with_logits(each, labels)
            for each in (scores, self.unrelated_output(unrelated)[:, 0])
        )
        opposed = 2 * unrelated.detach() - unrelated  # the same values, with the gradient reversed
        guesses = (F.cross_entropy(self.discriminator(each), categories) for each in (opposed, related))
        vectors = self.user_embedding.weight, self.item_embedding.weight, self.category_embedding
        penalty = self.options.norm_weight * torch.stack([each.norm() for each in vectors]).norm()
        return penalty + sum(clicks) + self.options.category_weight * sum(guesses)

    def tables(self) -> tuple[Tensor, ...]:
        """Batch norm is affine here, so a user only scales the columns of the layer's weights."""
        sums, pairs, bias = self._item_terms(torch.arange(self.n_items, device=self.item_bias.device))
        return sums * _slopes(self.norm), self.hidden_norm(self.layer(self.norm(pairs))), bias + self.output.bias

    def scores(self, users: Tensor, *tables: Tensor) -> Tensor:
        weights = self.user_embedding(users)[:, :, None] * (self.layer.weight.T * _slopes(self.hidden_norm))
        parts = [
            torch.stack([bias.addmv(fixed.addmm(sums, each).relu_(), self.output.weight[0]) for each in weights])
            for sums, fixed, bias in zip(*(table.split(MAX_ITEMS) for table in tables), strict=True)
        ]
        return torch.cat(parts, 1) + self.user_bias[users, None]


def _slopes(norm: nn.BatchNorm1d) -> Tensor:
    assert norm.running_var is not None
    return norm.weight * (norm.running_var + norm.eps).rsqrt()
