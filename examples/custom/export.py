"""Exports a peak detector that calls four operators of its own, with PyTorch's answers.

python examples/custom/export.py FOLDER
"""

import sys
from pathlib import Path
from typing import Any

import numpy
import torch
from torch import Tensor


@torch.library.custom_op("demo::soft_clip", mutates_args=())
def soft_clip(x: Tensor, limit: float = 1.0) -> Tensor:
    return limit * torch.tanh(x / limit)


@torch.library.custom_op("demo::row_median", mutates_args=())
def row_median(x: Tensor) -> Tensor:
    return x.median(dim=1).values


@torch.library.custom_op("demo::accumulate", mutates_args=["total"])
def accumulate(total: Tensor, x: Tensor, decay: float = 0.5) -> None:
    total.mul_(decay).add_(x.sum(0))


@torch.library.custom_op("demo::peaks", mutates_args=())
def peaks(x: Tensor) -> Tensor:
    return ((x[1:-1] > x[:-2]) & (x[1:-1] > x[2:])).nonzero().flatten() + 1


def save_clipped(ctx: Any, inputs: tuple[Tensor, float], output: Tensor) -> None:
    ctx.save_for_backward(output / inputs[1])


soft_clip.register_autograd(
    lambda ctx, gradient: (gradient * (1 - ctx.saved_tensors[0] ** 2), None),
    setup_context=save_clipped,
)
soft_clip.register_fake(lambda x, limit=1.0: torch.empty_like(x))
row_median.register_fake(lambda x: x.new_empty(x.shape[0]))
peaks.register_fake(
    lambda x: x.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)
)


class Detector(torch.nn.Module):
    level: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.filter = torch.nn.Linear(16, 16)
        self.register_buffer("level", torch.zeros(16))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        clipped = soft_clip(self.filter(soft_clip(x)), 0.5)
        signal = clipped.detach()
        accumulate(self.level, signal - row_median(signal)[:, None])
        positions = peaks(self.level)
        return clipped, positions, self.level[positions]


def exported(model: Detector) -> torch.export.ExportedProgram:
    rows = {0: torch.export.Dim("rows")}
    return torch.export.export(model, (torch.randn(4, 16),), dynamic_shapes=[rows])


if __name__ == "__main__":
    folder, model, x = Path(sys.argv[1]), Detector(), torch.randn(6, 16)
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(exported(model), folder / "detector.pt2")
    numpy.save(folder / "x.npy", x.numpy())
    print("PyTorch finds peaks at", model(x)[1].tolist())
