"""Writes that must reach other views of a storage, scalars, and assertions."""

import torch
from torch import Tensor, nn
from torch._higher_order_ops import while_loop
from torch.export import Dim

from scripts.recorded import Fails, case, floats, tensor, uniform

ROWS = {0: Dim.DYNAMIC}


def through_views(x: Tensor) -> tuple[Tensor, ...]:
    column, flat = x.t()[1], x.view(-1)
    x.diagonal().mul_(2)
    flat[::2] += 1
    return column * 1, x.t().reshape(-1).neg_(), x.contiguous().add_(1) * 1


case("views", through_views, floats(3, 3), decomposed=True)


def through_parts(z: Tensor) -> tuple[Tensor, ...]:
    real, conjugate = z.real, z.conj()
    z.imag[0] = 5
    torch.view_as_real(z)[1].mul_(2)
    conjugate[2] = 1j
    return real * 1, conjugate * 1


case("complex_parts", through_parts, floats(3, dtype=torch.cfloat))
case("bits", lambda x: x.view(torch.int32)[1:].bitwise_and_(0x7FFFFFFF) * 1, floats(4))


def rebound(x: Tensor) -> Tensor:
    source = x + 1
    torch.empty(0).set_(source).mul_(2)
    return source


case("set", rebound, floats(3))
case("set_part", lambda x: torch.empty(0).set_(x, 1, (2,), (2,)).neg_() * 1, floats(5))
case("to_dense", lambda x: x.to_dense().neg_() * 1, floats(2))


class Counter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(2))

    def forward(self, x: Tensor) -> Tensor:
        self.total += x
        return self.total * 2


case("state", Counter(), floats(2), then=[(floats(2),), (floats(2),)], decomposed=True)


def in_branch(x: Tensor) -> Tensor:
    with torch.no_grad():
        return torch.cond(x.sum() > 0, lambda x: x.add_(1) * 2, lambda x: x - 1, (x,))


case("write_in_branch", in_branch, uniform(3), then=[(-uniform(3),)])


def in_loop(count: Tensor, x: Tensor) -> tuple[Tensor, ...]:
    def trip(i: Tensor) -> tuple[Tensor]:
        x.mul_(2)
        return (i - 1,)

    with torch.no_grad():
        return while_loop(lambda i: i > 0, trip, (count,))


case("write_in_loop", in_loop, tensor(3), floats(2), then=[(tensor(0), floats(2))])


def from_sizes(x: Tensor) -> tuple[object, ...]:
    n = x.shape[0]
    return (
        n // 2,
        -n % 3,
        x * (n / 4),
        x * (n > 3),
        torch.sym_max(n, 4),
        x * n**0.5,
        x.t().stride(1),
    )


case("sizes", from_sizes, floats(5, 2), dynamic=[ROWS], then=[(floats(3, 2),)])
case(
    "item",
    lambda x, k: x * (k.item() + 1),
    floats(2),
    tensor(1.5),
    then=[(floats(2), tensor(-3.0))],
)


def checked(x: Tensor, k: Tensor) -> Tensor:
    length = k.item()
    torch._check(length >= 1)
    torch._check(length <= x.shape[0])
    return x[:length]


case(
    "check",
    checked,
    floats(4),
    tensor(2),
    then=[Fails("assertion", floats(4), tensor(0)), (floats(4), tensor(4))],
)


def asserted(x: Tensor) -> Tensor:
    torch._assert_async((x > 0).all(), "weights must be positive")
    return x.log()


case("assert", asserted, uniform(2), then=[Fails("be positive", -uniform(2)), (uniform(2),)])
case(
    "offsets_from_data",
    lambda x, cuts: x.tensor_split(cuts),
    floats(5, 2),
    tensor([1, 3]),
    then=[(floats(5, 2), tensor([0, 5]))],
)


def sparsely(x: Tensor) -> Tensor:
    x[1 :: x.shape[0] // 3] *= 2
    return x[:: x.shape[0] // 2] * 1


case(
    "step_from_size",
    sparsely,
    floats(9, 2),
    dynamic=[ROWS],
    then=[(floats(14, 2),)],
    decomposed=True,
)
case(
    "tensor_of_sizes",
    lambda x: torch.tensor([x.shape[0], 2 * x.shape[0]]),
    floats(3),
    dynamic=[ROWS],
    then=[(floats(5),)],
)
case(
    "strides_over_another_dtype",
    lambda z: (
        z.imag.as_strided((2,), (3,)) * 1,
        z.view(torch.int32).as_strided((2,), (1,), 3) * 1,
    ),
    floats(4, dtype=torch.cfloat),
)
case(
    "strides_over_a_conjugate",
    lambda z: z.conj().as_strided((2,), (2,)) * 1,
    floats(4, dtype=torch.cfloat),
    refused="resolve_conj",
)


def inquisitive(x: Tensor) -> Tensor:
    return x * (1 + x.is_set_to(x + 1) + torch.can_cast(x.dtype, torch.int64)) + torch._cast_Int(x)


case("questions", inquisitive, floats(3) * 9)
