"""Cross-entropy over the catalogue, exact or sampled, without holding all the logits."""

import math
import random
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from recbole_ext.nn.basics import HIDDEN, compute_dtype
from recbole_ext.nn.head import Head
from recbole_ext.nn.products import linear, product

LOG2_E = math.log2(math.e)


@dataclass(frozen=True)
class Candidates:
    """The negatives that a batch shares. The exact softmax is the case in which every item is one."""

    targets: Tensor  # [P]
    negatives: Tensor  # [n] distinct items
    hit_columns: Tensor  # [P, 1] where a target is itself among the negatives...
    hit_bias: Tensor  # [P, 1] ...this is HIDDEN; elsewhere it is 0
    log_q: float  # the log of an item's chance to be a negative


def draw_candidates(targets: Tensor, n_items: int, count: int) -> Candidates:
    """`count` uniform negatives without replacement from items 1 to n_items - 1; all of them if `count` is 0.

    They are a random arithmetic progression modulo the catalogue's size, so a target's column is found without a
    search. The draw is Python's, which the processes of one run seed alike.
    """
    size, first, stride = n_items - 1, 0, 1
    if 0 < count < size:
        first, stride = random.randrange(size), size
        while math.gcd(stride, size) != 1:
            stride = random.randrange(1, size)
    else:
        count = size
    negatives = (first + stride * torch.arange(count, device=targets.device)) % size + 1
    columns = ((targets - 1 - first) * pow(stride, -1, size) % size)[:, None]
    return Candidates(
        targets, negatives, columns.clamp(max=count - 1), (columns < count) * HIDDEN, math.log(count / size)
    )


class Softmax:
    """One head's losses on one batch. Queries come from `head.queries`."""

    def __init__(self, head: Head, candidates: Candidates) -> None:
        self.candidates = candidates
        self.bounded = head.bounded
        vectors = head.vectors(torch.cat([candidates.targets, candidates.negatives]))
        self.positives, self.negatives = vectors.split([len(candidates.targets), len(candidates.negatives)])

    def cross_entropy(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """For queries [P, d]: the sum of the losses, and each loss [P] without a gradient."""
        positive = (queries * self.positives).sum(-1) + self.candidates.log_q
        return _CrossEntropy.apply(queries, positive, self.negatives, self.candidates, self.bounded)

    def log_probabilities(self, queries: Tensor, rows: slice) -> Tensor:
        """For the queries [S, p, d] of some rows: [S, p, 1 + n], with the target in column 0."""
        candidates = self.candidates
        positive = (queries * self.positives[rows]).sum(-1, keepdim=True) + candidates.log_q
        logits = torch.cat([positive, linear(queries, self.negatives).float()], -1)
        shape = (len(queries), -1, -1)
        logits.scatter_add_(2, candidates.hit_columns[rows].expand(shape) + 1, candidates.hit_bias[rows].expand(shape))
        return logits.log_softmax(-1)


class _CrossEntropy(torch.autograd.Function):
    """Forms logits a few rows at a time, and takes their gradient while they are in the cache."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, positive: Tensor, negatives: Tensor, candidates: Candidates, bounded: bool
    ) -> tuple[Tensor, Tensor]:
        dtype = compute_dtype(queries)
        count, n = len(queries), len(negatives)
        rows = max(1, min(2**26 // n, 8192 if queries.is_cuda else 512 if n <= 2048 else 256))
        # bfloat16 kernels are compiled for each shape, so the last chunk is filled up to one of a few sizes.
        extra = (0, 0, 0, -count % 64)
        queries, positive, columns, bias = (
            torch.nn.functional.pad(tensor, extra)
            for tensor in (queries, positive[:, None] * LOG2_E, candidates.hit_columns, candidates.hit_bias)
        )
        scaled, vectors, bias = (queries * LOG2_E).to(dtype), negatives.to(dtype), bias.to(dtype)  # exp2 beats exp

        losses, query_grad, negative_grad = (
            torch.empty_like(positive),
            torch.empty_like(queries),
            negatives.new_zeros(negatives.shape[::-1]),
        )
        for start in range(0, len(queries), rows):
            chunk = slice(start, start + rows)
            logits = product(scaled[chunk], vectors.T)
            logits.scatter_add_(1, columns[chunk], bias[chunk])
            own = positive[chunk]
            if not bounded:
                largest = torch.maximum(logits.amax(1, keepdim=True), own.to(dtype))
                logits.sub_(largest)
                own = own - largest
            weights = logits.exp2_()
            total = weights.sum(1, keepdim=True, dtype=torch.float32) + own.exp2()
            losses[chunk] = total.log() - own / LOG2_E
            query_grad[chunk] = product(weights, vectors).float() / total
            negative_grad += product((queries[chunk] / total).to(dtype).T, weights)
            del logits, weights  # so that the next rows get the same memory

        losses = losses[:count, 0]
        ctx.save_for_backward(query_grad[:count], torch.expm1(-losses), negative_grad.T.contiguous())
        ctx.mark_non_differentiable(losses)
        return losses.sum(), losses

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return *(grads[0] * saved for saved in ctx.saved_tensors), None, None
