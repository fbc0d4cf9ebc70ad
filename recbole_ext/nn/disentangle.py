"""DDSRec's representation disentanglement (Eq. 5, 6 and 8) and cross-fusion (Eq. 7)."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.func import functional_call

from recbole_ext.nn.basics import mlp
from recbole_ext.nn.pooling import batch_mean, pooled
from recbole_ext.settings.networks import DDSRecSettings


class Disentangler(nn.Module):
    """Splits h into h^C, from which a discriminator learns the target's categories, and h^⊥C, from which it cannot."""

    def __init__(self, size: int, n_categories: int, settings: DDSRecSettings) -> None:
        super().__init__()
        self.settings = settings
        self.related = nn.Linear(size, size)
        self.discriminator = mlp(size, size, n_categories)

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """h [P, d] -> h^C and h^⊥C, whose sum is h."""
        related = self.related(states)
        return related, states - related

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
        self.first, self.second, self.output = (nn.Linear(2 * size, size) for _ in range(3))

    def forward(self, trend: tuple[Tensor, Tensor], discrete: tuple[Tensor, Tensor]) -> Tensor:
        """Two pairs (h^C, h^⊥C) of [P, d] -> [P, d]."""
        first = self.first(torch.cat([trend[0], discrete[1]], -1))
        second = self.second(torch.cat([trend[1], discrete[0]], -1))
        return self.output(nn.functional.gelu(torch.cat([first, second], -1)))


def category_shares(categories: Tensor, n_categories: int) -> Tensor:
    """Categories [..., M], numbered from 1 and filled up with 0 -> [..., n_categories], 1/n for each of an item's n."""
    shares = torch.zeros(*categories.shape[:-1], n_categories + 1, device=categories.device)
    weights = 1 / (categories > 0).sum(-1, keepdim=True).clamp(min=1)
    return shares.scatter_(-1, categories, weights.expand_as(categories))[..., 1:]
