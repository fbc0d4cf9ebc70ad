"""The best k of each row of scores, with one rule for ties: equal scores stand in the order of their columns."""

import math

import numpy as np
import torch
from torch import Tensor


def top(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The values and columns of the best min(k, N) scores in each row of [B, N], best first."""
    n = scores.shape[1]
    k = min(k, n)
    values, columns = largest(scores, min(k + 1, n))
    tied = ((values[:, 1:] == values[:, :-1]) & (values[:, 1:] > -math.inf)).any(1).nonzero()[:, 0]
    if len(tied):
        rows, last = scores[tied], values[tied, k - 1 : k]
        priority = torch.where(
            rows == last, torch.arange(n, 0, -1, device=scores.device).float(), (rows - last) * math.inf
        )
        chosen = largest(priority, k)[1].sort(1).values
        columns[tied, :k] = chosen.gather(1, rows.gather(1, chosen).argsort(dim=1, descending=True, stable=True))
    return values[:, :k], columns[:, :k]


def largest(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk`, several times as fast on a CPU: the best k scores lie in the k blocks whose maxima are the best."""
    rows, n = scores.shape
    depth = math.isqrt(n // k)
    if depth < 4 or rows < 4 or not scores.is_cpu or scores.requires_grad:
        return scores.topk(k)
    n_blocks = n // depth
    blocks = scores[:, : depth * n_blocks].unflatten(1, (depth, n_blocks))
    best = _unordered_best(blocks.amax(1), k)
    columns = (best[:, None] + n_blocks * torch.arange(depth)[:, None]).flatten(1)
    columns = torch.cat([columns, torch.arange(depth * n_blocks, n).expand(rows, -1)], 1)
    columns = columns.gather(1, _unordered_best(scores.gather(1, columns), k))
    values = scores.gather(1, columns)
    order = torch.from_numpy(np.argsort(-values.numpy()))
    return values.gather(1, order), columns.gather(1, order)


def _unordered_best(scores: Tensor, k: int) -> Tensor:
    return torch.from_numpy(np.argpartition(scores.numpy(), -k)[:, -k:])  # NumPy's is vectorised; torch's is not
