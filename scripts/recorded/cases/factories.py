"""Tensors made from sizes and scalars."""

import torch
from torch import Tensor

from scripts.recorded import Fails, case, floats, ints, tensor


def filled(x: Tensor) -> list[Tensor]:
    n = x.shape[0]
    return [
        *(torch.zeros(n, 2), torch.ones(n, dtype=torch.bool), torch.full((2, n), 7)),
        *(torch.full_like(x, 2.5), x.new_ones(n + 1), torch.full((2,), n), torch.eye(n, 3)),
        torch.scalar_tensor(1j, dtype=torch.cfloat),
    ]


def ranges(x: Tensor) -> list[Tensor]:
    n = x.shape[0]
    return [
        *(torch.arange(n), torch.arange(n, -3, -2), torch.arange(0.5, 4, 0.75)),
        *(torch.arange(n, dtype=torch.half), torch.arange(n, n), torch.arange(1, n, 2)),
    ]


def spaced(start: Tensor) -> list[Tensor]:
    return [
        *(torch.linspace(start, 4, 5), torch.linspace(0, 9, 5, dtype=torch.int32)),
        *(torch.linspace(2, 3, 1), torch.linspace(2, 3, 0), torch.logspace(-1, 2, 4, base=3)),
    ]


def windows(_: Tensor) -> list[Tensor]:
    names = "bartlett hann hamming blackman kaiser"
    makers = [getattr(torch, f"{name}_window") for name in names.split()]
    return [
        make(n, periodic) for make in makers for n, periodic in ((6, True), (5, False), (1, True))
    ]


case("filled", filled, ints(3), dynamic=True, then=[(ints(5),)], decomposed=True)
case("ranges", ranges, floats(4), dynamic=True, then=[(floats(7),)])
case("spaced", spaced, tensor(-2.0))
case("windows", windows, floats())
case("triangles", lambda _: (torch.tril_indices(3, 4, 1), torch.triu_indices(4, 3, -1)), floats())
case("empty", lambda x: (torch.empty_like(x), x.new_empty(2, 0)), floats(3), shape_only=True)
case(
    "sized_by_data",
    lambda n: torch.ones(n.item()),
    tensor(3),
    then=[(tensor(0),), Fails("-1", tensor(-1)), (tensor(5),)],
)
