"""DDSRec: diverse sequential recommendation by dual disentanglement."""

from typing import Any

import torch
from torch import Tensor, nn

from recbole_ext.data.inputs import Inputs
from recbole_ext.models.base import PackedRecommender
from recbole_ext.nn.bags import Bags
from recbole_ext.nn.basics import Dropout, compute_dtype, mlp
from recbole_ext.nn.disentangle import CrossFusion, Disentangler, ShrinkingHead
from recbole_ext.nn.encoder import Encoding, rows_of_queries
from recbole_ext.nn.interests import TREND_ENCODERS, AdaptiveSplit, TrendEncoder
from recbole_ext.nn.packing import Feed, Packed
from recbole_ext.nn.products import Linear
from recbole_ext.settings.networks import DDSRecSettings, SplitSettings


class DDSRec(PackedRecommender):
    inputs = Inputs(categories=True)

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.options = options = self.settings(DDSRecSettings)
        size = self.hidden_size
        catalogue = self.catalogue_of(dataset)
        self.n_categories = catalogue.n_categories
        categories, deviation = Bags(catalogue.category_weights), self.encoder_settings.initializer_range
        self.head: ShrinkingHead = ShrinkingHead(
            self.head_settings, self.item_embedding, deviation, categories, options.category_shrink
        )

        self.trend_encoder = self.build_trend_encoder()
        self.feed = Feed(shares_prefixes=self.trend_encoder.shares_prefixes)
        n_interests = 1 + options.sequence_disentanglement
        if options.sequence_disentanglement:
            self.split = AdaptiveSplit(size, self.settings(SplitSettings))
            self.discrete_encoder = nn.Sequential(
                nn.LayerNorm(size), Dropout(self.encoder_settings.input_dropout_prob), mlp(size, size, size)
            )
        if options.representation_disentanglement:
            self.disentanglers: Any = nn.ModuleList(
                Disentangler(size, self.n_categories, options) for _ in range(n_interests)
            )
            self.fusion = CrossFusion(size)
        elif options.sequence_disentanglement:
            self.concatenation = Linear(2 * size, size)

    def build_trend_encoder(self) -> TrendEncoder:
        settings = self.encoder_settings.model_copy(update={"n_layers": self.options.trend_layers})
        return TREND_ENCODERS[self.options.trend_encoder](settings, self.max_seq_length)

    def interests(self, batch: Packed) -> list[Tensor]:
        """h_m and h_d, each [P, d]; without the split, h_m of the whole history."""
        embedded = self.item_embedding(batch.items.flatten())
        if not self.options.sequence_disentanglement:
            return [self.trend_encoder(embedded, batch, batch.visible())]
        trend, discrete = self.split(embedded, batch)  # Eq. 1
        discrete = rows_of_queries(discrete[:, None], batch)[:, 0]
        items = self.discrete_encoder(embedded.to(compute_dtype(embedded))).view(*batch.items.shape, -1)
        mean = (discrete / discrete.sum(-1, keepdim=True).clamp(min=1)) @ items  # zero where there is no such item
        return [self.trend_encoder(embedded, batch, trend), batch.from_grid(mean)]  # Eq. 2-4

    def _fuse(self, batch: Packed) -> tuple[Encoding, list[tuple[Tensor, Tensor]]]:
        interests = self.interests(batch)
        residual = interests[0] if self.options.fusion_residual else 0
        if not self.options.representation_disentanglement:
            states = interests[0] if len(interests) == 1 else residual + self.concatenation(torch.cat(interests, -1))
            return Encoding(batch, states), []
        parts = [disentangler(interest) for disentangler, interest in zip(self.disentanglers, interests, strict=True)]
        states = residual + self.fusion(parts[0], parts[-1])  # Eq. 7
        return Encoding(batch, states), parts

    def encode(self, batch: Packed) -> Encoding:
        return self._fuse(batch)[0]

    def encode_for_training(self, batch: Packed) -> tuple[Encoding, Tensor | float]:
        """The second and third terms of Eq. 8. The target's categories are read here, and nowhere else."""
        encoding, parts = self._fuse(batch)
        if not parts:
            return encoding, 0.0
        assert batch.targets is not None
        rows = slice(None, None, self.options.category_loss_stride)
        labels = self.head.categories.dense(batch.targets[rows])
        branches = zip(self.disentanglers, parts, strict=True)
        return encoding, sum(
            branch.loss(related[rows], unrelated[rows], labels) for branch, (related, unrelated) in branches
        )
