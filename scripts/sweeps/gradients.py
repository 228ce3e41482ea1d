"""Vector-Jacobian products of the operator sweep's samples, for inputs and parameters."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from scripts.sweeps.answers import Answer, answer_of
from scripts.sweeps.batches import Exporter
from scripts.sweeps.samples import Call
from scripts.sweeps.store import Solved

DTYPES = ("float32", "float64", "complex64", "bfloat16", "float16")


def is_inexact(x: Tensor) -> bool:
    return x.is_floating_point() or x.is_complex()


class Pullback(nn.Module):
    """Gives the gradients of a module's inexact inputs, and then of its parameters."""

    def __init__(self, module: nn.Module, cotangents: list[Tensor | None]) -> None:
        super().__init__()
        self.module, self.cotangents = module, cotangents

    def traced(self, inputs: Sequence[Tensor]) -> tuple[list[Any], list[Tensor]]:
        leaves = [x.detach().requires_grad_(is_inexact(x)) for x in inputs]
        # A leaf cannot be written in place.
        results = pytree.tree_leaves(self.module(*(x.clone() for x in leaves)))
        wrt = [x for x in leaves if x.requires_grad] + list(
            self.module.requires_grad_().parameters()
        )
        return [y for y in results if y is not None], wrt

    def forward(self, *inputs: Tensor) -> Sequence[Tensor]:
        with torch.enable_grad():
            results, wrt = self.traced(inputs)
            pairs = [(y, g) for y, g in zip(results, self.cotangents, strict=True) if g is not None]
            outputs, cotangents = [y for y, _ in pairs], [g.to(y.dtype) for y, g in pairs]
            return torch.autograd.grad(outputs, wrt, cotangents, materialize_grads=True)


@dataclasses.dataclass(frozen=True)
class Differentiated(Solved):
    """`answer` still holds the results, so that the export can be checked against them."""

    cotangents: list[Tensor | None]
    gradients: Answer


class GradientExporter(Exporter):
    def solve(self, index: int, call: Call) -> Solved:
        solved = super().solve(index, call)
        if None in solved.answer.limits:
            raise ValueError("the results are random or uninitialised")
        results, _ = Pullback(copy.deepcopy(solved.module), []).traced(solved.inputs)
        generator = torch.Generator().manual_seed(index)
        cotangents = [
            torch.randn(y.shape, dtype=y.dtype, generator=generator)
            if isinstance(y, Tensor) and y.requires_grad
            else None
            for y in results
        ]
        if all(cotangent is None for cotangent in cotangents):
            raise ValueError("no result has a gradient")
        gradients = answer_of(Pullback(solved.module, cotangents), solved.inputs)
        return Differentiated(**vars(solved), cotangents=cotangents, gradients=gradients)

    def store(self, program: ExportedProgram, samples: Sequence[Solved], **facts: Any) -> None:
        solved = [sample for sample in samples if isinstance(sample, Differentiated)]
        names, wrt = iter(program.graph_signature.user_inputs), list[str]()
        for position, sample in enumerate(solved):
            own = zip(sample.inputs, names, strict=False)
            wrt += [str(name) for x, name in own if is_inexact(x)]
            wrt += [f"samples.{position}.{name}" for name, _ in sample.module.named_parameters()]
        cotangents = enumerate(g for sample in solved for g in sample.cotangents)
        folder = self.folder_of(samples)
        folder.mkdir(parents=True, exist_ok=True)
        given = {str(position): g for position, g in cotangents if g is not None}
        save_file(given, folder / "cotangents.safetensors")
        expected = [dataclasses.replace(sample, answer=sample.gradients) for sample in solved]
        super().store(program, expected, wrt=wrt, **facts)
