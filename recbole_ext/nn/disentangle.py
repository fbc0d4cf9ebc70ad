"""DDSRec's representation disentanglement (Eq. 5, 6 and 8) and cross-fusion (Eq. 7)."""

import torch
from torch import Tensor, nn
from torch.func import functional_call

from recbole_ext.nn.bags import Bags
from recbole_ext.nn.basics import mlp
from recbole_ext.nn.head import Head, ItemTable
from recbole_ext.nn.processes import batch_mean, pooled
from recbole_ext.nn.products import Linear
from recbole_ext.settings.networks import DDSRecSettings, HeadSettings


def part_size(size: int) -> int:
    """A part as wide as h could keep all of it, whatever the adversary did."""
    return max(1, size // 4)


class Disentangler(nn.Module):
    """Splits h into h^C, from which a discriminator learns the target's categories, and h^⊥C, from which it cannot."""

    def __init__(self, size: int, n_categories: int, settings: DDSRecSettings) -> None:
        super().__init__()
        self.settings = settings
        self.parts = Linear(size, 2 * part_size(size))
        self.discriminator = mlp(part_size(size), size, n_categories)

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """h [P, d] -> h^C and h^⊥C, each [P, d / 4]."""
        return self.parts(states).chunk(2, -1)

    def loss(self, related: Tensor, unrelated: Tensor, labels: Tensor) -> Tensor:
        """This branch's part of Eq. 8, for labels [P, categories] whose rows sum to 1 or 0.

        Taken literally, Eq. 8's minus sign teaches the discriminator to fail. Here the discriminator minimises its
        loss on both parts, and the encoder alone opposes it.
        """

        def cross_entropy(logits: Tensor, wanted: Tensor) -> Tensor:
            return batch_mean(-(logits.float().log_softmax(-1) * wanted).sum(), len(logits))

        frozen = {name: weight.detach() for name, weight in self.discriminator.named_parameters()}
        guessed = functional_call(self.discriminator, frozen, unrelated)
        if self.settings.adversary == "reversal":
            opposition = -cross_entropy(guessed, labels)  # Eq. 6
        else:  # the encoder leaves the discriminator no better answer than the categories' frequencies
            frequencies = pooled(labels.sum(0, keepdim=True)).sum(0)
            opposition = cross_entropy(guessed, frequencies / frequencies.sum().clamp(min=1))
        supervised = cross_entropy(self.discriminator(related), labels)  # Eq. 5
        probing = cross_entropy(self.discriminator(unrelated.detach()), labels)
        return self.settings.category_weight * supervised + self.settings.adversarial_weight * (probing + opposition)


class CrossFusion(nn.Module):
    """Eq. 7: each interest's category-related part meets the other's unrelated part."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.first, self.second = (Linear(2 * part_size(size), size) for _ in range(2))
        self.output = Linear(2 * size, size)

    def forward(self, trend: tuple[Tensor, Tensor], discrete: tuple[Tensor, Tensor]) -> Tensor:
        """Two pairs (h^C, h^⊥C) -> [P, d]."""
        first = self.first(torch.cat([trend[0], discrete[1]], -1))
        second = self.second(torch.cat([trend[1], discrete[0]], -1))
        return self.output(nn.functional.gelu(torch.cat([first, second], -1)))


class ShrinkingHead(Head):
    """Not in the paper: when serving, each item loses a share of the mean vector of its categories."""

    def __init__(
        self, settings: HeadSettings, table: ItemTable, deviation: float, categories: Bags, shrink: float
    ) -> None:
        super().__init__(settings, table, deviation)
        self.categories, self.shrink = categories, shrink

    def served_vectors(self, category_shrink: float | None = None) -> Tensor:
        shrink = self.shrink if category_shrink is None else category_shrink
        vectors = self.vectors()
        items, categories, shares = self.categories(torch.arange(len(vectors), device=vectors.device))
        sizes = shares.new_zeros(self.categories.n_members).index_add_(0, categories, shares)
        centres = vectors.new_zeros(len(sizes), vectors.shape[1])
        centres = centres.index_add(0, categories, (shares / sizes[categories])[:, None] * vectors[items])
        return vectors.index_add(0, items, shares[:, None] * centres[categories], alpha=-shrink)
