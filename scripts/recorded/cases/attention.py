"""Attention, its fused kernels, and softmax."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention as attention

from scripts.recorded import bools, case, exported_as, floats, tensor

aten = torch.ops.aten
on_cpu = aten._scaled_dot_product_flash_attention_for_cpu
# The second query sees no key.
SEEN = tensor([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 1, 0]]).bool()
BIAS = torch.zeros(3, 4).masked_fill(~SEEN, -torch.inf)


def heads(queries: int = 2, keys: int = 2) -> tuple[Tensor, Tensor, Tensor]:
    return floats(2, queries, 3, 2), floats(2, keys, 4, 2), floats(2, keys, 4, 2)


def ends_meet(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return attention(query, key, value, torch.ones(3, 4, dtype=torch.bool).tril(1))


def positions_first(kernel: Any, *options: Any) -> Any:
    return lambda *x: kernel(*(own.transpose(1, 2) for own in x), *options)[0].transpose(1, 2)


def cpu_gradients(grad: Tensor, *inputs: Tensor) -> Any:
    saved = on_cpu(*inputs, attn_mask=BIAS, scale=0.4)
    backward = aten._scaled_dot_product_flash_attention_for_cpu_backward
    return backward(grad, *inputs, *saved, 0.0, False, attn_mask=BIAS, scale=0.4)


def efficient_gradients(grad: Tensor, *inputs: Tensor) -> Any:
    saved = aten._scaled_dot_product_efficient_attention(*inputs, True)
    backward = aten._scaled_dot_product_efficient_attention_backward
    return backward(grad, *inputs, *saved, 0.0, [True] * 4)


def masked_softmax(grad: Tensor, x: Tensor, mask: Tensor) -> list[Tensor]:
    output = aten._masked_softmax(x, mask, 1, 2)
    return [output, aten._masked_softmax_backward(grad, output, mask, 1)]


case("masked", attention, *heads(), SEEN, decomposed=True)
case("unbatched", partial(attention, is_causal=True), floats(3, 2), floats(4, 2), floats(4, 5))
case(
    "grouped",
    partial(attention, enable_gqa=True, scale=0.3),
    *heads(4, 2)[:2],
    floats(2, 1, 4, 3),
)
case("dropout", partial(attention, dropout_p=0.5), *heads(), shape_only=True)
case("dropout_of_all", partial(attention, dropout_p=1.0), *heads())
case("math", aten._scaled_dot_product_attention_math, *heads(), BIAS)
case("math_boolean", aten._scaled_dot_product_attention_math, *heads(), SEEN)
case(
    "math_dropped",
    aten._scaled_dot_product_attention_math,
    *(*heads(), None, 0.3, True, bools(2, 2, 3, 4)),
)
case("cpu", lambda q, k, v, bias: on_cpu(q, k, v, attn_mask=bias), *heads(), BIAS)
case(
    "cpu_causal",
    partial(on_cpu, is_causal=True),
    *heads(4, 2),
    dynamic=True,
    then=[(floats(3, 4, 5, 2), *floats(2, 3, 2, 5, 2))],
)
case("cpu_gradients", cpu_gradients, floats(2, 4, 3, 2), *heads(4, 2))
case(
    "flash",
    exported_as(lambda *x: aten._scaled_dot_product_flash_attention(*x, 0.0, True)[0], ends_meet),
    *heads(),
)
case(
    "flash_inner",
    exported_as(
        positions_first(aten._flash_attention_forward, None, None, 3, 4, 0.0, False, False),
        attention,
    ),
    *heads(),
)
case(
    "efficient_inner",
    exported_as(positions_first(aten._efficient_attention_forward, *[None] * 5, 0.0, 2), ends_meet),
    *heads(),
)
for name in ("efficient", "cudnn"):
    kernel = getattr(aten, f"_scaled_dot_product_{name}_attention")

    def fused(*inputs: Tensor, kernel: Any = kernel) -> tuple[Tensor, Tensor]:
        output, totals = kernel(*inputs, True)[:2]
        return output, totals.flatten(2)[..., :3]

    case(
        name,
        exported_as(fused, lambda q, k, v, bias: on_cpu(q, k, v, attn_mask=bias)),
        *heads(),
        floats(2, 2, 3, 4),
    )
case(
    "efficient_gradients",
    exported_as(efficient_gradients, lambda grad, *x: torch.func.vjp(attention, *x)[1](grad)),
    floats(2, 2, 3, 2),
    *heads(),
    floats(2, 2, 3, 4),
)

PROJECTIONS = (floats(12, 4), floats(12), floats(4, 4), floats(4))
PADDING = tensor([[False, False, True], [False, True, True]])
for name, options in {
    "padded": (PADDING, True, True, 1),
    "blind": (~SEEN[:, :3], True, False, 0),
}.items():
    case(
        f"multi_head_{name}",
        aten._native_multi_head_attention,
        *(*floats(3, 2, 3, 4), 4, 2, *PROJECTIONS, *options),
    )
for first in (False, True):
    case(
        f"encoder_norm_{'first' if first else 'last'}",
        aten._transformer_encoder_layer_fwd,
        *(floats(2, 3, 4), 4, 2, *PROJECTIONS, first, first, 1e-3, *floats(4, 4)),
        *(floats(5, 4), floats(5), floats(4, 5), floats(4)),
        *(torch.zeros(2, 3).masked_fill(PADDING, -torch.inf), 1),
    )
case("split_heads", aten._transform_bias_rescale_qkv, floats(2, 3, 12), floats(12), 2)
case("module", nn.MultiheadAttention(4, 2, add_bias_kv=True), *floats(3, 3, 2, 4), decomposed=True)

case("safe_softmax", aten._safe_softmax, BIAS + floats(3, 4), 1, torch.double)
case("special_softmax", lambda x: [torch.special.softmax(x, 0), x.log_softmax(1)], floats(2, 3))
case("masked_softmax", masked_softmax, *floats(2, 3, 4), ~SEEN)
case("softmax_gradient", aten._softmax_backward_data, *floats(2, 3, 2), 0, torch.float)
case("log_softmax_gradient", aten._log_softmax_backward_data, *floats(2, 3, 2), -1, torch.float)
