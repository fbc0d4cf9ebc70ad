"""The small networks of DSFramePlus: one corrects the shortlist's scores, one predicts what that will gain."""

import math

import torch
from torch import Tensor, nn

from recbole_ext.nn.basics import mlp

SAMPLED = 2**24  # numbers from which the inputs' means and deviations are taken
GAIN_CUT_OFF = 10  # the selector predicts the gain in NDCG at this length


class Regressor(nn.Module):
    """An MLP on standardised inputs [..., F] -> [...]. It starts as the zero function."""

    def __init__(self, n_inputs: int, size: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(n_inputs))
        self.scale = nn.Buffer(torch.ones(n_inputs))
        self.layers = mlp(n_inputs, size, size, 1)
        for weight in self.layers[-1].parameters():
            nn.init.zeros_(weight)

    def standardise(self, inputs: Tensor) -> None:
        """An input that never varies here is ignored from now on."""
        sample = inputs[:: 1 + inputs.numel() // SAMPLED].flatten(0, -2)  # from all over, as cases come in kinds
        deviation, mean = torch.std_mean(sample.float(), 0, correction=0)
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(deviation > 1e-6, 1 / deviation.clamp(min=0.05), 0))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers((inputs.float() - self.mean) * self.scale).squeeze(-1).float()


class CrossFitted(nn.ModuleList):
    """Two networks, each fitted on half of the validation users. Their mean serves; the other half's validates."""

    def forward(self, inputs: Tensor, halves: Tensor | None = None) -> Tensor:
        outputs = torch.stack([network(inputs) for network in self], 1)
        return outputs.mean(1) if halves is None else outputs[torch.arange(len(halves)), 1 - halves]


def corrected(log_p: Tensor, corrections: Tensor) -> Tensor:
    """Log-probabilities [B, C + 1] after corrections [B, C] to the shortlist; the other items keep their weight."""
    return (log_p + nn.functional.pad(corrections, (0, 1))).log_softmax(1)


def expected_gain(log_p: Tensor) -> Tensor:
    """The NDCG that reordering a shortlist by its corrected log-probabilities [B, C + 1] gains, if they are right."""
    chances = log_p[:, :-1].exp()
    discounts = 1 / torch.arange(2, min(GAIN_CUT_OFF, chances.shape[1]) + 2, device=log_p.device).log2()
    return (chances.topk(len(discounts)).values - chances[:, : len(discounts)]) @ discounts


def above_the_rest(scores: Tensor, corrections: Tensor, floor: Tensor) -> Tensor:
    """Corrected scores [B, C], bent in order so that none falls below the floor [B, 1] of the shortlist."""
    lift = scores + corrections - floor
    bent = floor + nn.functional.softplus(lift, beta=2) + 0.01 / (1 - lift.clamp(max=0))
    return bent.where(scores > -math.inf, -math.inf)
