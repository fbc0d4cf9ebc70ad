"""Matrix products in float32, through the faster of the two libraries that torch carries."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

MIN_WORK = 2**22  # multiplications, below which oneDNN's call costs more than it saves


@cache
def _mkl_is_held_back() -> bool:
    """MKL uses AVX-512 on Intel's processors only. On AMD's, oneDNN does, and is twice as fast."""
    cpu = torch.cpu.get_capabilities()
    both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return bool(both and cpu.get("avx512_f") and "AMD" in cpu.get("cpu_name", ""))


def _worth_it(left: Tensor, columns: int) -> bool:
    if torch.compiler.is_compiling() or left.numel() * columns < MIN_WORK or left.numel() <= 8 * left.shape[-1]:
        return False
    return left.is_cpu and left.dtype == torch.float32 and not torch.is_autocast_enabled("cpu") and _mkl_is_held_back()


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """[m, k] @ [k, n] + [n], where no gradient is needed."""
    if _worth_it(left, right.shape[1]) and (right.is_contiguous() or right.T.is_contiguous()):
        return torch.ops.mkldnn._linear_pointwise(left, right.T, bias, "none", [], "")
    return left @ right if bias is None else torch.addmm(bias, left, right)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `torch.nn.functional.linear`."""
    if not _worth_it(inputs, weight.shape[0]):
        return nn.functional.linear(inputs, weight, bias)
    return _Linear.apply(inputs.flatten(0, -2), weight, bias).view(*inputs.shape[:-1], -1)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return product(inputs, weight.T, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), grad = ctx.saved_tensors, grads[0].contiguous()
        narrow = inputs.shape[1] < grad.shape[1]  # a transposed left side is copied, so it should be the small one
        return (
            product(grad, weight) if ctx.needs_input_grad[0] else None,
            (product(inputs.T, grad).T if narrow else product(grad.T, inputs)) if ctx.needs_input_grad[1] else None,
            grad.sum(0) if ctx.needs_input_grad[2] else None,
        )
