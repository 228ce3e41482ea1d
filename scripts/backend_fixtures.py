"""Writes the programs that the tests of backends split between a device and the CPU.

python -m scripts.backend_fixtures
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch._higher_order_ops import while_loop
from torch.export import Dim, export

from scripts.portable import REPOSITORY, deflated, packaged

ARCHIVE = REPOSITORY / "crates/cli/tests/backends/programs.pt2"


class Layers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(4, 6), nn.Linear(6, 4, bias=False)

    def forward(self, x: Tensor) -> Any:
        return self.second(self.first(x).relu_()).tanh() * x


class Mixed(Layers):
    def forward(self, x: Tensor) -> Any:
        return self.second(self.first(x).cumsum(1))


class Gated(Layers):
    def forward(self, x: Tensor) -> Any:
        return self.second(nn.functional.silu(self.first(x)))


class Views(nn.Module):
    def forward(self, x: Tensor) -> Any:
        turned = (x + 2).t().sigmoid()
        return torch.add(turned[1:], x[:, 0], alpha=3).tanh(), turned[::2]


class Branch(Layers):
    def forward(self, x: Tensor) -> Any:
        hidden = self.first(x)
        chosen = torch.cond(x.sum() > 0, lambda h: h.tanh() * h, lambda h: h.cos(), (hidden,))
        return self.second(chosen)


class Loop(Layers):
    def forward(self, x: Tensor) -> Any:
        def trip(count: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
            return count + 1, self.second(self.first(x)).tanh() + x

        return while_loop(lambda count, _: count < 3, trip, (torch.tensor(0), x))[1]


class Running(Layers):
    total: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(4, 6))

    def forward(self, x: Tensor) -> Any:
        self.total.add_(x.t() @ self.first(x))
        return x @ self.total


class Selected(Layers):
    def forward(self, x: Tensor) -> Any:
        return self.first(x[x[:, 0] > 0]).relu()


class Custom(Layers):
    def forward(self, x: Tensor) -> Any:
        return self.second(torch.ops.loom.squash(self.first(x), 2.0))


class Doubles(nn.Module):
    def forward(self, x: Tensor) -> Any:
        return x.double().tanh().float()


def main() -> None:
    torch.manual_seed(0)
    library = torch.library.Library("loom", "DEF")
    library.define("squash(Tensor x, float limit=1.0) -> Tensor")
    library.impl("squash", lambda x, limit=1.0: x.clone(), "CompositeExplicitAutograd")
    classes = [Layers, Mixed, Gated, Views, Branch, Loop, Running, Selected, Custom, Doubles]
    rows = {"x": {0: Dim("rows")}}
    programs = {
        own.__name__.lower(): export(own(), (torch.randn(3, 4),), dynamic_shapes=rows)
        for own in classes
    }
    programs["model"] = programs.pop("layers")
    ARCHIVE.write_bytes(deflated(packaged(programs)))


if __name__ == "__main__":
    main()
