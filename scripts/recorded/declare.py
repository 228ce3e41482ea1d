"""What a file of cases is written with."""

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


class Fails:
    """Arguments on which PyTorch raises, and a word that rushlight's message must hold."""

    def __init__(self, word: str, *arguments: Any) -> None:
        self.word = word
        self.arguments = arguments


Call = tuple[Any, ...] | Fails


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable[..., Any]
    calls: list[Call]
    tolerance: float | None
    shape_only: bool
    dynamic: Any
    decomposed: bool
    refused: str | None
    gradients: int


declared: list[Case] = []


def case(
    name: str,
    function: Callable[..., Any],
    *arguments: Any,
    tolerance: float | None = None,
    shape_only: bool = False,
    dynamic: Any = None,
    decomposed: bool = False,
    then: Sequence[Call] = (),
    fails: str | None = None,
    refused: str | None = None,
    gradients: int = 0,
) -> None:
    """Declares that a function or module must give PyTorch's results, and write what it writes.

    arguments:  The tensors among them, at any depth of lists, are the program's inputs.
    tolerance:  Allows an error of `tolerance * (1 + |expected|)`. The default follows each
                result's dtype: 2e-5 for float32, and 1e-9 for float64. Integers must be equal.
    shape_only: Compares only dtypes and shapes.
    dynamic:    True lets every size vary that can. Otherwise one entry for each input tensor, as
                in `dynamic_shapes`: `[{0: Dim("n")}, None]`.
    decomposed: Also records `NAME.decomposed`, after `run_decompositions()`.
    then:       More calls in the same session, each a tuple of all the arguments or a `Fails`.
    fails:      The first call raises in PyTorch, and must fail at run time with this word.
    refused:    Loading the program must fail with this word.
    gradients:  Also records derivatives up to this order, for float inputs and parameters.
    """
    if not re.fullmatch(r"[\w.-]+", name) or any(name == other.name for other in declared):
        raise ValueError(f"{name!r} is taken, or is not made of letters, digits and `_.-`")
    calls = [arguments if fails is None else Fails(fails, *arguments), *then]
    declared.append(
        Case(name, function, calls, tolerance, shape_only, dynamic, decomposed, refused, gradients)
    )
    # Editing one case then changes the inputs of the next at most.
    torch.manual_seed(zlib.crc32(name.encode()))


def floats(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Normally distributed real or complex numbers."""
    return torch.randn(shape, dtype=torch.cdouble if dtype.is_complex else torch.double).to(dtype)


def uniform(
    *shape: int, low: float = 0.1, high: float = 0.9, dtype: torch.dtype = torch.float32
) -> Tensor:
    return torch.empty(shape, dtype=torch.double).uniform_(low, high).to(dtype)


def ints(*shape: int, low: int = -9, high: int = 10, dtype: torch.dtype = torch.int64) -> Tensor:
    """Integers from `low` up to, but not including, `high`."""
    return torch.randint(low, high, shape).to(dtype)


def bools(*shape: int) -> Tensor:
    return torch.rand(shape) < 0.5


def exported_as(kernel: Callable[..., Any], equivalent: Callable[..., Any]) -> Callable[..., Any]:
    """Exports a kernel that only a GPU can run, and takes the answers from its CPU equivalent."""
    return lambda *arguments: (kernel if torch.compiler.is_exporting() else equivalent)(*arguments)
