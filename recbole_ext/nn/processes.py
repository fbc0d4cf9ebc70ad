"""Statistics of the whole batch, which under torchrun is spread over several processes."""

import torch
from torch import Tensor, distributed


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def pooled(values: Tensor) -> Tensor:
    """Every process's `values` [n, ...], end to end. The gradient reaches this process's own part only.

    Each process thus computes the same loss, and the sum of their gradients is that of the whole batch.
    """
    if world_size() == 1:
        return values
    sizes = torch.zeros(world_size(), dtype=torch.int64, device=values.device)
    sizes[rank()] = len(values)
    distributed.all_reduce(sizes)
    parts = values.new_zeros(int(sizes.sum()), *values.shape[1:])
    views = list(parts.split(sizes.tolist()))
    views[rank()].copy_(values.detach())
    distributed.all_reduce(parts)
    views[rank()] = values
    return torch.cat(views)


def batch_mean(total: Tensor, count: int | None = None) -> Tensor:
    """The whole batch's mean, from this process's sum and count, or from its values themselves."""
    count = total.numel() if count is None else count
    total = total.float().sum()
    sums = pooled(torch.stack([total, torch.full_like(total, count)])[None]).sum(0)
    return sums[0] / sums[1].clamp(min=1)
