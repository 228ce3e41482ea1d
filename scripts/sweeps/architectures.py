"""Sweeps whole architectures at small sizes: all of torchvision, and much of timm and transformers.

    python -m scripts.sweeps.architectures                    # makes the cases; resumes
    python -m scripts.sweeps.architectures --judge target/release/rushlight

The suites are named after the libraries, and a case FAMILY-FORM. The form is a dtype, `decomposed`,
or `dynamic` for a program that is exported at one size and judged at another.
"""

import argparse
import contextlib
import io
import sys
import time
import zlib
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from scripts.closure import Closure, tensors_in
from scripts.portable import deflated
from scripts.sweeps.answers import Answer, flat_results, largest, plain
from scripts.sweeps.judge import cached_cases, is_chosen, judge_all, parser_for, report
from scripts.sweeps.models import Architecture, transformer_families, vision
from scripts.sweeps.models.weights import randomise
from scripts.sweeps.store import (
    CACHE,
    Ledger,
    Solved,
    brief,
    hasten_export,
    silence_torch,
    write_case,
)

# The error allowed in an output, as a share of its largest magnitude.
TOLERANCES = {torch.float32: 2e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}
# Smaller files stay as torch wrote them, and so test mapped weights.
MOST_STORED_BYTES = 4 << 20


class Flattened(nn.Module):
    """Takes and gives only tensors."""

    def __init__(self, model: nn.Module, call: tuple[Any, ...]) -> None:
        super().__init__()
        self.model = model
        self.fill = Closure(model, call).fill

    def forward(self, *x: Tensor) -> list[Tensor]:
        arguments, keywords = self.fill(x)
        return tensors_in(self.model(*arguments, **keywords))


@torch.no_grad()
def solve(module: nn.Module, inputs: list[Tensor], dtype: torch.dtype) -> Solved:
    outputs = flat_results(module(*map(plain, inputs)))
    if not outputs[0].isfinite().all() or outputs[0].double().std() < 1e-3:
        raise ValueError("the answer is not finite, or too even to show a fault")
    limits = [(0.0, TOLERANCES[dtype] * largest(output)) for output in outputs]
    summary = ", ".join(str(list(x.shape)) for x in inputs)
    return Solved(0, summary, module, inputs, Answer(outputs, [*limits]))


def export(module: nn.Module, inputs: list[Tensor], form: str) -> ExportedProgram:
    free = tuple(dict.fromkeys(range(x.dim()), Dim.AUTO) for x in inputs)
    # A failed export prints its graph.
    with contextlib.redirect_stderr(io.StringIO()):
        shapes = (free,) if form == "dynamic" else None
        program = torch.export.export(module, tuple(inputs), dynamic_shapes=shapes)
        return program.run_decompositions() if form == "decomposed" else program


def make_case(folder: Path, architecture: Architecture) -> str | None:
    """Returns the reason if there is no case."""
    torch.manual_seed(zlib.crc32(architecture.family.encode()))
    form = architecture.form
    dtype = getattr(torch, form) if "float" in form else torch.float32

    def inputs_of(call: Any) -> list[Tensor]:
        return [x.to(dtype) if x.is_floating_point() else x for x in tensors_in(call)]

    try:
        example = architecture.build()
        randomise(example.model)
        call = example.arguments, example.keywords
        module = Flattened(example.model.to(dtype), call).eval()
        solved = solve(module, inputs_of(call), dtype)
    except Exception as error:
        return f"PyTorch gives no answer: {brief(error)}"
    try:
        program = export(module, inputs_of(example.resized if form == "dynamic" else call), form)
        write_case(folder, program, [solved], {"operator": architecture.family})
    except Exception as error:
        return f"not exported: {brief(error)}"
    if (saved := folder / "model.pt2").stat().st_size > MOST_STORED_BYTES:
        (folder / "model.part").write_bytes(deflated(saved.read_bytes(), level=1))
        (folder / "model.part").replace(saved)
    return None


def make(options: argparse.Namespace) -> None:
    hasten_export()
    ledger = Ledger(options.cache)
    for architecture in (*transformer_families.architectures(), *vision.architectures()):
        work = f"{architecture.suite}/{architecture.name}"
        done = work in ledger and not (options.retry and ledger.left_out[work])
        if not done and is_chosen(architecture.suite, architecture.name, options.only):
            started = time.process_time()
            reason = make_case(options.cache / work, architecture)
            ledger.finish(work, {"0": reason} if reason else {})
            print(f"{work}: {time.process_time() - started:.1f} s {reason or ''}", flush=True)


def main() -> int:
    parser = parser_for(__doc__, CACHE / "architectures", min_pass=1.0)
    parser.add_argument("--retry", action="store_true", help="try again what gave no case")
    options = parser.parse_args()
    silence_torch()
    if options.judge:
        return 0 if report(judge_all(cached_cases(options), options), options) else 1
    make(options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
