"""Writes the models with custom operators that the Rust tests use, and PyTorch's answers.

python -m scripts.custom_fixtures
"""

import copy

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.export import Dim, export

from examples.custom.export import Detector, exported
from scripts.portable import REPOSITORY, deflated, packaged

FIXTURES = REPOSITORY / "crates/rushlight/tests/fixtures"
CHAIN_LENGTH = 100


@torch.library.custom_op("demo::step", mutates_args=())
def step(x: Tensor) -> Tensor:
    return x + 1


@torch.library.custom_op("demo::mixed", mutates_args=())
def mixed(
    xs: list[Tensor], bias: Tensor | None, sizes: list[int], mode: str, *, dtype: torch.dtype
) -> list[Tensor]:
    return [x.clone() for x in xs]


@torch.library.custom_op("demo::positives", mutates_args=())
def positives(x: Tensor) -> int:
    return int((x > 0).sum())


step.register_fake(torch.empty_like)
mixed.register_fake(lambda xs, bias, sizes, mode, dtype: [torch.empty_like(x) for x in xs])
positives.register_fake(lambda x: torch.library.get_ctx().new_dynamic_size())


class Steps(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, x: Tensor) -> Tensor:
        for _ in range(self.count):
            x = step(x)
        return x


class Turned(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        turned: Tensor = step(x.t())
        return turned


class Mixed(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        first, second = mixed([x, x * 2], None, [x.shape[0], 7], "abc", dtype=torch.int8)
        return first * positives(x), second


def answers(model: Detector) -> dict[str, Tensor]:
    """Those of two calls in a row, since the model has state."""
    tensors: dict[str, Tensor] = {}
    for call, rows in enumerate([6, 3]):
        x = torch.randn(rows, 16, requires_grad=True)
        outputs = model(x)
        gradients = torch.autograd.grad(outputs[0].sum(), [x, model.filter.weight])
        named = {"x": x} | dict(zip("01234", outputs + gradients, strict=True))
        tensors |= {f"{call}.{name}": tensor.detach() for name, tensor in named.items()}
    return tensors


if __name__ == "__main__":
    torch.manual_seed(0)
    model, any_length = Detector(), [{0: Dim("length")}]
    programs = {
        "detector": exported(copy.deepcopy(model)),
        "functionalized": exported(copy.deepcopy(model)).run_decompositions({}),
        "step": export(Steps(1), (torch.ones(3),), dynamic_shapes=any_length),
        "chain": export(Steps(CHAIN_LENGTH), (torch.ones(4),)),
        "turned": export(Turned(), (torch.ones(2, 3),)),
        "mixed": export(Mixed(), (torch.ones(3),), dynamic_shapes=any_length),
    }
    (FIXTURES / "custom.pt2").write_bytes(deflated(packaged(programs)))
    save_file(answers(model), FIXTURES / "custom.safetensors")
