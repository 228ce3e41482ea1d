"""Indexing, scatter and gather, and masks."""

import torch
from torch import Tensor

from scripts.recorded import Fails, bools, case, floats, ints, tensor

aten = torch.ops.aten
REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")


def assign(x: Tensor, mask: Tensor, index: Tensor) -> Tensor:
    x[:, mask] = 5
    x[index, :, index] = x[0, :, 0] + 1
    return x.index_put((index,), x[0], accumulate=True)[:, mask]


case("assign", assign, floats(3, 2, 3), tensor([True, False]), tensor([-1, 0]))
case(
    "scatter",
    lambda x, index, source: (
        x.scatter(1, index[:, :1], source),
        x.scatter(1, index, 2, reduce="multiply"),
        x.scatter_add(1, index, source),
    ),
    floats(3, 4),
    tensor([[0, 3, 0], [2, 2, 1]]),
    floats(3, 5),
    then=[Fails("range", floats(3, 4), tensor([[0, 4, 0], [2, 2, 1]]), floats(3, 5))],
)
for name, values in [("floats", floats), ("ints", ints)]:
    case(
        f"scatter_reduce_{name}",
        lambda x, index, source: [
            x.scatter_reduce(0, index, source, reduction, include_self=included)
            for reduction in REDUCTIONS
            for included in (True, False)
        ],
        values(4),
        tensor([0, 3, 0, 0, 2]),
        values(5),
    )
case(
    "slices",
    lambda x, index, source: (
        x.index_add(1, index, source, alpha=2),
        x.index_fill(1, index - 3, 7),
        x.index_reduce(1, index, source, "mean", include_self=False),
    ),
    floats(2, 4),
    tensor([0, 3, 0]),
    floats(2, 3),
    dynamic=True,
    then=[(floats(3, 5), tensor([4, 4]), floats(3, 2))],
)
case(
    "flat",
    lambda x, index: (x.take(index), x.put(index, x[:, 0], True), x.take_along_dim(index[None], 1)),
    floats(2, 3),
    tensor([-1, 1]),
)
case(
    "one_hot",
    torch.nn.functional.one_hot,
    tensor([[0, 2]]),
    3,
    then=[Fails("range", tensor([[0, 3]]), 3)],
)
case(
    "masks",
    lambda x, mask, source: (
        x.masked_select(mask),
        x.masked_scatter(mask, source),
        torch.nonzero_static(mask, size=2, fill_value=-5),
        *torch.where(mask),
    ),
    floats(2, 3),
    tensor([True, False, True]),
    floats(5),
    then=[
        (floats(2, 3), tensor([False] * 3), floats(5)),
        Fails("fit", floats(2, 3), tensor([True] * 3), floats(5)),
    ],
)
case(
    "masked_strays",
    lambda x, mask, index: (
        aten._unsafe_masked_index(x, mask, [index], 2),
        aten._unsafe_masked_index_put_accumulate(x, mask, [index], x),
    ),
    floats(3),
    tensor([True, False, True]),
    tensor([-1, 9, 2]),
)
case(
    "gradients",
    lambda g, index, mask: (
        aten.gather_backward(g, g, 1, index, False),
        aten.index_select_backward(g, [2, 4], 1, index[0]),
        aten.cummaxmin_backward(g, g, index, 1),
        aten.value_selecting_reduction_backward(g[:, 0], 1, index[:, 0], [2, 3], False),
        aten.masked_select_backward(g[mask], g, mask),
    ),
    floats(2, 3),
    ints(2, 3, low=0, high=3),
    bools(2, 3),
)
case("masked_scatter_gradient", aten.masked_scatter_backward, floats(2, 3), bools(2, 3), [4, 2])
