"""DS-Frame's slow system: K steps of latent refinement and their losses (Eq. 11-21)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from recbole_ext.nn.basics import attention_bias, initialise
from recbole_ext.nn.packing import Packed
from recbole_ext.nn.processes import batch_mean
from recbole_ext.nn.softmax import Softmax
from recbole_ext.nn.transformer import Layer
from recbole_ext.settings.networks import EncoderSettings, SlowSettings

MAX_LOGITS = 2**23  # held at once for the step losses


class SlowSystem(nn.Module):
    """One Transformer layer, shared by the steps, reads the history and the query's own reasoning tokens."""

    def __init__(self, encoder: EncoderSettings, settings: SlowSettings) -> None:
        super().__init__()
        self.settings = settings
        self.step_embedding = nn.Embedding(settings.reasoning_steps, encoder.hidden_size)
        self.block = Layer(encoder)
        initialise(self, encoder.initializer_range)
        steps_left = torch.arange(settings.reasoning_steps, -1, -1)
        temperatures = settings.base_temperature * settings.temperature_decay**steps_left  # Eq. 19
        self.temperatures = nn.Buffer(temperatures[:, None, None], persistent=False)

    def forward(self, hidden: Tensor, batch: Packed) -> Tensor:
        """H^L [T, d] -> r^(0), ..., r^(K) of each query: [K + 1, P, d]."""
        memory = self.block.remember(hidden, attention_bias(batch.visible(batch.columns))[:, None])
        steps = [hidden.index_select(0, batch.slots)]  # Eq. 11
        for embedding in self.step_embedding.weight.to(hidden.dtype):
            token = steps[-1] + embedding  # Eq. 12
            memory = self.block.append(memory, token, batch)  # Eq. 13
            steps.append(self.block(token, memory, batch))  # Eq. 14-15
        return torch.stack(steps)

    def loss(self, queries: Tensor, softmax: Softmax) -> tuple[Tensor, Tensor]:
        """Eq. 21 for the steps' queries [K + 1, P, d], and the loss of each slow prediction [P]."""
        total, losses = softmax.cross_entropy(queries.mean(0))  # Eq. 20
        loss = batch_mean(total, len(losses))
        if self.settings.step_weight or self.settings.continuity_weight:
            loss = loss + self._step_losses(queries, softmax)
        return loss, losses

    def _step_losses(self, queries: Tensor, softmax: Softmax) -> Tensor:
        def weighted(tempered: Tensor, rows: slice) -> Tensor:
            log_p = softmax.log_probabilities(tempered, rows)
            steps = -log_p[..., 0].sum()  # Eq. 17
            continuity = (log_p[:-1].exp() * (log_p[:-1] - log_p[1:])).sum()  # Eq. 18
            return self.settings.step_weight * steps + self.settings.continuity_weight * continuity

        return sampled_mean(weighted, queries / self.temperatures, softmax, self.settings.step_loss_stride)


def sampled_mean(loss: Callable[[Tensor, slice], Tensor], queries: Tensor, softmax: Softmax, stride: int) -> Tensor:
    """The mean of a loss that needs whole distributions, over every `stride`-th of the queries [S, P, d].

    `loss` sums over the rows that it is given. Where the logits would not fit, they are formed again for the gradient.
    """
    count = queries.shape[1]
    span = stride * max(1, MAX_LOGITS // (len(queries) * len(softmax.negatives)))
    chunks = [slice(start, start + span, stride) for start in range(0, count, span)]
    if len(chunks) == 1:
        totals = [loss(queries[:, chunks[0]], chunks[0])]
    else:
        totals = [checkpoint(loss, queries[:, rows], rows, use_reentrant=False) for rows in chunks]
    return batch_mean(torch.stack(totals), len(range(0, count, stride)))
