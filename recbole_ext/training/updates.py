"""One optimiser step: summing gradients over processes, row-sparse steps for item tables, and weight averaging."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, distributed, nn

from recbole_ext.nn.processes import pooled, world_size

BETAS, EPSILON = (0.9, 0.999), 1e-8  # torch's defaults for AdamW


class RowAdamW:
    """AdamW and weight averaging for a table, at a cost that grows with the rows read and not with the table.

    A row that has no gradient stands still, moments included. Its average is brought up to date when it is next read,
    exactly: over the steps between, the average only decayed toward a constant.
    """

    def __init__(self, table: nn.Embedding, learning_rate: float, weight_decay: float) -> None:
        table.sparse = True
        self.weight, self.learning_rate, self.weight_decay = table.weight, learning_rate, weight_decay
        self.state = {
            "first": torch.zeros_like(self.weight),
            "second": torch.zeros_like(self.weight),
            "steps": self.weight.new_zeros(len(self.weight), 1),
            "average": self.weight.detach().clone(),
            "averaged_at": self.weight.new_zeros(len(self.weight), 1, dtype=torch.float64),
        }

    def take_gradient(self) -> tuple[Tensor, Tensor]:
        """The distinct rows that any process read, and their summed gradients."""
        assert self.weight.grad is not None
        rows, places = pooled(self.weight.grad._indices()[0]).unique(return_inverse=True)
        values = pooled(self.weight.grad._values())
        self.weight.grad = None
        return rows, values.new_zeros(len(rows), values.shape[1]).index_add_(0, places, values)

    def step(self, rows: Tensor, gradient: Tensor, log_decay: float) -> None:
        """`log_decay` sums the logs of the average's decay over all earlier steps."""
        own = {name: whole.index_select(0, rows) for name, whole in self.state.items()}
        weight = self.weight.index_select(0, rows)
        own["average"] = weight.lerp(own["average"], (log_decay - own["averaged_at"]).exp().float())
        own["averaged_at"].fill_(log_decay)
        own["steps"] += 1
        first = own["first"].lerp_(gradient, 1 - BETAS[0]) / (1 - BETAS[0] ** own["steps"])
        second = own["second"].lerp_(gradient * gradient, 1 - BETAS[1]) / (1 - BETAS[1] ** own["steps"])
        weight.mul_(1 - self.learning_rate * self.weight_decay).addcdiv_(
            first, second.sqrt_().add_(EPSILON), value=-self.learning_rate
        )
        self.weight.index_copy_(0, rows, weight)
        for name, whole in self.state.items():
            whole.index_copy_(0, rows, own[name])

    def average(self, log_decay: float) -> Tensor:
        return self.weight.lerp(self.state["average"], (log_decay - self.state["averaged_at"]).exp().float())


class Updater:
    """Steps `optimizer` and the row-sparse `tables`, and keeps an exponential average of all their weights."""

    def __init__(
        self, optimizer: torch.optim.Optimizer, tables: list[RowAdamW], decay: float, clipping: dict[str, float] | None
    ) -> None:
        self.optimizer, self.tables, self.decay, self.clipping = optimizer, tables, decay, clipping
        self.weights: list[Tensor] = [weight for group in optimizer.param_groups for weight in group["params"]]
        self.averages = [weight.detach().clone() for weight in self.weights] if decay else []
        self.steps, self.log_decay = 0, 0.0
        self.kept: dict[int, Tensor] = {}

    @contextmanager
    def adding_rows(self, tables: Sequence[nn.Embedding]) -> Iterator[None]:
        """Within the block, look-ups add their rows to one gradient, where torch would make a table for each."""
        tables = [table for table in tables if table.weight.is_cpu and not table.sparse and table.weight.requires_grad]
        for table in tables:
            table.sparse = True
            table.weight.grad = self.kept[id(table.weight)] = torch.zeros_like(table.weight)
        try:
            yield
        finally:
            for table in tables:
                table.sparse, table.weight.grad = False, None
            self.kept.clear()

    def set_rate(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        for table in self.tables:
            table.learning_rate = rate

    @torch.no_grad()
    def step(self) -> None:
        dense = [weight.grad for weight in self.weights if weight.grad is not None]
        if world_size() > 1 and dense:
            flat = torch.cat([gradient.flatten() for gradient in dense])
            distributed.all_reduce(flat)
            for gradient, summed in zip(dense, flat.split([gradient.numel() for gradient in dense]), strict=True):
                gradient.copy_(summed.view_as(gradient))
        sparse = [table.take_gradient() for table in self.tables]
        if self.clipping and (dense or sparse):
            gradients = dense + [values for _, values in sparse]
            norm = nn.utils.get_total_norm(gradients, self.clipping.get("norm_type", 2.0))
            torch._foreach_mul_(gradients, (self.clipping["max_norm"] / (norm + 1e-6)).clamp(max=1))
        self.optimizer.step()
        for weight in self.weights:
            weight.grad = self.kept[id(weight)].zero_() if id(weight) in self.kept else None
        for table, (rows, values) in zip(self.tables, sparse, strict=True):
            table.step(rows, values, self.log_decay)
        if self.decay:
            self.steps += 1
            decay = min(self.decay, self.steps / (self.steps + 9))  # so that the first weights are soon forgotten
            self.log_decay += math.log(decay)
            torch._foreach_lerp_(self.averages, self.weights, 1 - decay)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within the block, the model holds the averaged weights."""
        if not self.decay:
            yield
            return
        learned = [
            index for index, weight in enumerate(self.weights) if weight.requires_grad
        ]  # a stage fits the others
        weights = [self.weights[index] for index in learned] + [table.weight for table in self.tables]
        with torch.no_grad():
            current = [weight.clone() for weight in weights]
            averages = [self.averages[index] for index in learned]
            torch._foreach_copy_(weights, averages + [table.average(self.log_decay) for table in self.tables])
        try:
            yield
        finally:
            with torch.no_grad():
                torch._foreach_copy_(weights, current)

    def state_dict(self) -> dict[str, Any]:
        return {
            "optimizer": self.optimizer.state_dict(),
            "tables": [table.state for table in self.tables],
            "averages": self.averages,
            "steps": self.steps,
            "log_decay": self.log_decay,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        for table, saved in zip(self.tables, state["tables"], strict=True):
            table.state = saved
        self.averages, self.steps, self.log_decay = state["averages"], state["steps"], state["log_decay"]
