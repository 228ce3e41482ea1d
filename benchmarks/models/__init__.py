"""The benchmark's models, all in float32."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from scripts.sweeps.models.weights import randomise


@dataclass(frozen=True)
class Workload:
    """A module and the call to time."""

    module: nn.Module
    arguments: tuple[Any, ...]
    dynamic_shapes: tuple[Any, ...] | None = None


class Keywords(nn.Module):
    """Gives a `transformers` model positional inputs and one tensor as its output."""

    def __init__(self, model: nn.Module, *names: str) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *tensors: Tensor) -> Any:
        return self.model(**dict(zip(self.names, tensors, strict=True)))[0]


@torch.no_grad()
def with_random_weights(module: nn.Module, *arguments: Tensor) -> Workload:
    """Weights on the scale of trained ones, and batch norms fitted to these arguments."""
    randomise(module.eval())
    module(*arguments)
    return Workload(module, arguments)


def smooth_noise(*shape: int) -> Tensor:
    """A random walk along the last axis: in pictures and sound, neighbours are alike."""
    walk = torch.randn(shape).cumsum(-1)
    return (walk - walk.mean()) / walk.std()


def token_ids(batch: int, length: int) -> Tensor:
    """Clear of the special tokens of every vocabulary here."""
    return torch.randint(2000, 16000, (batch, length))
