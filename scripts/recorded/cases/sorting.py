"""Sorting, searching, ranks and distinct elements."""

from math import inf, nan

import torch

from scripts.recorded import Fails, case, floats, ints, tensor

TIES = tensor([[2.0, nan, 1.0, 2.0, -inf], [3.0, 1.0, 3.0, 1.0, 0.0], [nan] * 5])

case("sort", lambda x: (*x.sort(stable=True), *x.sort(dim=0, descending=True, stable=True)), TIES)
case(
    "select",
    lambda x: (*x.topk(2), *x.topk(2, 0, largest=False), *x.kthvalue(2), *x.topk(0)),
    floats(3, 5),
    dynamic=True,
    then=[(floats(4, 70),)],
)
case("no_axes", lambda x: (*x.sort(), *x.topk(1), *x.mode(), *x.median(0), x.median()), floats())
case("median", lambda x: (*x.median(1), *x[:2].nanmedian(1), x.nanmedian(), x[:0].median()), TIES)
case("mode", torch.mode, ints(4, 7, low=0, high=3))
case(
    "quantile",
    lambda x, q: [
        x.quantile(q, 1, interpolation=interpolation)
        for interpolation in ("linear", "lower", "higher", "nearest", "midpoint")
    ],
    floats(2, 11),
    tensor([0.0, 0.1, 0.25, 0.3, 0.7, 1.0]),
    then=[Fails("between", floats(2, 11), torch.full((6,), 1.5))],
)
case("quantile_nan", lambda x: (x.quantile(0.6, 1, True), x.nanquantile(0.6, 1)), TIES)
case(
    "search",
    lambda rows, x: (
        torch.searchsorted(rows, x),
        torch.searchsorted(rows.flip(1), x, side="right", sorter=rows.flip(1).argsort(1)),
        torch.bucketize(x, rows[0], out_int32=True),
        torch.searchsorted(rows[0], 2.5),
    ),
    tensor([[1, 3, 3, 7], [0, 2, 4, 6]]),
    tensor([[3.0, nan, 0.5], [6.0, -inf, 4.5]]),
)
case(
    "isin",
    lambda x, members: (torch.isin(x, members), torch.isin(x, members[1, :2], invert=True)),
    tensor([1.0, nan, inf, -inf, 3.0, 9.0]),
    TIES,
)
case(
    "unique",
    lambda x: (
        *x.unique(return_inverse=True, return_counts=True),
        *x.unique(return_inverse=True, return_counts=True, dim=0),
        *x.unique_consecutive(return_inverse=True, return_counts=True),
        x.unique_consecutive(dim=1),
        x.unique(),
    ),
    ints(6, 2, low=0, high=2),
    then=[(ints(6, 2),), (torch.ones(6, 2, dtype=torch.long),)],
)
case("unique_empty", lambda x: x.unique(return_inverse=True, return_counts=True), floats(0))
case(
    "consecutive_on_the_last_axis",
    lambda x: x.unique_consecutive(return_counts=True, dim=-1),
    tensor([[1, 1, 2, 2], [0, 0, 0, 3]]),
)
