"""Arithmetic, comparisons and logic, with promotion and the values at the edges."""

from math import inf, nan

import torch
from torch import Tensor

from scripts.recorded import Fails, bools, case, floats, ints, tensor, uniform

EDGES = tensor([-inf, -2.5, -1.0, -0.5, -0.0, 0.0, 0.5, 1.0, 1.5, 2.5, inf, nan])
ELEMENTARY = """sqrt rsqrt exp exp2 expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh
    tanh asinh acosh atanh sigmoid reciprocal sinc square neg abs sgn angle"""


def each(names: str, *operands: Tensor) -> list[Tensor]:
    return [getattr(torch, name)(*operands) for name in names.split()]


case("elementary", lambda x: each(ELEMENTARY, x), EDGES)
case("elementary_integers", lambda x: each(ELEMENTARY, x), ints(4, dtype=torch.int16))
case("elementary_complex", lambda z: each(ELEMENTARY, z), floats(4, dtype=torch.cdouble))
case("rounding", lambda x: each("floor ceil trunc round frac sign signbit", x), EDGES)
case("decimals", lambda x: (x.round(decimals=1), x.round(decimals=-1)), floats(5) * 30)
case("predicates", lambda x: each("isnan isinf isfinite isposinf isneginf isreal", x), EDGES)
case("frexp", torch.frexp, tensor([0.0, 1.0, -3.0, 1e-40, 6e20]))
case("nan_to_num", lambda x: (x.nan_to_num(), x.nan_to_num(1.0, 2.0, -3.0)), EDGES)

PAIRS = "add sub mul div maximum minimum fmax fmin eq ne lt le gt ge atan2 hypot copysign heaviside"
case("pairs", lambda a, b: each(PAIRS + " logaddexp logaddexp2 pow", a, b), EDGES[:, None], EDGES)
case(
    "broadcast",
    lambda a, b: (torch.add(a, b, alpha=3), torch.rsub(a, b, alpha=0.5), 2 - a, 2**b),
    floats(2, 1, 3),
    floats(4, 1),
    dynamic=True,
    then=[(floats(3, 1, 2), floats(5, 1))],
    decomposed=True,
)


def quotients(a: Tensor, b: Tensor) -> list[Tensor]:
    return [a // b, a % b, a.fmod(b), a.div(b, rounding_mode="trunc"), a / b]


SIGNED = tensor([7, -7, 7, -7, 0, 6]), tensor([2, 2, -2, -2, 5, 3])
case("quotients", quotients, *SIGNED, then=[Fails("zero", SIGNED[0], SIGNED[1] * 0), SIGNED])
case("float_quotients", quotients, SIGNED[0] * 0.75, tensor([2.0, 2.0, -2.0, -2.0, 0.0, 0.0]))
case(
    "bits",
    lambda a, b: (a & b, a | 5, a ^ b, ~a, a << b, a >> b, a.gcd(b), a.lcm(b), a.pow(b)),
    ints(8, low=-128, high=128, dtype=torch.int8),
    ints(8, low=0, high=8, dtype=torch.int8),
)
case(
    "logic",
    lambda a, b: each("logical_and logical_or logical_xor add mul maximum", a, b),
    bools(8),
    bools(8),
)
case(
    "three_operands",
    lambda x, a, b: (x.addcmul(a, b, value=2), x.addcdiv(a, b, value=-1), x.lerp(a, b)),
    floats(2, 3),
    floats(3),
    uniform(2, 1),
)
case(
    "choices",
    lambda x, low: (x.clamp(low, low + 1), x.clamp(2, 1), x.where(x > low, 7), x.clamp_max(0)),
    EDGES,
    tensor(-0.75),
)
case(
    "isclose",
    lambda a, b: (a.isclose(b, 0.3, 0.1), a.isclose(b, equal_nan=True)),
    EDGES[:, None],
    EDGES,
)
case(
    "complex",
    lambda a, b: (z := torch.polar(a, b), z * torch.complex(a, b).conj(), z / (z + 2j), z**1.5),
    uniform(4),
    floats(4),
)
case("neighbours", lambda x, e: (x.nextafter(-x), x.ldexp(e)), EDGES, ints(12), tolerance=0.0)
case("in_place", lambda x, y: x.mul_(y).add_(1).clamp_(max=1).exp_() * 1, floats(2, 3), ints(3))
case("out", lambda x, y: torch.mul(x, 2, out=y) + 1, floats(3), floats(3, dtype=torch.double))
case("empty", lambda a, b: (a + b, a.sin(), a < b), floats(0, 3), floats(1, 3))
