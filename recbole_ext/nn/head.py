"""The item table, and the head that scores items against a state (DS-Frame Eq. 9 and 16)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from recbole_ext.nn.products import product
from recbole_ext.settings.networks import HeadSettings


class ItemTable(nn.Embedding):
    """A vector for each item. Training reads rows only by calling it, so a trainer may ask for sparse gradients."""

    def __init__(self, n_items: int, size: int, deviation: float) -> None:
        super().__init__(n_items, size)
        nn.init.normal_(self.weight, std=deviation)


def unit(vectors: Tensor) -> Tensor:
    """Vectors of length 1, in float32."""
    vectors = vectors.float()
    return vectors * ((vectors * vectors).sum(-1, keepdim=True) + 1e-12).rsqrt()


class Head(nn.Module):
    """A logit is `queries(state) · vectors(item)`, so the mean of logits is the logit of the mean query.

    A tied head reads the encoder's table. An untied one has its own, whose last column is the bias.
    """

    def __init__(self, settings: HeadSettings, table: ItemTable, deviation: float) -> None:
        super().__init__()
        self.tied = settings.tied_head
        self.cosine = settings.head == "cosine"
        self.temperature = settings.head_temperature if self.cosine else 1.0
        self.table = table if self.tied else ItemTable(table.num_embeddings, table.embedding_dim + 1, deviation)
        self._catalogue: tuple[Any, Tensor] | None = None

    @property
    def bounded(self) -> bool:
        """Whether exp(logit) is sure to fit a float."""
        return self.cosine and self.temperature >= 0.02

    def queries(self, states: Tensor) -> Tensor:
        """[..., d] -> [..., d or d + 1]"""
        states = states.float() if self.tied else F.pad(states.float(), (0, 1), value=1.0)
        return unit(states) / self.temperature if self.cosine else states

    def vectors(self, items: Tensor | None = None) -> Tensor:
        """The vectors of these items, or of all."""
        vectors = self.table.weight if items is None else self.table(items)
        return unit(vectors) if self.cosine else vectors

    def served_vectors(self) -> Tensor:
        """The vectors of all items, outside training."""
        return self.vectors()

    def scores(self, queries: Tensor, **serving: Any) -> Tensor:
        """Logits of all items: [B, d] -> [B, N]. `serving` goes to `served_vectors`."""
        if torch.is_grad_enabled() or self.training:
            return queries @ (self.vectors() if self.training else self.served_vectors(**serving)).T
        version, cached = (self.table.weight._version, serving), self._catalogue
        if cached is None or cached[0] != version:
            self._catalogue = cached = version, self.served_vectors(**serving).T.contiguous()
        return product(queries, cached[1])

    def train(self, mode: bool = True) -> Head:
        self._catalogue = None
        return super().train(mode)
