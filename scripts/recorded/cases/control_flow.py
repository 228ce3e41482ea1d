"""Branches and loops."""

import torch
from torch import Tensor
from torch._higher_order_ops import associative_scan, scan, while_loop
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.while_loop import while_loop_stack_output_op
from torch.export import Dim

from scripts.recorded import Fails, case, floats, ints, tensor, uniform

ROWS = {0: Dim.DYNAMIC}


def by_sign(x: Tensor) -> Tensor:
    return torch.cond(x.sum() > 0, lambda x: x[:1] * 2, lambda x: x - 1, (x,))


case("cond_sizes_differ", by_sign, uniform(3, 2), then=[(-uniform(3, 2),)], decomposed=True)
case(
    "cond_on_a_size",
    lambda x: torch.cond(x.shape[0] > 3, torch.sin, torch.cos, (x,)),
    floats(5),
    dynamic=[ROWS],
    then=[(floats(2),)],
)
case(
    "cond_fails_only_where_it_runs",
    lambda x, i: torch.cond(x[0] > 0, lambda: x[i], lambda: x[:1] + 1, ()),
    uniform(3),
    tensor([1]),
    then=[
        (-uniform(3), tensor([7])),
        Fails("7", uniform(3), tensor([7])),
        (uniform(3), tensor([2])),
    ],
)

case(
    "map",
    lambda xs, y: map_rows(lambda x, y: (x * y, x.sum()), xs, y),
    floats(3, 2),
    floats(2),
    dynamic=[ROWS, None],
    then=[(floats(5, 2), floats(2))],
    decomposed=True,
)
case(
    "map_in_map_with_cond",
    lambda xs: map_rows(
        lambda rows: map_rows(lambda x: torch.cond(x[0] > 0, torch.exp, torch.neg, (x,)), rows), xs
    ),
    floats(2, 3, 2),
)


def decay(carry: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    return carry * 0.5 + x, carry.clone()


case(
    "scan",
    lambda start, xs: scan(decay, start, xs),
    floats(2),
    floats(4, 2),
    dynamic=[None, ROWS],
    then=[(floats(2), floats(9, 2))],
    decomposed=True,
)
case(
    "scan_reversed", lambda a, xs: scan(decay, a, xs, dim=1, reverse=True), floats(2), floats(2, 3)
)
case(
    "scan_swaps_its_carries",
    lambda a, b, xs: scan(lambda c, x: ((c[1].clone(), c[0] + x), x * 2), (a, b), xs),
    ints(2),
    ints(2),
    ints(5, 2),
)
case(
    "scan_without_rows",
    lambda start, xs: scan(lambda carry, x: (carry + x, None), start, xs)[0],
    floats(2),
    floats(3, 2),
)


def compose(a: tuple[Tensor, Tensor], b: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    return a[0] * b[0], a[1] * b[0] + b[1]


case(
    "associative_scan",
    lambda a, b: associative_scan(compose, (a, b), dim=0),
    uniform(5, 2),
    floats(5, 2),
    dynamic=[ROWS, ROWS],
    then=[(uniform(2, 2), floats(2, 2))],
    decomposed=True,
)
case(
    "associative_scan_generic",
    lambda x: associative_scan(torch.matmul, x, dim=0, reverse=True, combine_mode="generic"),
    floats(4, 2, 2),
)


def halve(x: Tensor) -> tuple[Tensor, ...]:
    return while_loop(lambda n, x: x.sum() > 1, lambda n, x: (n + 1, x / 2), (tensor(0), x))


case("while", halve, uniform(4) * 9, then=[(uniform(4) / 9,)], decomposed=True)
case(
    "while_on_integers",
    lambda x: x * while_loop(lambda i, n: i < x.shape[0], lambda i, n: (i + 1, n + i), (0, 1))[1],
    floats(4),
    dynamic=[ROWS],
    then=[(floats(6),)],
)


def countdown(n: Tensor, x: Tensor) -> tuple[Tensor, ...]:
    return while_loop_stack_output_op(lambda n, x: n > 0, lambda n, x: (n - 1, x + n), (n, x), ())


case(
    "while_stacked",
    countdown,
    tensor(3),
    floats(2),
    then=[(tensor(0), floats(2)), (tensor(1), floats(2)), (tensor(37), floats(2))],
)
case(
    "while_around_scan",
    lambda x, xs: while_loop(
        lambda n, x: n < 3, lambda n, x: (n + 1, scan(decay, x, xs)[1].sum(0)), (tensor(0), x)
    ),
    floats(2),
    floats(3, 2),
)
case(
    "while_around_nonzero",
    lambda x: while_loop(lambda x: x.max() > 0, lambda x: (x - x[x > 0].numel(),), (x,)),
    ints(6),
    then=[(ints(6) * 5,)],
)
