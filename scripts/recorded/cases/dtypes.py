"""Casts, promotion, overflow and rounding."""

from math import inf, nan

import torch
from torch import Tensor

from scripts.recorded import bools, case, floats, ints, tensor

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]
FLOATS = [torch.half, torch.bfloat16, torch.float, torch.double]
FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
COMMON = [torch.bool, *INTEGERS, *FLOATS, torch.cfloat, torch.cdouble]
# Ties, subnormal numbers and overflows of the narrow floats.
AWKWARD = tensor([0.0, 1 + 2**-8, 1 + 3 * 2**-11, 1.0625, 3e-8, -1e-3, 300.0, 7e4, -inf, nan])


def casts(dtypes: list[torch.dtype], x: Tensor) -> list[Tensor]:
    return [x.to(dtype) for dtype in dtypes]


def sums(x: Tensor) -> list[Tensor]:
    values = casts(COMMON, x)
    return [a + b for position, a in enumerate(values) for b in values[:position]]


def with_lesser_operands(x: Tensor) -> list[Tensor]:
    others = (True, 2, 2.5, x[0].double(), x[0].cdouble())
    return [a * b for a in casts([torch.bool, torch.uint8, torch.half], x) for b in others]


case("to_floats", lambda x: casts(FLOATS, x), AWKWARD, tolerance=0.0)
case("to_float8", lambda x: [(y, y.float()) for y in casts(FLOAT8, x)], AWKWARD[:7])
case("truncation", lambda x: casts([torch.bool, *INTEGERS], x), tensor([0.0, 0.9, 1.5, 100.99]))
case("wrapping", lambda x: casts(INTEGERS + UNSIGNED, x), tensor([-1, 300, 2**33 + 5, -(2**62)]))
case("from_complex", lambda z: (z.bool(), z.cdouble()), tensor([0j, 1j, 2.5 - 1j]))
case("from_bool", lambda x: casts(COMMON, x), bools(4))
case("promotion", sums, tensor([0, 3]))
case("scalars", with_lesser_operands, tensor([3, 0]))
case(
    "overflow",
    lambda x: (x + x, x * x, -x, x.abs(), x - 100, x.sum(), x.sum(dtype=torch.int8)),
    tensor([-128, 127, 100], dtype=torch.int8),
)
case("large_integers", lambda x: (x + 1, x // 3, x == x + 1, x.max()), tensor([2**62 + 1, 7]))
for dtype in FLOATS[:2]:
    case(
        f"rounds_each_step_{str(dtype).removeprefix('torch.')}",
        lambda x, y: ((x + y) - y, x * y * 0.3),
        floats(8, dtype=dtype),
        floats(8, dtype=dtype) * 200,
        tolerance=0.0,
    )
case("wide_sums", lambda x: x.expand(5000).sum(), tensor([1.0], dtype=torch.bfloat16))
case("bytes", lambda x: (x.view(torch.uint8), x.view(torch.int64)), ints(2, 2, dtype=torch.int32))
