"""Writes the fixture of each family named on the command line, or of all."""

import copy
import importlib
import io
import json
import pkgutil
import sys
import warnings
import zipfile
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram, export
from torch.utils import _pytree as pytree

from scripts.closure import Closure, tensors_in
from scripts.portable import REPOSITORY, packaged
from scripts.recorded import cases
from scripts.recorded.declare import Call, Case, Fails, declared
from scripts.recorded.gradients import derivatives

FIXTURES = REPOSITORY / "crates/cli/tests/recorded"
SCALAR_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}


def arguments_of(call: Call) -> tuple[Any, ...]:
    return call.arguments if isinstance(call, Fails) else call


def fresh_inputs(call: Call) -> tuple[Tensor, ...]:
    return tuple(x.detach().clone() for x in tensors_in(arguments_of(call)))


def fresh_module(case: Case) -> Closure:
    function = case.function
    if isinstance(function, torch.nn.Module):
        function = copy.deepcopy(function)
    return Closure(function, arguments_of(case.calls[0]))


def bytes_of(tensor: Tensor) -> bytes:
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().reshape(-1))
    return flat.view(torch.uint8).numpy().tobytes()


class Fixture:
    def __init__(self) -> None:
        self.programs: dict[str, ExportedProgram] = {}
        self.cases: list[dict[str, Any]] = []
        self.data = bytearray()

    def store(self, value: Any, values: bool = True) -> dict[str, Any]:
        if not isinstance(value, Tensor):
            value = torch.tensor(value, dtype=SCALAR_DTYPES[type(value)])
        entry = {"dtype": str(value.dtype).removeprefix("torch."), "shape": list(value.shape)}
        if not values:
            return entry
        self.data += (content := bytes_of(value))
        return entry | {"bytes": [len(self.data) - len(content), len(self.data)]}

    def record_call(self, case: Case, module: Closure, call: Call) -> dict[str, Any]:
        inputs = fresh_inputs(call)
        before = [bytes_of(x) for x in inputs]
        entry: dict[str, Any] = {"inputs": [self.store(x) for x in inputs]}
        if isinstance(call, Fails):
            try:
                module(*inputs)
            except (RuntimeError, IndexError, ValueError, AssertionError, ZeroDivisionError):
                return entry | {"fails": call.word}
            raise ValueError("PyTorch does not fail")
        results = [leaf for leaf in pytree.tree_leaves(module(*inputs)) if leaf is not None]
        values = not case.shape_only
        written = [
            None if bytes_of(x) == old else self.store(x, values)
            for x, old in zip(inputs, before, strict=True)
        ]
        if case.gradients:
            wrt, orders = derivatives(fresh_module(case), fresh_inputs(call), case.gradients)
            stored = [[list(map(self.store, tensors)) for tensors in order] for order in orders]
            entry |= {"wrt": wrt, "derivatives": stored}
        return entry | {"outputs": [self.store(x, values) for x in results], "written": written}

    def add(self, case: Case) -> None:
        torch.manual_seed(0)
        module = fresh_module(case)
        calls = [] if case.refused else [self.record_call(case, module, c) for c in case.calls]
        inputs, dynamic = fresh_inputs(case.calls[0]), case.dynamic
        if dynamic is True:
            dynamic = [[Dim.AUTO] * x.dim() for x in inputs]
        shapes = (tuple(dynamic),) if dynamic else None
        programs = {case.name: export(fresh_module(case), inputs, dynamic_shapes=shapes)}
        if case.decomposed:
            programs[f"{case.name}.decomposed"] = programs[case.name].run_decompositions()
        for name, program in programs.items():
            program.example_inputs = None
            self.programs[name] = program
            self.cases.append(
                {"name": name, "tolerance": case.tolerance, "refused": case.refused, "calls": calls}
            )

    def to_bytes(self) -> bytes:
        """Compresses the programs as one file, which is several times smaller than one by one."""
        fixture = io.BytesIO()
        entries = {
            "programs.pt2": packaged(self.programs),
            "cases.json": json.dumps(self.cases).encode(),
            "tensors.bin": bytes(self.data),
        }
        with zipfile.ZipFile(fixture, "w") as file:
            for name, content in entries.items():
                file.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)
        return fixture.getvalue()


def record(family: str) -> bool:
    """Reports every case that cannot be recorded, and writes the fixture only if there is none."""
    declared.clear()
    torch.manual_seed(0)
    importlib.import_module(f"{cases.__name__}.{family}")
    fixture, complete = Fixture(), True
    for case in declared:
        try:
            fixture.add(case)
        except Exception as error:
            print(f"{family}/{case.name}: {type(error).__name__}: {error!s:.400}", file=sys.stderr)
            complete = False
    if complete:
        size = (FIXTURES / f"{family}.zip").write_bytes(fixture.to_bytes())
        print(f"{family}: {len(fixture.cases)} programs, {size} bytes")
    return complete


def main() -> int:
    warnings.simplefilter("ignore")
    families = sys.argv[1:] or [module.name for module in pkgutil.iter_modules(cases.__path__)]
    incomplete = [family for family in families if not record(family)]
    if incomplete:
        print(f"not written: {', '.join(incomplete)}", file=sys.stderr)
    return 1 if incomplete else 0


if __name__ == "__main__":
    sys.exit(main())
