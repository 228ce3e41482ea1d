"""PT2E's and torchao's operators, and fake quantisation."""

import torch
import torch.ao.quantization.fx._decomposed  # noqa: F401  (defines quantized_decomposed)
import torch.nn.functional as F
from torch import Tensor, nn
from torch.ao.quantization import (
    FusedMovingAvgObsFakeQuantize,
    MovingAveragePerChannelMinMaxObserver,
)
from torchao import quantization

from scripts.recorded import case, floats, ints, uniform

pt2e = torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)


def per_tensor(x: Tensor) -> list[Tensor]:
    levels = pt2e.quantize_per_tensor(x, 0.01, 3, *INT8)
    return [levels, pt2e.dequantize_per_tensor(levels, 0.01, 3, *INT8)]


def chosen(x: Tensor) -> list[Tensor]:
    scale, zero = pt2e.choose_qparams.tensor(x, 0, 255, 1e-6, torch.uint8)
    levels = pt2e.quantize_per_tensor.tensor(x, scale, zero, 0, 255, torch.uint8)
    return [scale.float(), zero, levels]


def per_channel(x: Tensor, scales: Tensor, zeros: Tensor) -> list[Tensor]:
    levels = pt2e.quantize_per_channel(x, scales, zeros, 1, *INT8)
    return [levels, pt2e.dequantize_per_channel(levels, scales, zeros, 1, *INT8)]


def per_token(x: Tensor) -> list[Tensor]:
    scales, zeros = pt2e.choose_qparams_per_token_asymmetric(x, torch.int8)
    levels = pt2e.quantize_per_token(x, scales, zeros, *INT8)
    return [levels, pt2e.dequantize_per_token(levels, scales, zeros, *INT8, torch.float32)]


def per_group(x: Tensor, scales: Tensor, zeros: Tensor) -> list[Tensor]:
    levels = pt2e.quantize_per_channel_group(x, scales, zeros, -8, 7, torch.int8, 2)
    back = pt2e.dequantize_per_channel_group(levels, scales, zeros, -8, 7, torch.int8, 2, x.dtype)
    return [levels, back]


def fake(x: Tensor, scales: Tensor, zeros: Tensor) -> list[Tensor]:
    return [
        torch.fake_quantize_per_tensor_affine(x, 0.1, 2, 0, 15),
        torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, -10, 10),
    ]


def quantised_layer(configuration: object) -> nn.Module:
    layer = nn.Sequential(nn.Linear(32, 4)).eval()
    quantization.quantize_(layer, configuration)
    return layer


case("per_tensor", per_tensor, floats(2, 5))
case("chosen", chosen, floats(2, 5))
case("per_channel", per_channel, floats(2, 3, 2), uniform(3) / 20, ints(3))
case("per_token", per_token, floats(3, 6))
case("per_group", per_group, floats(2, 4), uniform(2, 2) / 2, ints(2, 2, low=-2, high=3))
case("fake", fake, floats(4, 3), uniform(3) / 4, ints(3, dtype=torch.int32))
case(
    "int8_product",
    torch._weight_int8pack_mm,
    *(floats(2, 32), ints(4, 32, dtype=torch.int8), uniform(4)),
)
for name, configuration in {
    "weights": quantization.Int8WeightOnlyConfig(),
    "activations": quantization.Int8DynamicActivationInt8WeightConfig(),
    "int4": quantization.IntxWeightOnlyConfig(torch.int4, quantization.PerGroup(16)),
    "float8": quantization.Float8WeightOnlyConfig(),
}.items():
    case(f"torchao_{name}", quantised_layer(configuration), floats(3, 32), decomposed=True)


def scaled(a: Tensor, b: Tensor, rows: Tensor, columns: Tensor) -> list[Tensor]:
    a, b = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn).t()
    one, whole = rows[0, 0], F.ScalingType.TensorWise
    return [
        torch._scaled_mm(a, b, one, one, columns[0], out_dtype=torch.float32),
        torch._scaled_mm(a, b, rows, columns, out_dtype=torch.bfloat16),
        torch._scaled_mm(a, b, one * 64, one * 64),
        torch._scaled_mm(a, b, one * 999, one * 999, out_dtype=torch.float8_e5m2),
        F.scaled_mm(a, b, one, whole, one, whole),
    ]


case("scaled", scaled, floats(2, 16), floats(16, 16), uniform(2, 1), uniform(1, 16))

by_channel = FusedMovingAvgObsFakeQuantize(
    MovingAveragePerChannelMinMaxObserver,
    *INT8[:2],
    dtype=torch.qint8,
    qscheme=torch.per_channel_symmetric,
    averaging_constant=0.5,
)
by_channel(floats(3, 4))
frozen = FusedMovingAvgObsFakeQuantize()
frozen(floats(3, 4))
frozen.disable_observer()
for name, observer in {
    "whole": FusedMovingAvgObsFakeQuantize(averaging_constant=0.3),
    "by_channel": by_channel,
    "frozen": frozen,
}.items():
    later = [(floats(3, 4) * 3,), (uniform(3, 4),)]
    case(f"observed_{name}", observer, floats(3, 4), then=later, decomposed=True)
