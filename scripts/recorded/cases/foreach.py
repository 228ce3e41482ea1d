"""Operators on lists of tensors."""

import torch
from torch import Tensor

from scripts.recorded import case, floats, ints, tensor, uniform

Tensors = list[Tensor]


def mixed() -> Tensors:
    return [uniform(2, 2), uniform(3, dtype=torch.double), uniform()]


def unary(xs: Tensors) -> list[Tensors]:
    names = "abs neg sqrt rsqrt exp log1p sigmoid round sign reciprocal max"
    return [getattr(torch, f"_foreach_{name}")(xs) for name in names.split()]


def binary(xs: Tensors, ys: Tensors) -> list[Tensors]:
    names = "add sub mul div pow maximum minimum clamp_min clamp_max"
    functions = [getattr(torch, f"_foreach_{name}") for name in names.split()]
    return [function(xs, other) for function in functions for other in (ys, 0.5, [1.0, 0.25, 2.0])]


def step(weights: Tensors, means: Tensors, gradients: Tensors) -> Tensor:
    torch._foreach_lerp_(means, gradients, 0.1)
    torch._foreach_addcdiv_(weights, means, gradients, value=-0.5)
    torch._foreach_zero_(gradients)
    return weights[0] * 1


case("unary", unary, mixed())
case("binary", binary, mixed(), mixed())
case("promotion", lambda xs: torch._foreach_mul(xs, 1.5), [ints(2), floats(2, dtype=torch.half)])
case("by_a_tensor", lambda xs, y: torch._foreach_add(xs, y, alpha=2), mixed(), tensor(3.0))
case("three_lists", lambda a, b: torch._foreach_addcmul(a, b, b, [1, 2, 3]), mixed(), mixed())
case("norms", lambda xs: [torch._foreach_norm(xs, p) for p in (1, 2, torch.inf)], mixed())
case("in_place", step, mixed(), mixed(), mixed(), decomposed=True)
