"""Activation functions, softmax, and their gradient operators."""

from math import inf

import torch
import torch.nn.functional as F
from torch import Tensor

from scripts.recorded import case, floats, tensor, uniform

aten = torch.ops.aten
POINTS = tensor([-90.0, -6.0, -3.5, -1.0, -0.5, -0.01, 0.0, 0.2, 0.5, 1.0, 2.5, 6.0, 21.0, 90.0])
PLAIN = """relu relu6 hardtanh hardsigmoid hardswish hardshrink softshrink tanhshrink leaky_relu elu
    selu celu softplus softsign logsigmoid silu mish gelu rrelu"""


def plain(x: Tensor) -> list[Tensor]:
    return [getattr(F, name)(x) for name in PLAIN.split()]


def with_settings(x: Tensor) -> list[Tensor]:
    return [
        *(F.hardtanh(x, -0.5, 2.0), F.threshold(x, 0.5, 9.0), F.leaky_relu(x, -0.3)),
        *(F.hardshrink(x, 1.0), F.softshrink(x, 0.1), F.elu(x, 0.4), F.celu(x, 2.0)),
        *(F.softplus(x, 3.0, 2.0), F.gelu(x, approximate="tanh"), F.rrelu(x, 0.1, 0.7)),
    ]


case("plain", plain, POINTS, decomposed=True)
case("plain_bfloat16", plain, POINTS.bfloat16())
case("plain_float64", plain, POINTS.double())
case("settings", with_settings, POINTS)
case("in_place", lambda x: F.silu(F.relu6(x, inplace=True), inplace=True) * 1, POINTS)
case("prelu", lambda x, w: (F.prelu(x, w), F.prelu(x, w[:1])), floats(2, 3, 2), floats(3))
case("glu", lambda x: F.glu(x, 0), floats(4, 3), decomposed=True)
case(
    "softmax",
    lambda x: (x.softmax(0), x.log_softmax(-1), F.softmin(x, 1), x.softmax(1, torch.double)),
    floats(3, 5) * 40,
    dynamic=True,
    then=[(floats(2, 37),)],
)
case(
    "softmax_edges",
    lambda x: (x.softmax(1), x.log_softmax(1), x[0, 0].softmax(0), x[:0].softmax(0)),
    tensor([[0.0, -inf], [-inf, -inf], [inf, 1.0]]),
)


def gradients(g: Tensor, x: Tensor) -> list[Tensor]:
    names = "hardsigmoid hardswish silu mish gelu sigmoid tanh"
    return [
        *(getattr(aten, f"{name}_backward")(g, x) for name in names.split()),
        aten.gelu_backward(g, x, approximate="tanh"),
        aten.hardtanh_backward(g, x, -1, 1),
        aten.threshold_backward(g, x, 0),
        aten.hardshrink_backward(g, x, 0.5),
        aten.softshrink_backward(g, x, 0.5),
        aten.leaky_relu_backward(g, x, 0.2, False),
        aten.elu_backward(g, 0.5, 2, 1.5, False, x),
        aten.elu_backward(g, 0.5, 2, 1.5, True, x),
        aten.softplus_backward(g, x, 2, 5),
        aten.glu_backward(g[:7], x, 0),
        aten.glu_jvp(F.glu(x, 0), x, g, 0),
    ]


case("gradients", gradients, uniform(14), POINTS)
