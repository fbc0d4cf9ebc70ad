"""ReaRec with ensemble reasoning learning, a baseline of the DS-Frame paper."""

from typing import Any

from torch import Tensor

from recbole_ext.models.rearec import ReaRec
from recbole_ext.nn.encoder import Encoding
from recbole_ext.nn.packing import Packed
from recbole_ext.nn.processes import batch_mean
from recbole_ext.nn.slow import sampled_mean
from recbole_ext.nn.softmax import Softmax
from recbole_ext.settings.networks import EnsembleSettings


class ReaRecERL(ReaRec):
    """Predicts with the mean of the steps, and rewards them for differing."""

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.divergence_weight = self.settings(EnsembleSettings).divergence_weight

    def scores(self, encoding: Encoding) -> Tensor:
        return self.head.scores(self.head.queries(self.reason(encoding).mean(0)))

    def packed_loss(self, batch: Packed) -> Tensor:
        steps, softmax = self.reason(self.encode(batch)), Softmax(self.head, self.candidates(batch.targets))

        def divergence(queries: Tensor, rows: slice) -> Tensor:
            """The mean over ordered pairs of KL(p_i ‖ p_j), with p_j detached."""
            log_p, n = softmax.log_probabilities(queries, rows), len(queries)
            others = (log_p.detach().sum(0) - log_p.detach()) / (n - 1)
            return (log_p.exp() * (log_p - others)).sum() / n

        total, losses = softmax.cross_entropy(self.head.queries(steps.mean(0)))
        spread = sampled_mean(divergence, self.head.queries(steps), softmax, self.reasoning.step_loss_stride)
        return batch_mean(total, len(losses)) - self.divergence_weight * spread
