"""Reductions, norms, statistics and histograms."""

from math import inf, nan

import torch

from scripts.recorded import Fails, case, floats, ints, tensor, uniform

aten = torch.ops.aten
SPECIAL = tensor([[1.0, nan, 3.0], [-inf, -inf, -inf], [2.0, inf, 2.0], [nan, nan, nan]])

case(
    "special_values",
    lambda x: (x.nansum(1), x.nanmean(1), x.logsumexp(1), *x.max(1), *x.min(1), *x.aminmax(dim=1)),
    SPECIAL,
)
case(
    "empty",
    lambda x: (x.sum(1), x.prod(1), x.mean(1), x.logsumexp(1), x.all(1), x.var(1), x.norm(dim=1)),
    floats(2, 0),
)
case("no_axes", lambda x: (x.sum(0), *x.max(0, True), x.argmin(), x.var(0, False)), floats())
case(
    "integers",
    lambda x: (x.prod(0), x.any(1), x.all(()), x.count_nonzero(0), x.sum_to_size(1, 3)),
    ints(2, 3, low=0, high=3, dtype=torch.uint8),
)
case("hash", lambda x: (torch.hash_tensor(x, 0), torch.hash_tensor(x.int())), floats(2, 3))
case(
    "variance",
    lambda x: (*torch.var_mean(x, 1, correction=0.5), x.std(0, keepdim=True), x.var(correction=99)),
    floats(3, 4),
    dynamic=True,
    then=[(floats(2, 7),)],
)
case("variance_complex", torch.std_mean, floats(5, dtype=torch.cdouble))
case(
    "norms",
    lambda x: [torch.linalg.vector_norm(x, order, 1) for order in (0, 1, 2, -1.5, inf, -inf)],
    floats(2, 3, dtype=torch.cfloat),
)
case("renorm", torch.renorm, floats(4, 3), 2, 0, 1.5)
case(
    "bincount",
    lambda x: x.bincount(minlength=3),
    tensor([1, 4, 1]),
    then=[(tensor([0, 0, 1]),), Fails("range", tensor([0, -1, 1]))],
)
case(
    "histc",
    lambda x: (x.histc(4), x.histc(3, -1, 1)),
    floats(20),
    then=[(torch.ones(20),), Fails("finite", torch.full((20,), nan))],
)
case(
    "histogram",
    lambda x, weight: (
        *torch.histogram(x[:, 0], 3, weight=weight, density=True),
        *torch.histogram(x, tensor([-1.0, 0.0, 0.2, 1.0])),
        torch.histogramdd(x, [2, 3], range=[-1.0, 1.0, -2.0, 2.0], density=True).hist,
    ),
    floats(20, 2),
    uniform(20),
)
case(
    "segments",
    lambda x, lengths: [
        result
        for name in ("sum", "mean", "max", "min", "prod")
        for output in [torch.segment_reduce(x, name, lengths=lengths)]
        for result in (
            output,
            aten._segment_reduce_backward(
                output.nan_to_num(1, 1, 1), output, x, name, lengths=lengths
            ),
        )
    ],
    tensor([[1.0, 0.0], [1.0, 3.0], [-2.0, 0.0], [4.0, 0.0], [0.5, -1.0]]),
    tensor([2, 0, 3]),
)
