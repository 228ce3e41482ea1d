"""Connectionist temporal classification.

PyTorch exports it only once it is told the shapes of the results, as a user has to.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import ctc_loss

from scripts.recorded import Fails, case, floats, tensor

aten = torch.ops.aten
TARGETS = tensor([[1, 1, 2], [3, 0, 0], [2, 2, 2], [0, 0, 0]])
# The third sample is too short for its target.
STEPS, LENGTHS = [5, 3, 4, 2], [3, 1, 3, 0]


def shapes(logs: Tensor, targets: Tensor, _steps: Any, lengths: Any, *_: Any) -> Sequence[Tensor]:
    steps, samples, _classes = logs.shape
    # Padded targets are as wide as the longest.
    states = 2 * (targets.size(1) if isinstance(lengths, Tensor) else max(lengths)) + 1
    return logs.new_empty(samples), logs.new_empty(samples, steps, states)


torch.library.register_fake("aten::_ctc_loss", shapes)
torch.library.register_fake("aten::_ctc_loss.Tensor", shapes)


def logs(*shape: int) -> Tensor:
    return floats(*shape).log_softmax(-1)


def gradients(grad: Tensor, x: Tensor, targets: Tensor) -> list[Tensor]:
    saved = aten._ctc_loss(x, targets, STEPS, LENGTHS)
    backward = aten._ctc_loss_backward
    return [backward(grad, x, targets, STEPS, LENGTHS, *saved, 0, zero) for zero in (False, True)]


case(
    "padded",
    lambda *given: [
        ctc_loss(*given, reduction=how, zero_infinity=how != "none")
        for how in ("none", "mean", "sum")
    ],
    logs(5, 4, 4),
    TARGETS,
    tensor(STEPS),
    tensor(LENGTHS),
    then=[Fails("exceeds", logs(5, 4, 4), TARGETS, tensor(STEPS) + 1, tensor(LENGTHS))],
)
case("joined", ctc_loss, logs(4, 2, 3), tensor([0, 1, 1]).int(), [4, 3], [2, 1], 2, "sum")
case("single", ctc_loss, logs(4, 3), tensor([1, 2]), [4], [2], 0, "none")
case("gradients", gradients, floats(4), logs(5, 4, 4), TARGETS)
