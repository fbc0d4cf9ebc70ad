"""Small parts that every network here uses."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from recbole_ext.nn.products import Linear

HIDDEN = -1e9  # added to a logit to take it out of a softmax; finite, so that no gradient becomes NaN


def compute_dtype(tensor: Tensor) -> torch.dtype:
    """The type in which matrix products on this tensor run: autocast's when it is on."""
    device = tensor.device.type
    autocast = not tensor.is_meta and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if autocast else tensor.dtype


def attention_bias(visible: Tensor) -> Tensor:
    """1 and 0 -> 0 and HIDDEN."""
    return (1 - visible) * HIDDEN


def keep_mask(like: Tensor, probability: float) -> tuple[Tensor, float]:
    """Ones and zeros shaped like a tensor, and the chance of a one: 1 - `probability`, to the nearest 1/256.

    One 64-bit draw serves eight elements, which is ten times as fast on a CPU as torch's draw for each.
    """
    cut = min(round(probability * 256), 255)
    words = torch.empty((like.numel() + 7) // 8, dtype=torch.int64, device=like.device).random_(-(2**63), None)
    draws = words.view(torch.uint8)[: like.numel()].view(like.shape)
    return torch.ge(draws, cut, out=torch.empty_like(draws, dtype=like.dtype)), 1 - cut / 256


class Dropout(nn.Dropout):
    """Dropout with `keep_mask`'s quick draws on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or self.p == 0 or input.is_cuda:
            return F.dropout(input, self.p, self.training)
        mask, chance = keep_mask(input, self.p)
        return input * mask.div_(chance)


def mlp(*sizes: int, dropout: float = 0.0) -> nn.Sequential:
    """Linear layers of these sizes, with GELU between them."""
    layers: list[nn.Module] = [Linear(sizes[0], sizes[1])]
    for inputs, outputs in pairwise(sizes[1:]):
        layers += [nn.GELU(), Dropout(dropout), Linear(inputs, outputs)]
    return nn.Sequential(*layers)


def initialise(module: nn.Module, deviation: float) -> None:
    """RecBole's start for a Transformer: normal weights and zero biases."""
    for part in module.modules():
        if isinstance(part, nn.Linear | nn.Embedding):
            nn.init.normal_(part.weight, std=deviation)
        if isinstance(part, nn.Linear) and part.bias is not None:
            nn.init.zeros_(part.bias)
