"""The item table, and the head that scores items against a state (DS-Frame Eq. 9 and 16)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from recbole_ext.nn.basics import keep_mask
from recbole_ext.nn.products import linear, product
from recbole_ext.settings.networks import HeadSettings


class ItemTable(nn.Embedding):
    """A vector for each item. Training reads rows only by calling it, so a trainer may ask for sparse gradients."""

    def __init__(self, n_items: int, size: int, deviation: float) -> None:
        super().__init__(n_items, size)
        nn.init.normal_(self.weight, std=deviation)

    @property
    def version(self) -> Any:
        """It changes whenever the vectors do."""
        return self.weight._version

    def whole(self) -> Tensor:
        return self.weight


class ContentTable(ItemTable):
    """An item's own vector, plus a learned map of a fixed one that describes it. A new item has the latter alone.

    Training drops some of the own vectors, so that the map learns to stand in for them. It gives a new item zeros,
    because as a negative it would teach the model that such titles never sell.
    """

    def __init__(self, content: Tensor, size: int, deviation: float, dropout: float) -> None:
        super().__init__(len(content), size, deviation)
        self.content, self.dropout = nn.Buffer(content.half()), dropout
        self.trained = nn.Buffer(torch.ones(len(content), 1))  # 0 for an item without a training event
        self.map = nn.Parameter(deviation * torch.randn(size, content.shape[1]))
        self._whole: tuple[Any, Tensor] | None = None

    @property
    def version(self) -> Any:
        return self.weight._version, self.map._version, self.trained._version

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training or torch.is_grad_enabled()):
            return F.embedding(input, self.whole())
        own, trained = super().forward(input), F.embedding(input, self.trained)
        mapped = self._mapped(F.embedding(input, self.content), trained if self.training else 1)
        kept = trained * keep_mask(trained, self.dropout)[0] if self.training and self.dropout else trained
        return torch.addcmul(mapped, own, kept)

    def whole(self) -> Tensor:
        if self.training or torch.is_grad_enabled():
            return self(torch.arange(self.num_embeddings, device=self.weight.device))
        if self._whole is None or self._whole[0] != self.version:
            self._whole = self.version, torch.addcmul(self._mapped(self.content, 1), self.weight, self.trained)
        return self._whole[1]

    def _mapped(self, content: Tensor, factor: Tensor | int) -> Tensor:
        content = content.float()
        return linear(content, self.map) * (factor / (content.norm(dim=-1, keepdim=True) + 1e-3))

    def train(self, mode: bool = True) -> ContentTable:
        self._whole = None
        return super().train(mode)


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
        vectors = self.table.whole() if items is None else self.table(items)
        return unit(vectors) if self.cosine else vectors

    def served_vectors(self) -> Tensor:
        """The vectors of all items, outside training."""
        return self.vectors()

    def scores(self, queries: Tensor, **serving: Any) -> Tensor:
        """Logits of all items: [B, d] -> [B, N]. `serving` goes to `served_vectors`."""
        if torch.is_grad_enabled() or self.training:
            return queries @ (self.vectors() if self.training else self.served_vectors(**serving)).T
        version, cached = (self.table.version, serving), self._catalogue
        if cached is None or cached[0] != version:
            self._catalogue = cached = version, self.served_vectors(**serving).T.contiguous()
        return product(queries, cached[1])

    def train(self, mode: bool = True) -> Head:
        self._catalogue = None
        return super().train(mode)
