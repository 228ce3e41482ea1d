"""Pooling."""

import torch
from torch.nn import functional as F

from scripts.recorded import Fails, case, floats, ints, uniform

aten = torch.ops.aten
INF, NAN = float("inf"), float("nan")

case(
    "max",
    lambda x: (
        F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
        F.max_pool2d(x[0], (2, 3), 1, (1, 0), (2, 1), return_indices=True),
        F.max_pool1d(x[0], 2, return_indices=True),
        F.max_pool3d(x, 2, 1, 1, return_indices=True),
    ),
    floats(2, 2, 5, 6),
    dynamic=True,
    decomposed=True,
    then=[(floats(2, 3, 6, 7),)],
)
case(
    "max_ties",
    lambda x, y: [F.max_pool2d(z, 3, 2, 1, return_indices=True) for z in (x, y)],
    torch.tensor([[[-INF, -INF, 1, 1, NAN], [-INF, -INF, 1, NAN, NAN], [0, 0, -1, 2, 2]]]),
    ints(1, 4, 4, low=0, high=2, dtype=torch.uint8),
)
case(
    "average",
    lambda x: (
        F.avg_pool2d(x, 2),
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x[0], 3, 2, 1, ceil_mode=True, count_include_pad=False),
        F.avg_pool1d(x[0], 3, 1, 1, count_include_pad=False),
        F.avg_pool3d(x, 2, 1, divisor_override=3),
    ),
    floats(2, 2, 6, 5),
    dynamic=True,
    then=[(floats(2, 2, 7, 8),)],
)
case("average_of_integers", lambda x: F.avg_pool2d(x, 2, 1), ints(1, 3, 3))
case("powers", lambda x: F.lp_pool2d(x, 3, 2, ceil_mode=True), uniform(1, 2, 3, 5))


def adaptive(x):
    return [
        (F.adaptive_avg_pool2d(x, size), F.adaptive_max_pool2d(x, size, return_indices=True))
        for size in (1, (2, 3), (3, 4), (7, 5))
    ] + [F.adaptive_avg_pool1d(x[0], 4), F.adaptive_max_pool3d(x, (1, 3, 4), True)]


case("adaptive", adaptive, floats(1, 2, 4, 6))
case("adaptive_dynamic", adaptive, floats(2, 2, 5, 9), dynamic=True, then=[(floats(2, 2, 6, 8),)])
case("adaptive_infinity", lambda x: F.adaptive_avg_pool1d(x, 3), torch.tensor([[1, INF, 2, 3, 4]]))
case(
    "fractional",
    lambda x, u, v: (
        F.fractional_max_pool2d(x, (2, 3), (3, 4), return_indices=True, _random_samples=u),
        F.fractional_max_pool3d(x[None], 2, (1, 3, 4), return_indices=True, _random_samples=v),
    ),
    floats(1, 3, 6, 9),
    uniform(1, 3, 2),
    uniform(1, 1, 3),
)
case(
    "unpool",
    lambda x, indices: F.max_unpool2d(x, indices, 2),
    floats(1, 1, 2),
    torch.tensor([[[5, 2]]]),
    then=[Fails("range", floats(1, 1, 2), torch.tensor([[[5, 8]]]))],
)


def gradients(g, x):
    window = [3, 3], [2, 2], [1, 1]
    _, indices = F.max_pool2d(x, *window, return_indices=True)
    _, adaptive_indices = F.adaptive_max_pool2d(x, 3, return_indices=True)
    return (
        aten.max_pool2d_with_indices_backward(g, x, *window, [1, 1], False, indices),
        aten.adaptive_max_pool2d_backward(g, x, adaptive_indices),
        aten.avg_pool2d_backward(g, x, *window, False, False, None),
        aten.avg_pool3d_backward(g, x, [1, 2, 2], [], [0, 0, 0], True, True, None),
        aten._adaptive_avg_pool2d_backward(g, x),
    )


case("gradients", gradients, floats(1, 2, 3, 3), floats(1, 2, 5, 6))
