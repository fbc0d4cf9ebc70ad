"""What ReaRec's two variants and ManCAR share: reasoning steps that run through the backbone itself."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from recbole_ext.models.fastsasrec import FastSASRec
from recbole_ext.nn.encoder import Encoding, for_queries
from recbole_ext.nn.packing import Packed
from recbole_ext.nn.transformer import Layer
from recbole_ext.settings.networks import ReaRecSettings

type Feedback = Callable[[Tensor, Tensor], Tensor]  # r_(k-1) [P, d] and p_k [d] -> the first layer's input of step k


class ReaRec(FastSASRec):
    loss_types = ("CE",)

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.reasoning = self.settings(ReaRecSettings)
        deviation = self.encoder_settings.initializer_range
        self.step_embedding = nn.Parameter(torch.randn(self.reasoning.reasoning_steps, self.hidden_size) * deviation)

    def feedback(self) -> Feedback:
        return torch.add

    def reason(self, encoding: Encoding, noise: float = 0.0) -> Tensor:
        """r_0, ..., r_K as [K + 1, P, d]. Step k appends r_(k-1) + p_k to the sequence, whose keys are cached."""
        batch: Packed = encoding.batch
        memories = [for_queries(memory, batch) for memory in encoding.memories]
        steps, feedback = [encoding.states], self.feedback()
        for embedding in self.step_embedding.to(encoding.states.dtype):
            token = feedback(steps[-1], embedding)
            token = token + noise * torch.randn_like(token) if noise else token
            for depth, layer in enumerate(self.encoder.layers):
                assert isinstance(layer, Layer)
                memories[depth] = layer.append(memories[depth], token, batch)
                token = layer(token, memories[depth], batch)
            steps.append(token)
        return torch.stack(steps)
