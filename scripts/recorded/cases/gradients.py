"""Gradients where PyTorch makes a choice, and through history, layers and control flow."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, linalg, nn
from torch._higher_order_ops import associative_scan, scan, while_loop
from torch._higher_order_ops.map import map as map_rows
from torch.export import Dim

from scripts.recorded import case, exported_as, floats, tensor, uniform

first, second = partial(case, gradients=1), partial(case, gradients=2)
ROWS = {0: Dim.DYNAMIC}


def each(*functions: Callable[..., Any]) -> Callable[..., list[Any]]:
    return lambda *x: [function(*x) for function in functions]


def doubles(*shape: int) -> Tensor:
    return floats(*shape, dtype=torch.double)


EDGES, ZEROS = tensor([-3.0, -1, 0, 0, 1, 3, 6]), torch.zeros(7)
kinks = [F.relu, F.relu6, F.hardtanh, F.hardswish, F.leaky_relu, F.logsigmoid, F.elu, torch.abs]
first("kinks", each(*kinks, lambda x: x.clamp(-1, 3), torch.sinc, torch.median), EDGES)
first("overflow", each(F.mish, F.softplus, F.selu), tensor([-1000.0, 1000]))
first("ties", each(torch.maximum, torch.fmin, torch.clamp_min, torch.logaddexp), EDGES, ZEROS)
first("clamp_between", torch.clamp, EDGES, tensor([-3.0, 0, 0, 1, -1, -1, 7]), EDGES.flip(0).abs())
first("shared_extremes", each(torch.amax, torch.prod), tensor([[2.0, 0], [2, 1]]))
first("products_with_zeros", lambda x: x.cumprod(1), tensor([[2.0, 0, 3, 0], [1, 2, 0, 4]]))
norms = [partial(linalg.vector_norm, ord=order, dim=1) for order in (0.5, 1, 2, 3, inf)]
first("norms_at_zero", each(*norms, lambda x: x.std(1)), tensor([[0.0, 0, 0], [0, 2, -2]]))
first(
    "zero_matrix",
    each(linalg.matrix_norm, lambda x: F.cosine_similarity(x, x + 1, eps=0.1)),
    torch.zeros(2, 2),
)
first(
    "logarithms",
    each(torch.xlogy, torch.special.xlog1py, torch.pow),
    tensor([0.0, 2]),
    tensor([2.0, 3]),
)
first(
    "losses_at_zero",
    each(F.binary_cross_entropy_with_logits, F.l1_loss, F.smooth_l1_loss),
    ZEROS,
    EDGES.clamp(0, 1),
)
first(
    "rounding_passes_through",
    lambda x: torch.fake_quantize_per_tensor_affine(x, 0.5, 0, -4, 4),
    EDGES,
)
PLATEAUS = tensor([[[1.0, 1, 0, 2, 2], [1, 0, 2, 2, 2], [-inf] * 5, [-inf] * 5, [0, 3, 3, 0, 3]]])
pools = [partial(F.max_pool2d, kernel_size=size, stride=2, padding=1) for size in (2, 3, 5)]
first("pools_with_ties", each(*pools), PLATEAUS)

REPEATS = tensor([0, 2, 2, 1])
first("padded_table", nn.Embedding(4, 2, padding_idx=1, scale_grad_by_freq=True), REPEATS)
first("renormalised_table", nn.Embedding(4, 2, max_norm=0.5), REPEATS)
for mode in ("mean", "max"):
    first(f"bags_{mode}", nn.EmbeddingBag(4, 2, mode=mode, padding_idx=0), REPEATS, tensor([0, 3]))
first("filled_twice", lambda x, i, value: x.index_fill(0, i, value), floats(4), REPEATS, floats())
first(
    "largest_update",
    lambda x, i, source: x.scatter_reduce(0, i, source, "amax", include_self=False),
    tensor([1.0, 9, 2, 5]),
    REPEATS,
    tensor([0.0, 2, 2, 1]),
)

second("equal_singular_values", each(linalg.pinv, linalg.det), torch.eye(3, dtype=torch.double))
for rows, columns in ((4, 2), (2, 4)):
    second(f"qr_{rows}_by_{columns}", each(linalg.qr, linalg.pinv), doubles(rows, columns))
first("roots", each(linalg.polar, lambda x: linalg.matrix_sqrth(x.mT @ x)), doubles(3, 2))
spectrum = each(lambda z: torch.fft.fft(z).exp() * z.conj(), torch.sgn, torch.angle, linalg.norm)
second("complex", spectrum, floats(4, dtype=torch.cdouble))
first(
    "narrow_floats",
    lambda x, y: (x @ y).softmax(1),
    floats(2, 3).bfloat16(),
    floats(3, 3).bfloat16(),
)


def detached(x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
    a, b = x * 2, x + y
    a.detach()[1:].mul_(y[1:])
    twin = b.detach()
    twin += y.sin()
    return a, b * x, twin, x * x.detach()


def unrecorded(x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
    a = x + y
    with torch.no_grad():
        scale = y.exp()
        a.clamp_(-0.5, 0.5)
        with torch.enable_grad():
            inner = x * y
    return a * scale, inner, scale


def through_views(x: Tensor, y: Tensor) -> Tensor:
    x[:, 1].mul_(2)
    z = x + 1
    z.T[0] = y.sin()
    return z * z.diagonal()


second("detach", detached, floats(3), floats(3))
second("no_grad", unrecorded, floats(3), floats(3))
second("writes", through_views, floats(2, 2), floats(2))
second("selection", lambda x: x[x > 0].square(), floats(6), dynamic=True, then=[(floats(9),)])


class Tied(nn.Module):
    """One table is also the head, and two parameters lie in one storage."""

    def __init__(self) -> None:
        super().__init__()
        self.table, self.head = nn.Embedding(4, 2), nn.Linear(2, 4, bias=False)
        self.head.weight = self.table.weight
        self.scale, self.shift = map(nn.Parameter, floats(4).chunk(2))

    def forward(self, tokens: Tensor) -> Any:
        return self.head((self.table(tokens) * self.scale + self.shift).tanh())


second("tied", Tied(), REPEATS)
convolutions = nn.Sequential(
    *(nn.Conv2d(2, 4, 3, stride=2, padding=1), nn.BatchNorm2d(4), nn.SiLU(), nn.MaxPool2d(2)),
    *(nn.Conv2d(4, 8, 2, padding=1, groups=2), nn.AvgPool2d(2), nn.ConvTranspose2d(8, 2, 2)),
)
second("convolutions", convolutions, floats(2, 2, 6, 7), dynamic=[ROWS], tolerance=3e-4)
first("few_pixels", nn.Conv2d(4, 8, 2, groups=2), floats(1, 4, 3, 3))
first("many_pixels", nn.Conv2d(2, 2, 3), floats(1, 2, 26, 26), tolerance=1e-4)
encoder = nn.TransformerEncoderLayer(4, 2, 4, dropout=0.0, activation="gelu")
first(
    "encoder", encoder, floats(5, 2, 4), dynamic=[ROWS], then=[(floats(140, 2, 4),)], tolerance=2e-4
)
first("recurrent", nn.LSTM(2, 2, bidirectional=True), floats(3, 2, 2))


def by_sign(x: Tensor, y: Tensor) -> Any:
    return torch.cond(x.sum() > 0, lambda: x.sin() * y, lambda: x.square() + y, ())


def decay(carry: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    return (carry * x).tanh(), carry + x


def unrolled(carry: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    results = []
    for row in rows:
        carry, result = decay(carry, row)
        results.append(result)
    return carry, torch.stack(results)


def grown(x: Tensor, rate: Tensor) -> Any:
    return while_loop(lambda x: x.sum() < 5, lambda x: (x + (x * rate).tanh(),), (x,))[0]


def grown_in_python(x: Tensor, rate: Tensor) -> Tensor:
    while x.sum() < 5:
        x = x + (x * rate).tanh()
    return x


first("cond", by_sign, uniform(3), floats(3), then=[(-uniform(3), floats(3))])
mapped = exported_as(
    lambda x, y: map_rows(lambda x, y: (x * y).sin(), x, y), lambda x, y: (x * y).sin()
)
second(
    "map", mapped, floats(3, 2), floats(2), dynamic=[ROWS, None], then=[(floats(5, 2), floats(2))]
)
second("scan", exported_as(partial(scan, decay), unrolled), floats(2), floats(4, 2))
running = exported_as(lambda x: associative_scan(lambda a, b: a * b, x, 0), lambda x: x.cumprod(0))
second("associative_scan", running, floats(4, 2))
second(
    "while",
    exported_as(grown, grown_in_python),
    uniform(2),
    uniform(2),
    then=[(uniform(2) + 1, uniform(2))],
)
