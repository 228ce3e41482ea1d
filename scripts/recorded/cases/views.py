"""Views, writes through them, triangles and diagonals."""

import torch
from torch import Tensor

from scripts.recorded import case, floats, ints

aten = torch.ops.aten


def write_through_views(x: Tensor) -> Tensor:
    x.diagonal(1).mul_(2)
    x.unfold(1, 2, 2)[:, 1].add_(1)
    x.movedim(0, 1)[0].zero_()
    torch.atleast_3d(x)[1].neg_()
    x.tensor_split(2, 1)[1].add_(3)
    x.ravel()[-1] = 7
    return x.mT + 1


case("write_through", write_through_views, floats(3, 4))
case(
    "axes",
    lambda x: (x.movedim((0, 2), (1, 0)), x.swapaxes(0, -1), x.mH, x[0].H, x[0].T, x.ravel()),
    floats(2, 3, 4, dtype=torch.cfloat),
)
case("at_least", lambda x: torch.atleast_3d(x[0, 0], x[0], x), floats(2, 3))
case(
    "bytes",
    lambda x: (x.view(torch.int32), x.view(torch.uint8), x.view(torch.int64)),
    floats(2, 4),
)
case("complex_parts", lambda x: torch.view_as_real(torch.view_as_complex(x) * 1j), floats(3, 2))
case(
    "as_strided",
    lambda x: ((x + 1).mT[1:].as_strided((2, 2), (1, 3)), x.as_strided((3,), (2,), 1)),
    floats(3, 4),
)
case("as_strided_scatter", torch.as_strided_scatter, floats(3, 3), floats(2, 2), (2, 2), (1, 4), 1)
case(
    "scatter_forms",
    lambda x: (
        x.select_scatter(x[0] * 2, 0, -1),
        x.slice_scatter(x[:, ::2] * 2, 1, None, None, 2),
        x.diagonal_scatter(x.diagonal(-1) * 2, -1),
        torch.narrow_copy(x, 1, -2, 2),
    ),
    floats(3, 5),
    dynamic=True,
    then=[(floats(6, 4),)],
)
case(
    "triangles",
    lambda x: (x.tril(-1), x.triu(2), x.diagonal(1, 2, 1), x[0].trace(), x.diag_embed(-1, 3, 0)),
    floats(2, 3, 5),
    dynamic=True,
    then=[(floats(3, 4, 6),)],
)
case("diagonal_outside", lambda x: (x.diagonal(9), x.diag(-9), x[:0].diagflat(1)), ints(2, 3))
case(
    "fill_diagonal", lambda x: (x.clone().fill_diagonal_(5, True), x.fill_diagonal_(1)), ints(7, 2)
)
case("block_diag", torch.block_diag, floats(2, 1), ints(2), floats(), floats(0, 2))
case(
    "triangle_indices",
    lambda: [
        indices(rows, columns, offset)
        for indices in (torch.tril_indices, torch.triu_indices)
        for rows, columns, offset in [(4, 2, -1), (2, 4, 1), (3, 2, 9), (0, 2, 0)]
    ],
)
case(
    "gradients",
    lambda g: (
        aten.slice_backward(g, [2, 7], 1, 1, 6, 2),
        aten.select_backward(g, [2, 2, 3], 1, -1),
        aten.diagonal_backward(g, [3, 2, 4], 1, 0, 2),
        aten.unfold_backward(g, [4], 0, 3, 1),
        aten.trace_backward(g[0, 0], [2, 3]),
    ),
    floats(2, 3),
)
