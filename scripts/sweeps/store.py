"""The cache of cases.

A case is a folder SUITE/NAME with model.pt2, inputs.safetensors, expected.safetensors and
case.json. Its program may hold several samples, each of which owns a run of the outputs.
"""

import functools
import gc
import json
import logging
import shutil
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind

from scripts.sweeps.answers import Answer, first_difference, flat_results, plain

CACHE = Path.home() / ".cache/rushlight"


@dataclass(frozen=True)
class Solved:
    """A sample with PyTorch's answer."""

    index: int
    summary: str
    module: nn.Module
    inputs: list[Tensor]
    answer: Answer


def silence_torch() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)


def hasten_export() -> None:
    """Turns off work that changes no saved graph."""
    from torch._export import utils
    from torch._export.serde import serialize

    torch.fx.config.do_not_emit_stack_traces = True
    # Saving computes the canonical form only to throw it away.
    vars(serialize)["canonicalize"] = lambda program, *_: program
    # Each decomposition would list the C++ operators sixty times.
    vars(utils)["_materialize_cpp_cia_ops"] = functools.cache(utils._materialize_cpp_cia_ops)
    gc.set_threshold(50_000, 20, 100)


def brief(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()):.160}"


@torch.no_grad()
def run_graph(program: ExportedProgram, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Runs the graph on copies of its weights and inputs, which is cheaper than `module()`."""
    given = program._graph_module_flat_inputs(tuple(inputs), {})
    results = program.graph_module(*(x.clone() if isinstance(x, Tensor) else x for x in given))
    pairs = zip(results, program.graph_signature.output_specs, strict=True)
    return flat_results([value for value, spec in pairs if spec.kind == OutputKind.USER_OUTPUT])


def require_agreement(program: ExportedProgram, samples: Sequence[Solved]) -> None:
    outputs = run_graph(program, [x for sample in samples for x in sample.inputs])
    expected = [x for sample in samples for x in sample.answer.outputs]
    limits = [limit for sample in samples for limit in sample.answer.limits]
    if found := first_difference(outputs, Answer(expected, limits)):
        raise ValueError(f"the exported graph disagrees with eager PyTorch: {found}")


def write_case(
    folder: Path, program: ExportedProgram, samples: Sequence[Solved], facts: dict[str, Any]
) -> None:
    inputs = [plain(x) for sample in samples for x in sample.inputs]
    outputs = [x for sample in samples for x in sample.answer.outputs]
    limits = [limit for sample in samples for limit in sample.answer.limits if limit]
    names = map(str, program.graph_signature.user_inputs)
    description = facts | {
        # These three cover the whole case, for judges that know nothing of samples.
        "compare": "values" if len(limits) == len(outputs) else "shape",
        "rtol": max((rtol for rtol, _ in limits), default=0.0),
        "atol": max((atol for _, atol in limits), default=0.0),
        "samples": [
            {"index": sample.index, "summary": sample.summary, "limits": sample.answer.limits}
            for sample in samples
        ],
    }
    folder.mkdir(parents=True, exist_ok=True)
    try:
        program.example_inputs = None
        torch.export.save(program, folder / "model.pt2")
        save_file(dict(zip(names, inputs, strict=True)), folder / "inputs.safetensors")
        save_file({str(i): x for i, x in enumerate(outputs)}, folder / "expected.safetensors")
    except Exception:
        shutil.rmtree(folder)
        raise
    # A case exists once case.json does, so an interrupted run leaves no half of one.
    (folder / "case.part").write_text(json.dumps(description))
    (folder / "case.part").replace(folder / "case.json")


class Ledger:
    """The work that is done, with the reason for each sample that gave no case."""

    def __init__(self, root: Path) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self.path = root / "ledger.jsonl"
        self.path.touch()
        self.left_out: dict[str, dict[str, str]] = {}
        self.bytes_read = 0
        self.catch_up()

    def catch_up(self) -> None:
        """Another process may be filling the same cache."""
        with self.path.open("rb") as file:
            file.seek(self.bytes_read)
            lines = [line for line in file if line.endswith(b"\n")]
        self.bytes_read += sum(map(len, lines))
        self.left_out.update(map(json.loads, lines))

    def __contains__(self, work: str) -> bool:
        self.catch_up()
        return work in self.left_out

    def finish(self, work: str, left_out: dict[str, str]) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps([work, left_out]) + "\n")
