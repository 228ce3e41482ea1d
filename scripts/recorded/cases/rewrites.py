"""Forms that the simplifier rewrites, and near misses that it must leave alone."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scripts.recorded import bools, case, floats, ints


class Weighted(nn.Module):
    """Calls `function(x, *weights)` with constant weights."""

    def __init__(self, function: Callable[..., Any], *weights: Tensor) -> None:
        super().__init__()
        self.function = function
        self.weights = nn.ParameterList(nn.Parameter(w, requires_grad=False) for w in weights)

    def forward(self, x: Tensor) -> Any:
        return self.function(x, *self.weights)


def heads() -> list[Tensor]:
    return [floats(2, 2, 5, 4) for _ in range(3)]


def with_blind_row() -> Tensor:
    keeps = bools(2, 1, 5, 5)
    keeps[..., 0] = True
    keeps[0, 0, 3] = False
    return keeps


def filled(filler: float, q: Tensor, k: Tensor, v: Tensor, keeps: Tensor) -> Tensor:
    return (q @ k.mT / 2).masked_fill(~keeps, filler).softmax(-1) @ v


def biased(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    return ((q * 0.3) @ k.mT + bias).softmax(-1) @ v


def causal(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return biased(q, k, v, torch.full((5, 5), torch.finfo().min).triu(1))


def grouped(q: Tensor, k: Tensor, v: Tensor, keeps: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k[:, :1], v[:, :1], keeps, enable_gqa=True)


for name, filler in ("inf", -math.inf), ("lowest", torch.finfo().min), ("1e9", -1e9), ("5", -5.0):
    case(f"attention_filled_{name}", partial(filled, filler), *heads(), with_blind_row())
case("attention_biased", biased, *heads(), floats(2, 5, 5), decomposed=True)
case("attention_of_matrices", biased, floats(3, 4), floats(6, 4), floats(6, 2), floats(6))
case("attention_causal", causal, *heads())
case("attention_grouped", grouped, *heads(), with_blind_row(), decomposed=True)


def layer_norm(axis: int, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    centered = x - x.mean(axis, keepdim=True)
    return weight * (centered / (centered.pow(2).mean(axis, keepdim=True) + 0.1).sqrt()) + bias


for axis in 1, 2:
    case(f"norm_{axis}", Weighted(partial(layer_norm, axis), floats(4), floats(4)), floats(2, 4, 4))
case("norm_across", lambda x: x * (x.square().mean(1) + 0.1).rsqrt(), floats(4, 4))
case("gelu", lambda x: x * 0.5 * (1 + torch.erf(x / math.sqrt(2))), floats(9))
case("hard", lambda x: (F.hardswish(x), F.hardsigmoid(x)), 3 * floats(9), decomposed=True)


def dequantized(x: Tensor, values: Tensor, scales: Tensor) -> Tensor:
    return F.linear(x, values.float() * scales)


bytes_ = ints(64, 64, low=-128, high=128, dtype=torch.int8)
case("int8_by_column", Weighted(dequantized, bytes_, floats(64, 1) / 500), floats(2, 64))
case("int8_by_depth", Weighted(dequantized, bytes_, floats(64) / 500), floats(2, 64))
case("int8_table", Weighted(lambda x, table: table.float()[x], bytes_), ints(3))
case("bfloat16", nn.Linear(64, 64).bfloat16(), floats(2, 64, dtype=torch.bfloat16))


def siblings(x: Tensor, a: Tensor, b: Tensor, c: Tensor, bias: Tensor) -> Tensor:
    return F.silu(x @ a + bias) * (x @ b) * (x @ c).sum(-1, keepdim=True)


def rotary(x: Tensor, angles: Tensor) -> Tensor:
    return x * angles.cos() + torch.cat([-x[..., 8:], x[..., :8]], -1) * angles.sin()


def joined(x: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return F.max_pool2d(torch.cat([F.conv2d(x, a), x, F.conv2d(x, b, padding=1)], 1).relu(), 2)


def last_token(x: Tensor, weight: Tensor) -> Tensor:
    mixed = F.scaled_dot_product_attention(x @ weight, x, x)
    return F.layer_norm(x + mixed.tanh() @ weight, (4,))[:, :, -1]


projections = floats(4, 3), floats(4, 3), floats(4, 5), floats(3)
case("siblings", Weighted(siblings, *projections), floats(2, 4), dynamic=True)
case("rotary", rotary, floats(2, 3, 16), floats(3, 16))
case("joined", Weighted(joined, floats(2, 3, 1, 1), floats(5, 3, 3, 3)), floats(2, 3, 4, 4))
case(
    "last_token",
    Weighted(last_token, floats(4, 4)),
    floats(2, 2, 5, 4),
    dynamic=[{2: torch.export.Dim("length")}],
    then=[(floats(2, 2, 3, 4),)],
)
for layer in nn.LSTM, nn.GRU:
    both_ways = layer(3, 4, bidirectional=True)
    case(f"unrolled_{layer.__name__}", both_ways, floats(4, 2, 3), decomposed=True)
