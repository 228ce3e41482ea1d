"""Norms, their running statistics and their gradient operators."""

import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.nn import functional

from scripts.recorded import case, exported_as, floats, uniform

aten = torch.ops.aten
ALL = [True] * 3


def affine(channels: int) -> tuple[Tensor, Tensor]:
    return floats(channels), floats(channels)


def running(channels: int) -> tuple[Tensor, Tensor]:
    return floats(channels), uniform(channels)


def layer_gradients(grad: Tensor, x: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
    _, mean, scale = aten.native_layer_norm(x, [3, 2], weight, bias, 1e-3)
    backward = aten.native_layer_norm_backward
    return [
        *backward(grad, x, [3, 2], mean, scale, weight, bias, ALL),
        backward(grad, x, [3, 2], mean, scale, None, None, [True, False, False])[0],
    ]


def rms_gradients(grad: Tensor, x: Tensor, weight: Tensor) -> list[Tensor]:
    scale = aten._fused_rms_norm(x, [3], weight, 1e-3)[1]
    return [*aten._fused_rms_norm_backward(grad, x, [3], scale, weight, [True, True])]


def rms_autograd(grad: Tensor, x: Tensor, weight: Tensor) -> list[Tensor]:
    return [*torch.func.vjp(lambda x, w: torch.rms_norm(x, [3], w, 1e-3), x, weight)[1](grad)]


def group_gradients(grad: Tensor, x: Tensor, weight: Tensor) -> list[Tensor]:
    _, mean, scale = aten.native_group_norm(x, weight, None, 2, 4, 3, 2, 1e-3)
    return [*aten.native_group_norm_backward(grad, x, mean, scale, weight, 2, 4, 3, 2, ALL)]


def batch_gradients(grad: Tensor, x: Tensor, weight: Tensor, *stats: Tensor) -> list[Tensor]:
    saved = aten.native_batch_norm(x, weight, None, None, None, True, 0.1, 1e-3)[1:]
    return [
        *aten.native_batch_norm_backward(grad, x, weight, None, None, *saved, True, 1e-3, ALL),
        *aten.native_batch_norm_backward(grad, x, weight, *stats, None, None, False, 1e-3, ALL),
    ]


def weight_gradients(grad: Tensor, v: Tensor, g: Tensor) -> list[Tensor]:
    weight, norms = aten._weight_norm_interface(v, g, 2)
    return [weight, norms, *aten._weight_norm_interface_backward(grad, v, g, norms, 2)]


case("layer", aten.native_layer_norm, floats(2, 3, 2), [3, 2], floats(3, 2), floats(3, 2), 1e-3)
case("layer_half", aten.native_layer_norm, floats(2, 5, dtype=torch.half), [5], None, None, 1e-3)
case("layer_empty", functional.layer_norm, floats(0, 3), [3], decomposed=True)
case("layer_gradients", layer_gradients, floats(2, 3, 2), floats(2, 3, 2), *floats(2, 3, 2))
case("rms", aten._fused_rms_norm, floats(2, 3, 2), [3, 2], floats(3, 2), 0.1)
case("rms_tiny", functional.rms_norm, floats(2, 4, dtype=torch.bfloat16) * 1e-4, [4])
case("rms_complex", functional.rms_norm, floats(2, 3, dtype=torch.cfloat), [3])
case("rms_gradients", exported_as(rms_gradients, rms_autograd), *floats(2, 2, 3), floats(3))
case(
    "group",
    lambda x, weight, bias: functional.group_norm(x, 2, weight, bias),
    floats(2, 4, 3, 2),
    *affine(4),
    dynamic=True,
    decomposed=True,
    then=[(floats(3, 4, 2, 5), *affine(4))],
)
case("group_saved", aten.native_group_norm, floats(2, 6), None, floats(6), 2, 6, 1, 2, 1e-3)
case("group_gradients", group_gradients, *floats(2, 2, 4, 3), floats(4))
case("batch_eval", aten.native_batch_norm, floats(2, 3), *affine(3), *running(3), False, 0.1, 1e-3)
case(
    "batch_update",
    aten._batch_norm_with_update,
    floats(2, 3, 2),
    *affine(3),
    *running(3),
    0.3,
    1e-3,
    decomposed=True,
)
case(
    "batch_training_bfloat16",
    nn.BatchNorm1d(3).bfloat16(),
    floats(2, 3, 4).bfloat16(),
    decomposed=True,
    then=[(floats(2, 3, 4).bfloat16(),)],
)
case("batch_statistics", torch.batch_norm_update_stats, floats(3, 2, 2), *running(2), 0.3)
case("batch_no_channels", functional.batch_norm, floats(0), *running(0))
case("batch_empty", functional.batch_norm, floats(0, 3), *running(3), None, None, True)
for name, module in {
    "batch_training": nn.BatchNorm1d(3),
    "instance_training": nn.InstanceNorm1d(3, affine=True, track_running_stats=True),
    "instance_eval": nn.InstanceNorm1d(3, track_running_stats=True).eval(),
}.items():
    case(
        name,
        module,
        floats(2, 3, 4),
        dynamic=[{0: Dim.AUTO, 2: Dim.AUTO}],
        decomposed=True,
        then=[(floats(3, 3, 2),)],
    )
case(
    "instance_statistics",
    functional.instance_norm,
    floats(2, 3, 4),
    *running(3),
    *affine(3),
    decomposed=True,
)
for library in ("cudnn", "miopen"):
    for training in (False, True):
        kernel = getattr(aten, f"{library}_batch_norm")
        case(
            f"{library}_{'training' if training else 'eval'}",
            exported_as(
                lambda *arguments, kernel=kernel: kernel(*arguments)[:3], aten.native_batch_norm
            ),
            floats(2, 3, 2),
            *affine(3),
            *running(3),
            training,
            0.2,
            1e-3,
        )
case("batch_gradients", batch_gradients, *floats(2, 2, 3, 2), floats(3), *running(3))
case("weight", torch._weight_norm, floats(2, 3, 2), floats(1, 3, 1), 1, decomposed=True)
case("weight_whole", torch._weight_norm, floats(2, 3), floats(), -1)
case("weight_vector", torch._weight_norm, floats(3), floats(3), 0)
case("weight_gradients", weight_gradients, *floats(2, 2, 3, 2), floats(1, 1, 2))
case("except_dim", torch.norm_except_dim, floats(2, 3, 2), 3, -2)
