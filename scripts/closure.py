"""Turns a call into a module whose only inputs are the call's tensors."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.utils import _pytree as pytree


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


class Closure(nn.Module):
    """Calls `function(*arguments)` with other tensors in place of those in `arguments`."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        super().__init__()
        self.function = function
        leaves, structure = pytree.tree_flatten(arguments)

        # As attributes, the example tensors would be saved with the program.
        def fill(tensors: tuple[Tensor, ...]) -> Any:
            given = iter(tensors)
            filled = [next(given) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            return pytree.tree_unflatten(filled, structure)

        self.fill = fill

    def forward(self, *x: Tensor) -> Any:
        return self.function(*self.fill(x))
