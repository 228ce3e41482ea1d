"""Special functions."""

from math import inf, nan

import torch
from torch import Tensor, special

from scripts.recorded import case, tensor, uniform

LINE = tensor([-30.5, -8.25, -2.5, -0.75, -1e-3, 0.0, 1e-3, 0.5, 1.0, 2.0, 4.5, 9.0, 26.0, nan])
CHANCES = tensor([-0.5, 0.0, 1e-6, 0.1, 0.5, 0.97, 1.0, 1.5])
POSITIVE = tensor([1e-3, 0.5, 1.0, 2.0, 7.5, 30.0, 120.0], dtype=torch.double)


def each(names: str, *operands: Tensor) -> list[Tensor]:
    return [getattr(special, name)(*operands) for name in names.split()]


for label, line in (("float32", LINE), ("float64", LINE.double())):
    case(f"errors_{label}", lambda x: each("erf erfc erfcx ndtr log_ndtr", x), line)
    case(f"gamma_{label}", lambda x: each("gammaln digamma entr", x), line)
    case(f"modified_{label}", lambda x: each("i0 i0e i1 i1e spherical_bessel_j0", x), line)
case("infinities", lambda x: each("erf erfc ndtr gammaln expit", x), tensor([-inf, inf]))
case(
    "bessel",
    lambda x: each(
        """bessel_j0 bessel_j1 bessel_y0 bessel_y1 modified_bessel_k0 modified_bessel_k1
        scaled_modified_bessel_k0 scaled_modified_bessel_k1 airy_ai""",
        x,
    ),
    POSITIVE,
    tolerance=1e-6,
)
case("inverses", lambda p: (*each("erfinv ndtri logit", p), p.logit(0.2)), CHANCES)
case(
    "polygamma",
    lambda x: (*(special.polygamma(n, x) for n in range(4)), special.multigammaln(x + 2, 3)),
    POSITIVE,
    tolerance=1e-8,
)
case("incomplete_gamma", lambda a, x: each("gammainc gammaincc", a, x), POSITIVE[:, None], POSITIVE)
case("zeta", special.zeta, tensor([[0.5], [1.0], [1.5], [4.0]]), tensor([0.25, 1.0, 30.0]))
case("logarithms", lambda x, y: each("xlogy xlog1py", x, y), tensor([[0.0], [2.0]]), LINE)

CHEBYSHEV = " ".join(f"{s}chebyshev_polynomial_{kind}" for s in ("", "shifted_") for kind in "tuvw")
OTHERS = "hermite_polynomial_h hermite_polynomial_he laguerre_polynomial_l legendre_polynomial_p"
case(
    "polynomials",
    lambda x, n: each(f"{CHEBYSHEV} {OTHERS}", x, n),
    uniform(5, 1, low=-1.5, high=1.5, dtype=torch.double),
    tensor([-1, 0, 1, 2, 5, 11]),
)
