"""PyTorch's answer to a call, and how closely another answer must follow it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

# The relative tolerance, and the absolute one as a share of the largest magnitude in the output.
TOLERANCES = {
    torch.float64: (1e-7, 1e-8),
    torch.float32: (1e-4, 1e-5),
    torch.float16: (4e-3, 2e-3),
    torch.bfloat16: (2e-2, 1e-2),
}
# An answer may also be off by this many times PyTorch's own rounding error, up to a share of the
# largest magnitude.
ROUNDING_FACTOR, LOOSEST_SHARE = 4, 0.05
SCALAR_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}


@dataclass(frozen=True)
class Answer:
    outputs: list[Tensor]
    # For each output `(rtol, atol)`, or None where only the dtype and shape are known.
    limits: list[tuple[float, float] | None]


def plain(value: Any) -> Tensor:
    """A row-major copy of a tensor, or a number as a 0-d tensor."""
    if not isinstance(value, Tensor):
        return torch.tensor(value, dtype=SCALAR_DTYPES[type(value)])
    return torch.empty(value.shape, dtype=value.dtype).copy_(value.detach())


def flat_results(results: Any) -> list[Tensor]:
    return [plain(leaf) for leaf in pytree.tree_leaves(results) if leaf is not None]


def widened(tensor: Tensor) -> Tensor:
    if tensor.is_complex():
        return tensor.to(torch.complex128, copy=True)
    return tensor.to(torch.float64 if tensor.is_floating_point() else tensor.dtype, copy=True)


def largest(tensor: Tensor) -> float:
    magnitudes = widened(tensor).abs().nan_to_num(0, 0, 0)
    return magnitudes.max().item() if magnitudes.numel() else 0.0


def in_double_precision(module: nn.Module, inputs: Sequence[Tensor]) -> list[Tensor]:
    try:
        return flat_results(copy.deepcopy(module).double()(*map(widened, inputs)))
    except Exception:
        return []


def limits_of(
    output: Tensor, exact: Tensor | None, inputs: Sequence[Tensor]
) -> tuple[float, float]:
    if not (output.is_floating_point() or output.is_complex()):
        return 0.0, 0.0
    coarsest = (TOLERANCES.get(x.dtype.to_real(), (0.0, 0.0)) for x in [output, *inputs])
    rtol, share = max(coarsest)
    scale = max(largest(output), 1.0)
    rounding = 0.0
    if exact is not None and exact.shape == output.shape:
        rounding = ROUNDING_FACTOR * largest(widened(output) - exact)
    return rtol, min(share * scale + rounding, LOOSEST_SHARE * scale)


@torch.no_grad()
def answer_of(module: nn.Module, inputs: Sequence[Tensor], defined: bool = True) -> Answer:
    """Runs a copy of the module. Values count if it is `defined` and draws no random numbers."""
    generator_before = torch.get_rng_state()
    outputs = flat_results(copy.deepcopy(module)(*map(plain, inputs)))
    if not defined or not torch.equal(generator_before, torch.get_rng_state()):
        return Answer(outputs, [None] * len(outputs))
    exact = dict(enumerate(in_double_precision(module, inputs)))
    return Answer(outputs, [limits_of(x, exact.get(i), inputs) for i, x in enumerate(outputs)])


def difference(got: Tensor, expected: Tensor, limits: Sequence[float] | None) -> str | None:
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"is {got.dtype}{list(got.shape)}, not {expected.dtype}{list(expected.shape)}"
    if limits is None:
        return None
    got, expected = widened(got).flatten(), widened(expected).flatten()
    if got.is_complex():
        parts = torch.view_as_real(got), torch.view_as_real(expected)
        agree = torch.isclose(*parts, limits[0], limits[1], equal_nan=True).all(-1)
    elif got.is_floating_point():
        agree = torch.isclose(got, expected, limits[0], limits[1], equal_nan=True)
    else:
        agree = got == expected
    if agree.all():
        return None
    places = (~agree).nonzero().flatten()
    first = int(places[0])
    values = f"[{first}] is {got[first].item()}, not {expected[first].item()}"
    return f"differs in {len(places)} of {len(agree)}: {values}"


def first_difference(outputs: Sequence[Tensor], answer: Answer) -> str | None:
    if len(outputs) != len(answer.outputs):
        return f"{len(outputs)} outputs, not {len(answer.outputs)}"
    for index, triple in enumerate(zip(outputs, answer.outputs, answer.limits, strict=True)):
        if found := difference(*triple):
            return f"output {index} {found}"
    return None
