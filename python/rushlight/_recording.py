"""Runs an exported program in PyTorch, and keeps the value of each node."""

import io
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.export.pt2_archive._package import load_pt2
from torch.fx import Interpreter, Node

from rushlight import _encoding
from rushlight._errors import UnsupportedError

_TOLERANCES = {8: 1e-7, 4: 2e-4, 2: 1e-2, 1: 0.25}
_UNINITIALISED = ("aten::empty", "aten::new_empty", "aten::resize")


class Expected(NamedTuple):
    value: torch.Tensor
    # That of the coarsest dtype so far.
    tolerance: float


def _tolerance(dtype: torch.dtype) -> float:
    if dtype == torch.bfloat16:
        return 5e-2
    return (
        _TOLERANCES[dtype.to_real().itemsize] if dtype.is_floating_point or dtype.is_complex else 0
    )


def read(archive: bytes, name: str) -> torch.export.ExportedProgram:
    try:
        if name == "model":
            program = torch.export.load(io.BytesIO(archive))
        else:
            program = load_pt2(io.BytesIO(archive)).exported_programs[name]
    except Exception as error:
        raise UnsupportedError(
            "PyTorch cannot load the file. Import the libraries that define the model's operators "
            f"and classes first. It says: {error}"
        ) from error
    _encoding.decode(program)
    return program


class Recording(Interpreter):
    """Runs once, which may change the program's weights and the inputs."""

    def __init__(
        self, program: torch.export.ExportedProgram, inputs: list[Any], weights: Mapping[str, Any]
    ) -> None:
        super().__init__(program.graph_module)
        self.values: dict[Node, Expected] = {}
        self.first_draw: str | None = None
        self.tolerance = _TOLERANCES[8]
        self._uninitialised: list[torch.UntypedStorage] = []

        saved, given = {**program.state_dict, **program.constants}, iter(inputs)
        flat: list[Any] = []
        for spec in program.graph_signature.input_specs:
            if spec.kind == InputKind.TOKEN:
                flat.append(torch.empty(0))
            elif spec.kind != InputKind.USER_INPUT:
                flat.append(saved[str(spec.target)])
            else:
                value = next(given)
                flat.append(spec.arg.value if isinstance(spec.arg, ConstantArgument) else value)
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            for name, value in weights.items():
                saved[name].copy_(torch.as_tensor(value))
            self.outputs = self.run(*flat, enable_io_processing=False)

    def run_node(self, node: Node) -> Any:
        generator = torch.get_rng_state()
        value = super().run_node(node)
        if not torch.equal(generator, torch.get_rng_state()):
            self.first_draw = self.first_draw or node.name
        is_plain = type(value) in (torch.Tensor, torch.nn.Parameter)
        # Inside `vmap`, a tensor stands for one element of a batch.
        if not is_plain or torch._C._functorch.maybe_current_level() is not None:
            return value
        self.tolerance = max(self.tolerance, _tolerance(value.dtype))
        if isinstance(node.target, torch._ops.OpOverload) and node.target.name().startswith(
            _UNINITIALISED
        ):
            self._uninitialised.append(value.untyped_storage())
        is_defined = not any(value.untyped_storage() is other for other in self._uninitialised)
        if is_defined and not self.first_draw and _is_compared(node):
            self.values[node] = Expected(value.clone(), self.tolerance)
        return value


def _is_compared(node: Node) -> bool:
    if node.target is not operator.getitem:
        return node.op == "call_function"
    source, position = node.args
    assert isinstance(source, Node)
    is_token = source.target is torch.ops.higher_order.with_effects and position == 0
    # Side results that nothing reads, such as saved statistics, differ from device to device.
    return bool(node.users) and not is_token
