"""Writes the models that the training tests use, and PyTorch's runs of them.

python -m scripts.training_fixtures
"""

import copy
import json
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch._higher_order_ops.while_loop import while_loop_stack_output_op
from torch.export import export

from scripts.portable import REPOSITORY, deflated, packaged

FIXTURES = REPOSITORY / "crates/rushlight/tests/fixtures"
STEPS = 6


class Classifier(nn.Module):
    """It has running statistics, a parameter that is not used, and a buffer that is not saved."""

    shift: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.BatchNorm1d(5), nn.Linear(5, 3))
        self.spare = nn.Parameter(torch.ones(2))
        self.register_buffer("shift", torch.ones(4), persistent=False)

    def forward(self, x: Tensor) -> Any:
        return self.layers(x + self.shift)


class Trips(nn.Module):
    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        start: Any = (torch.tensor(3), x)
        stacks = while_loop_stack_output_op(
            lambda n, x: n > 0, lambda n, x: (n - 1, x.cos()), start, ()
        )
        total: Tensor = stacks[1].sum() * y
        return total


class Reflectors(nn.Module):
    def forward(self, x: Tensor, y: Tensor) -> Any:
        return torch.geqrf(x)[1].sum() * y


def run(
    module: nn.Module,
    batch: tuple[Tensor, Tensor],
    optimizer_for: Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer],
) -> dict[str, Any]:
    module = copy.deepcopy(module)
    optimizer, losses = optimizer_for(module.parameters()), []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = F.cross_entropy(module(batch[0]), batch[1])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    weights = {name: value.flatten().tolist() for name, value in module.state_dict().items()}
    return {"losses": losses, "weights": weights}


def main() -> None:
    torch.manual_seed(0)
    classifier, batch = Classifier(), (torch.randn(6, 4), torch.randint(3, (6,)))
    recorded = {
        "x": batch[0].flatten().tolist(),
        "classes": batch[1].tolist(),
        "sgd": run(classifier, batch, lambda own: torch.optim.SGD(own, 0.1, 0.9, weight_decay=0.1)),
        "adamw": run(classifier, batch, lambda own: torch.optim.AdamW(own, 0.05)),
        "regression": torch.randn(4, 2, 64).tolist(),
    }
    (FIXTURES / "training.json").write_text(json.dumps(recorded) + "\n")
    linear = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
    programs = {
        "classifier": export(classifier, batch[:1]),
        "linear": export(linear, (torch.ones(8, 8),)),
        "trips": export(Trips(), (torch.ones(2), torch.ones(()))),
        "reflectors": export(Reflectors(), (torch.eye(2), torch.ones(()))),
    }
    (FIXTURES / "training.pt2").write_bytes(deflated(packaged(programs)))


if __name__ == "__main__":
    main()
