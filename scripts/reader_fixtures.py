"""Writes the small archives that the .pt2 reader's tests use, in crates/pt2/tests/fixtures.

Needs torch 2.15 and torchao.
"""

import io
import json
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram, export
from torch.utils import _pytree as pytree
from torchao.quantization import (  # type: ignore[import-untyped]
    Int8WeightOnlyConfig,
    quantize_,
)

REPOSITORY = Path(__file__).resolve().parent.parent
FIXTURES = REPOSITORY / "crates/pt2/tests/fixtures"


class Tied(nn.Module):
    """Every role of weight, with tied and sliced storage."""

    calls: Tensor
    column: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(2, 2, bias=False)
        self.second = nn.Linear(2, 2, bias=False)
        self.first.weight = self.second.weight = nn.Parameter(torch.arange(4.0).view(2, 2))
        self.register_buffer("calls", torch.tensor(5))
        self.register_buffer("column", torch.arange(6.0).view(2, 3)[:, 1], persistent=False)
        self.scale = torch.tensor([0.5, 2.0])

    def forward(self, x: Tensor, shift: float) -> Tensor:
        self.calls.add_(1)
        x.mul_(self.scale)
        hidden = self.second(self.first(x)) + self.column + shift
        return torch.clamp(hidden, min=float("-inf"), max=0.1)


class Pair(NamedTuple):
    left: Tensor
    right: Tensor


@dataclass
class Batch:
    ids: Tensor


class Guarded(nn.Module):
    """One guard through each way of passing a tensor. Input i must be a multiple of i + 3 long."""

    def forward(
        self, table: dict[Any, Tensor], pair: Pair, batch: Batch, *rest: Tensor, **named: Tensor
    ) -> dict[str, Tensor]:
        inputs = [*table.values(), *pair, batch.ids, *rest, named["mask"]]
        sums = [x.sum() for i, x in enumerate(inputs) if x.shape[0] % (i + 3) == 0]
        return {"sums": torch.stack(sums)}


class Ordered(nn.Module):
    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a.sin() if a.shape[0] > b.shape[0] else b.cos()


class Branching(nn.Module):
    """Derived and data-dependent sizes, a symbolic integer input and a subgraph."""

    def forward(self, x: Tensor, y: Tensor, count: int) -> tuple[Tensor, Tensor]:
        chosen = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))
        return chosen + count, y.nonzero()


class Passing(nn.Module):
    def forward(self, *values: Any) -> Tensor:
        return torch.clone(values[0])


def saved(program: ExportedProgram) -> bytes:
    """Saves a program with file names in place of this machine's paths."""
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            node.meta.pop("from_node", None)
            if trace := node.meta.get("stack_trace"):
                node.meta["stack_trace"] = re.sub(r'File "([^"]*)"', portable_frame, trace)
    buffer = io.BytesIO()
    torch.export.save(program, buffer, extra_files={"models/model.json": "user data"})
    for path in (REPOSITORY, Path(torch.__file__).parent):
        assert str(path).encode() not in buffer.getvalue()
    return buffer.getvalue()


def portable_frame(frame: re.Match[str]) -> str:
    _, inside, rest = frame[1].rpartition("site-packages/")
    return f'File "{rest if inside else PurePath(rest).name}"'


def pickled(value: object) -> bytes:
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def zipped(entries: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in entries.items():
            archive.writestr(zipfile.ZipInfo(path), content)
    return buffer.getvalue()


def older_layouts(program: ExportedProgram) -> dict[str, bytes]:
    """Repacks a program as torch 2.6 and 2.8 lay theirs out."""
    with zipfile.ZipFile(io.BytesIO(saved(program))) as archive:
        document = json.loads(archive.read("archive/models/model.json"))
    del document["guards_code"]
    weights, constants = pickled(program.state_dict), pickled(program.constants)
    samples = pickled(program.example_inputs)

    def text(minor: int) -> bytes:
        return json.dumps(document | {"schema_version": {"major": 8, "minor": minor}}).encode()

    flat = {
        "serialized_exported_program.json": text(2).replace(b'"-Infinity"', b"-Infinity"),
        "serialized_state_dict.pt": weights,
        "serialized_constants.pt": constants,
        "serialized_example_inputs.pt": samples,
        "version": b"8.2",
    }
    foldered = {
        "model/models/model.json": text(8),
        "model/data/weights/model.pt": weights,
        "model/data/constants/model.pt": constants,
        "model/data/sample_inputs/model.pt": samples,
        "model/archive_format": b"pt2",
        "model/archive_version": b"0",
    }
    return {"tied_layout_2_6.pt2": zipped(flat), "tied_layout_2_8.pt2": zipped(foldered)}


def guarded() -> ExportedProgram:
    pytree._register_namedtuple(Pair, serialized_type_name="fixtures.Pair")
    torch.export.register_dataclass(Batch, serialized_type_name="fixtures.Batch")
    xs = [torch.ones(2 * (i + 3)) for i in range(8)]
    shapes = torch.export.ShapesCollection()
    for x in xs:
        shapes[x] = {0: Dim.DYNAMIC}
    args = ({"a b": xs[0], 7: xs[1]}, Pair(xs[2], xs[3]), Batch(xs[4]), xs[5], xs[6])
    return export(Guarded(), args, {"mask": xs[7]}, dynamic_shapes=shapes)


def branching() -> ExportedProgram:
    half = Dim("half", min=2, max=10)
    shapes = ({0: 2 * half + 1}, {0: Dim("rows", min=3, max=9)}, Dim.DYNAMIC)
    return export(Branching(), (torch.ones(7), torch.ones(4), 6), dynamic_shapes=shapes)


def quantized() -> ExportedProgram:
    model = nn.Sequential(nn.Linear(4, 2, bias=False))
    quantize_(model, Int8WeightOnlyConfig())
    return export(model, (torch.ones(1, 4),))


def main() -> None:
    torch.manual_seed(0)
    tied = export(Tied(), (torch.ones(1, 2), 1.5))
    auto = ({0: Dim.AUTO}, {0: Dim.AUTO})
    ordered = export(Ordered(), (torch.ones(5), torch.ones(3)), dynamic_shapes=auto, strict=True)
    conjugated = torch.tensor([1 + 2j]).conj()
    values = (torch.tensor([7], dtype=torch.uint16), conjugated, 2**40, "text", None, True)
    with torch.device("meta"):
        meta = export(nn.Linear(2, 2), (torch.ones(1, 2),))
    files = {
        "tied.pt2": saved(tied),
        "tied_decomposed.pt2": saved(tied.run_decompositions({})),
        **older_layouts(tied),
        "guarded.pt2": saved(guarded()),
        "strict.pt2": saved(ordered),
        "branching.pt2": saved(branching()),
        "quantized.pt2": saved(quantized()),
        "samples.pt2": saved(export(Passing(), values)),
        "meta.pt2": saved(meta),
    }
    FIXTURES.mkdir(exist_ok=True)
    for name, content in files.items():
        (FIXTURES / name).write_bytes(content)


if __name__ == "__main__":
    main()
