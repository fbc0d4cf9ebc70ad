"""ReaRec with progressive reasoning learning, a baseline of the DS-Frame paper."""

from typing import Any

from torch import Tensor

from recbole_ext.models.rearec import ReaRec
from recbole_ext.nn.encoder import Encoding
from recbole_ext.nn.head import unit
from recbole_ext.nn.packing import Packed
from recbole_ext.nn.processes import batch_mean
from recbole_ext.nn.softmax import Softmax
from recbole_ext.settings.networks import ProgressiveSettings


class ReaRecPRL(ReaRec):
    """Predicts with the last step. Earlier steps learn at softer temperatures, and must resemble noisy twins."""

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.progressive = self.settings(ProgressiveSettings)

    def scores(self, encoding: Encoding) -> Tensor:
        return self.head.scores(self.head.queries(self.reason(encoding)[-1]))

    def packed_loss(self, batch: Packed) -> Tensor:
        options, last = self.progressive, self.reasoning.reasoning_steps
        encoding, softmax = self.encode(batch), Softmax(self.head, self.candidates(batch.targets))
        steps = self.reason(encoding)
        totals = [
            softmax.cross_entropy(queries / options.temperature_decay ** (last - step))[0]
            for step, queries in enumerate(self.head.queries(steps))
        ]
        loss = batch_mean(totals[-1] + sum(totals[:-1]) / last, steps.shape[1])
        if self.epoch < options.contrastive_from_epoch or not options.contrastive_weight:
            return loss
        rows = slice(None, None, self.reasoning.step_loss_stride)
        twins = self.reason(encoding, options.noise_deviation)
        similarity = unit(steps[1:, rows]) @ unit(twins[1:, rows]).transpose(1, 2) / self.head_settings.head_temperature
        return loss + options.contrastive_weight * batch_mean(
            -similarity.float().log_softmax(-1).diagonal(dim1=1, dim2=2)
        )
