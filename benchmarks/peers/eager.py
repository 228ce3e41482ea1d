"""PyTorch running the saved graph one operator at a time."""

from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves

from benchmarks.case import Case
from benchmarks.peers import Call


def tensors(case: Case) -> list[torch.Tensor]:
    return [torch.tensor(array) for array in case.arguments().values()]


def unpack(program: ExportedProgram, case: Case) -> tuple[torch.nn.Module, tuple[Any, ...]]:
    """The program as a module that checks no shapes, and the arguments to call it with."""
    module: Any = program.module(check_guards=False)
    module.validate_inputs = False
    arguments, _ = program.call_spec.in_spec.unflatten(tensors(case))
    return module, arguments


def static_program(case: Case) -> ExportedProgram:
    """Fixes any dynamic size at the timed one, which is the best case for a converter."""
    program = torch.export.load(case.model)
    return torch.export.export(*unpack(program, case)) if program.range_constraints else program


def load(case: Case, folder: Path, threads: int) -> Call:
    torch.set_num_threads(threads)
    module, arguments = unpack(torch.export.load(case.model), case)
    return torch.inference_mode()(lambda: tree_leaves(module(*arguments)))
