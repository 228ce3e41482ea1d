"""Writes the models and tensor files that the command line's tests use.

python -m scripts.command_fixtures
"""

from typing import Any

import numpy
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram, export

from scripts.portable import REPOSITORY, packaged

FIXTURES = REPOSITORY / "crates/cli/tests/command/fixtures"


class Affine(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(3, 2)
        self.layer.weight = nn.Parameter(torch.tensor([[1.0, 10.0, 100.0], [-1.0, 0.0, 2.0]]))
        self.layer.bias = nn.Parameter(torch.tensor([0.5, 0.0]))

    def forward(self, x: Tensor) -> tuple[Tensor, None, int]:
        return self.layer(x), None, x.shape[0]


class Lookup(nn.Module):
    calls: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.tensor([10.0, 20.0, 30.0]))
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, index: Tensor, scale: Tensor, offset: int) -> Tensor:
        self.calls.add_(1)
        return self.table.index_select(0, index) * scale + offset


class Echo(nn.Module):
    def forward(self, **x: Tensor) -> list[Tensor]:
        return [tensor.clone() for tensor in x.values()]


class Noise(nn.Module):
    def forward(self) -> Tensor:
        return torch.rand(20)


class Custom(nn.Module):
    def forward(self, x: Tensor) -> Any:
        x = torch.ops.studio.blur(x)
        x = torch.ops.studio.sharpen(x.relu())
        return torch.ops.studio.blur(x)


def save(name: str, **programs: ExportedProgram) -> None:
    (FIXTURES / name).write_bytes(packaged(programs))


def write_models() -> None:
    batch = {"x": {0: Dim("batch", min=1, max=8)}}
    save("affine.pt2", model=export(Affine(), (torch.eye(3),), dynamic_shapes=batch))
    lookup = export(Lookup(), (torch.tensor(0), torch.tensor(1.0), 7))
    lookup.example_inputs = None
    save("lookup.pt2", model=lookup)

    library = torch.library.Library("studio", "DEF")
    for name in ("blur", "sharpen"):
        library.define(f"{name}(Tensor x) -> Tensor")
        library.impl(name, torch.clone, "CompositeExplicitAutograd")
    save("custom.pt2", model=export(Custom(), (torch.ones(2),)))

    def echo(tensors: dict[str, Tensor]) -> ExportedProgram:
        return export(Echo(), (), tensors)

    names = ["bool", "float16", "float32", "float64", "complex64"]
    names += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
    values = torch.tensor([[0, 1, 2], [3, 100, 127]])
    every = {f"x_{name}": values.to(getattr(torch, name)) for name in names}
    every["x_complex64"] *= 1 + 2j
    save(
        "several.pt2",
        echo=echo(every),
        bfloat16=echo({"x": values.bfloat16()}),
        complex128=echo({"x": values.to(torch.complex128)}),
        noise=export(Noise(), ()),
    )
    save_file(every, FIXTURES / "dtypes.safetensors")
    arrays: dict[str, Any] = {name: x.numpy() for name, x in every.items()}
    numpy.savez(FIXTURES / "dtypes.npz", **arrays)
    swapped: dict[str, Any] = {
        name: numpy.asfortranarray(x, x.dtype.newbyteorder(">")) for name, x in arrays.items()
    }
    numpy.savez(FIXTURES / "dtypes_swapped.npz", **swapped)


def write_inputs() -> None:
    x = numpy.array([[1, 2, 3], [4, 5, 6]], numpy.float32)
    numpy.save(FIXTURES / "x.npy", x)
    numpy.save(FIXTURES / "x_transposed.npy", x.T.copy().T)
    numpy.save(FIXTURES / "x_float64.npy", x.astype(numpy.float64))
    numpy.save(FIXTURES / "strings.npy", numpy.array(["one", "two"]))
    numpy.save(FIXTURES / "objects.npy", numpy.array([{}, None]))
    numpy.savez(FIXTURES / "x.npz", x=x)
    numpy.savez(FIXTURES / "x_positional.npz", x)
    numpy.savez_compressed(FIXTURES / "x_compressed.npz", x=x)
    save_file({"x": torch.from_numpy(x)}, FIXTURES / "x.safetensors", {"format": "pt"})
    torch.save({"x": torch.from_numpy(x)}, FIXTURES / "x.pt")


if __name__ == "__main__":
    FIXTURES.mkdir(parents=True, exist_ok=True)
    write_models()
    write_inputs()
