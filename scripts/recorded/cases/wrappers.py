"""Operators that wrap a graph or another operator, and vmap."""

from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor, nn, vmap
from torch._higher_order_ops import auto_functionalize, invoke_quant_packed, invoke_subgraph
from torch._higher_order_ops.hints_wrap import hints_wrapper
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.out_dtype import out_dtype
from torch._higher_order_ops.strict_mode import strict_mode
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch.export import Dim

from scripts.recorded import Fails, case, floats, ints, tensor, uniform

aten = torch.ops.aten
ROWS = {0: Dim.DYNAMIC}

case("hints", lambda x: hints_wrapper(torch.sub, (x, x * x), {}, hints={"outer": True}), floats(3))
case("strict_mode", lambda x: strict_mode(torch.sin, (x,)), floats(3))
case(
    "out_dtype",
    lambda a, b: out_dtype(aten.mm.default, torch.int32, a, b),
    ints(2, 3, low=90, high=127, dtype=torch.int8),
    ints(3, 2, low=90, high=127, dtype=torch.int8),
)


def without_gradients(x: Tensor) -> Tensor:
    y = x + 1
    with torch.no_grad():
        y[0].mul_(3)
    return y


case("no_grad", without_gradients, floats(2, 2))


class Mixed(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convolution, self.linear = nn.Conv1d(2, 2, 1), nn.Linear(3, 3)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            narrow = self.linear(self.convolution(x))
            scores = torch.einsum("bij,bkj->bik", narrow, x)
            attended = F.scaled_dot_product_attention(x, narrow, x)
            widened = F.l1_loss(narrow, narrow * 2), torch.cat([narrow, x])
            with torch.autocast("cpu", enabled=False):
                exact = self.linear(x)
        return narrow, scores, attended, exact, *widened


case("autocast", Mixed(), floats(1, 2, 3))
case("invoke_subgraph", lambda x: invoke_subgraph(lambda x: (x.sin(),), "region", x), floats(3))
case("invoke_quant", lambda x: invoke_quant_packed(lambda x: (x.sin(),), x), floats(3))


def drawn_twice(x: Tensor) -> tuple[Tensor, Tensor]:
    state, first = run_and_save_rng_state(aten.rand_like.default, x)
    second = torch.rand_like(x)
    again = run_with_rng_state(state, aten.rand_like.default, x)
    return first == again, (torch.rand_like(x) == second).all() | (second == first).all()


case("random_state", drawn_twice, floats(8))

# PyTorch wraps only custom operators so, but no test can bring one without Python.
for_any_operator = patch.object(auto_functionalize, "can_auto_functionalize", lambda op: True)
BATCH_NORM = aten._native_batch_norm_legit.default
SETTINGS = {"weight": None, "bias": None, "training": True, "momentum": 0.5, "eps": 1e-5}


@for_any_operator
def on_copies(x: Tensor, mean: Tensor, variance: Tensor) -> Any:
    return auto_functionalize.auto_functionalized(
        BATCH_NORM, input=x, running_mean=mean, running_var=variance, **SETTINGS
    )


@for_any_operator
def on_copied_bases(x: Tensor, means: Tensor, variances: Tensor) -> Any:
    mean = {"base_index": 0, "slice_dim": 0, "slice_start": 1, "slice_end": 3}
    variance = {"base_index": 1, "size": [2], "stride": [2], "storage_offset": 1}
    views = {f"_running_mean_{key}": value for key, value in mean.items()}
    views |= {f"_running_var_{key}": value for key, value in variance.items()}
    return auto_functionalize.auto_functionalized_v2(
        BATCH_NORM, input=x, _all_bases=[means, variances], **views, **SETTINGS
    )


case("auto_functionalized", on_copies, floats(4, 2), floats(2), uniform(2))
case("auto_functionalized_v2", on_copied_bases, floats(4, 2), floats(4), uniform(4))

case(
    "vmap_nested",
    vmap(vmap(lambda a, b: (a * b).sum(), in_dims=(0, None)), in_dims=(None, 1)),
    floats(2, 3),
    floats(3, 4),
    dynamic=[ROWS, None],
    then=[(floats(5, 3), floats(3, 4))],
)
case(
    "vmap_products",
    lambda a, b, w: vmap(lambda a, b: (a @ w, w @ b, a @ b, F.layer_norm(a, [3], w[0])))(a, b),
    floats(2, 4, 2, 3),
    floats(2, 3, 3),
    floats(3, 3),
)
case(
    "vmap_windows",
    lambda x, w: vmap(lambda x: F.max_pool2d(F.conv2d(x, w), 2).softmax(1))(x),
    floats(3, 2, 1, 4, 4),
    floats(2, 1, 2, 2),
)
case("vmap_ensemble", vmap(lambda x, w: F.layer_norm(x, [4], w)), floats(3, 2, 4), floats(3, 4))
case(
    "vmap_indexing",
    lambda x, i, table: vmap(
        lambda x, i: (
            table[i % 3],
            x[:, i],
            x[:, table[0].argsort()],
            x[0].index_put((i,), x[1, 0]),
        )
    )(x, i),
    floats(2, 3, 4),
    ints(2, 2, low=0, high=4),
    floats(3, 4),
    then=[Fails("9", floats(2, 3, 4), tensor([[0, 1], [9, 0]]), floats(3, 4))],
)
case(
    "vmap_movement",
    vmap(lambda x: (torch.cat([x.t(), x.diagonal()[None]]).cumsum(0), x.argmax(1), x.sort()[0])),
    floats(2, 3, 3),
)
case(
    "vmap_in_a_loop",
    lambda x: map_rows(lambda x: vmap(torch.sum)(vmap(vmap(torch.mul))(x, x)), x),
    floats(2, 3, 4),
)
case("vmap_converts_a_number", vmap(lambda x: x / 7.0), ints(3), decomposed=True)
case("vmap_writes_its_rows", vmap(lambda x: x[1:].mul_(2) + 1, in_dims=1), floats(3, 2))
case(
    "vmap_shared_results",
    lambda x, y: vmap(lambda x: (y + 1, y * 2, x), out_dims=(0, None, 1))(x),
    floats(2, 3),
    floats(3),
)


def spread(randomness: str) -> Any:
    def draws(x: Tensor) -> Tensor:
        rows = vmap(lambda x: x * 0 + torch.rand(4), randomness=randomness)(x)
        return (rows[0] == rows[1]).all()

    return draws


case("vmap_same_draws", spread("same"), floats(2, 4))
case("vmap_different_draws", spread("different"), floats(2, 4))
case("jvp", lambda x: torch.func.jvp(torch.sin, (x,), (x,)), floats(2), refused="_make_dual")
