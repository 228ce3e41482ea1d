"""PyTorch's derivatives of a recorded call."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree


def is_inexact(value: object) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def derivatives(
    module: nn.Module, inputs: Sequence[Tensor], order: int
) -> tuple[list[int | str], list[tuple[list[Tensor], list[Tensor]]]]:
    """The positions of the inputs and the names of the parameters that have gradients.

    Then, for each order: a cotangent for each inexact result of the order before, and gradients.
    """
    leaves = [x.requires_grad_(is_inexact(x)) for x in inputs]
    wrt: dict[int | str, Tensor] = {at: x for at, x in enumerate(leaves) if x.requires_grad}
    wrt.update((name, weight) for name, weight in module.named_parameters())
    # A leaf cannot be written in place.
    results = list(filter(is_inexact, pytree.tree_leaves(module(*(x.clone() for x in leaves)))))
    orders = []
    for left in reversed(range(order)):
        cotangents = [torch.randn(y.shape, dtype=y.dtype) for y in results]
        pairs = [(y, g) for y, g in zip(results, cotangents, strict=True) if y.requires_grad]
        outputs, seeds = [y for y, _ in pairs], [g for _, g in pairs]
        found = torch.autograd.grad(
            outputs, list(wrt.values()), seeds, create_graph=left > 0, materialize_grads=True
        )
        results = list(found)
        orders.append((cotangents, results))
    return list(wrt), orders
