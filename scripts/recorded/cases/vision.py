"""torchvision's operators."""

import torch
from torchvision import ops

from scripts.recorded import case, floats, uniform

native = torch.ops.torchvision


def boxes(count, dtype=torch.float32):
    corners = uniform(count, 2, low=-2, high=6, dtype=dtype)
    return torch.cat([corners, corners + uniform(count, 2, low=0.2, high=9, dtype=dtype)], 1)


def regions(count, dtype=torch.float32):
    return torch.cat([(torch.arange(count) % 2)[:, None], boxes(count, dtype)], 1)


case(
    "nms",
    lambda boxes, scores: ops.nms(boxes, scores, 0.3),
    boxes(20),
    floats(20).round(),
    dynamic=True,
    then=[(boxes(8), floats(8))],
)
case(
    "regions",
    lambda x, r: (
        ops.roi_align(x, r, (2, 3), 0.8),
        ops.roi_align(x, r, 2, 0.5, 2, aligned=True),
        native.roi_pool(x, r, 0.8, 2, 3),
        native.ps_roi_align(x, r, 0.8, 2, 1, -1),
        native.ps_roi_pool(x, r, 0.8, 1, 2),
    ),
    floats(2, 4, 5, 6),
    regions(5),
    dynamic=True,
    then=[(floats(2, 4, 3, 3), regions(2))],
)


def region_gradients(g, x, r):
    _, places = native.roi_pool(x, r, 0.8, 2, 1)
    _, channels = native.ps_roi_pool(x, r, 0.8, 2, 1)
    return (
        native._roi_align_backward(g, r, 0.8, 2, 1, *x.shape, -1, True),
        native._roi_pool_backward(g, r, places, 0.8, 2, 1, *x.shape),
        native._ps_roi_align_backward(g[:, :1], r, channels, 0.8, 2, 1, 2, *x.shape),
        native._ps_roi_pool_backward(g[:, :1], r, channels, 0.8, 2, 1, *x.shape),
    )


case(
    "region_gradients",
    region_gradients,
    floats(4, 2, 2, 1, dtype=torch.double),
    floats(2, 2, 4, 5, dtype=torch.double),
    regions(4, torch.double),
)


def deformable(x, offset, mask, weight, bias):
    y = ops.deform_conv2d(x, offset, weight, bias, (2, 1), (1, 0), (1, 2), mask)
    options = 2, 1, 1, 0, 1, 2, 2, 3, True
    return (
        y,
        ops.deform_conv2d(x, offset, weight, None, (2, 1), (1, 0), (1, 2)),
        native._deform_conv2d_backward(y.sin(), x, weight, offset, mask, bias, *options),
    )


case(
    "deformable",
    deformable,
    floats(2, 6, 3, 4),
    floats(2, 24, 2, 2),
    uniform(2, 12, 2, 2),
    floats(4, 3, 2, 2),
    floats(4),
)
