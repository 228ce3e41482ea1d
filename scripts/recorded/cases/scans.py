"""Scans, finite differences and the trapezoid rule."""

from math import inf, nan

import torch

from scripts.recorded import bools, case, floats, ints, tensor, uniform

case("integers", lambda x: (x.cumsum(0), x.cumprod(1)), ints(2, 3, dtype=torch.int8))
case(
    "extremes",
    lambda x: (*x.cummax(1), *x.cummin(1)),
    tensor([[1.0, 1.0, 0.0, 2.0, 0.0], [1.0, nan, 3.0, nan, 0.0]]),
)
case(
    "logcumsumexp",
    torch.logcumsumexp,
    tensor([[-inf, -500.0], [-inf, -501.0], [1.0, 500.0], [inf, 0.0], [inf, nan]]),
    0,
)
case("logcumsumexp_complex", torch.logcumsumexp, floats(2, 4, dtype=torch.cdouble), 1)
case(
    "cumprod_gradient",
    lambda g, x: torch.ops.aten.cumprod_backward(g, x, 1, x.cumprod(1)),
    floats(3, 4),
    tensor([[2.0, 3.0, -1.0, 4.0], [2.0, 0.0, 3.0, 4.0], [0.0, 2.0, 0.0, 4.0]]),
)
case("diff", lambda x, b: (x.diff(2, prepend=x[:1]), x.diff(9), b.diff()), floats(4), bools(4))
case(
    "trapezoid",
    lambda y, x: (torch.trapezoid(y, x), torch.cumulative_trapezoid(y, dx=0.5, dim=0)),
    floats(3, 4),
    floats(4),
    dynamic=True,
    then=[(floats(4, 6), floats(6))],
)
case(
    "gradient",
    lambda y, x: (
        *torch.gradient(y, spacing=2),
        *torch.gradient(y, spacing=[x], dim=1, edge_order=2),
    ),
    floats(2, 5),
    uniform(5).cumsum(0),
)
case("trapezoid_wraps", torch.trapezoid, *(ints(2, 4, low=0, dtype=torch.uint8) for _ in "yx"))
