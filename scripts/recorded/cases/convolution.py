"""Convolutions, and moves between channels and pixels."""

import torch
from torch import nn
from torch.nn import functional as F

from scripts.recorded import case, floats, ints

aten = torch.ops.aten

case(
    "same_size",
    lambda x, w: (
        F.conv2d(x, w, padding="same", dilation=(1, 3)),
        F.conv2d(x[0], w, padding="valid"),
    ),
    floats(1, 2, 4, 5),
    floats(3, 2, 2, 4),
    decomposed=True,
)
for name, layer in {
    "blocks": nn.ConvTranspose2d(4, 2, 2, 2),
    "overlapping": nn.ConvTranspose2d(4, 2, 4, 2, 1),
    "uneven": nn.ConvTranspose2d(4, 2, 3, (2, 3), 1, (1, 2), groups=2),
    "gaps": nn.ConvTranspose2d(4, 1, (1, 3), (3, 4), (0, 3), dilation=(1, 2)),
    "depthwise": nn.ConvTranspose2d(4, 4, 3, 2, (3, 0), groups=4, dilation=(3, 1)),
}.items():
    case(
        f"transposed_{name}", layer, floats(2, 4, 3, 2), dynamic=True, then=[(floats(3, 4, 2, 3),)]
    )
case("transposed_line", nn.ConvTranspose1d(2, 3, 8, 4, 2), floats(2, 3), decomposed=True)
case("transposed_volume", nn.ConvTranspose3d(2, 2, (2, 3, 1), 2, (0, 1, 0)), floats(1, 2, 2, 3, 2))
case(
    "dtypes",
    lambda z, n: [f(x, x[..., :2]) for x in (z, n) for f in (F.conv1d, F.conv_transpose1d)],
    floats(2, 2, 4, dtype=torch.complex64),
    ints(2, 2, 4),
)
case(
    "time_first",
    lambda g, x, w, b: (torch.conv_tbc(x, w, b, 1), aten.conv_tbc_backward(g, x, w, b, 1)),
    floats(5, 2, 2),
    floats(4, 2, 3),
    floats(2, 3, 2),
    floats(2),
)


def gradients(groups, transposed, mask=(True, True, True)):
    def function(x, w):
        options = [2, 1], [1, 0], [1, 2], transposed, [int(transposed), 0], groups
        y = aten.convolution(x, w, None, *options)
        results = aten.convolution_backward(y.sin(), x, w, [y.shape[1]], *options, mask)
        return [result for result, is_wanted in zip(results, mask, strict=True) if is_wanted]

    return function


case("gradients", gradients(2, False), floats(2, 4, 4, 4), floats(2, 2, 3, 2))
case("gradients_depthwise", gradients(2, False), floats(2, 2, 4, 4), floats(2, 1, 3, 2))
case("gradients_transposed", gradients(2, True), floats(2, 4, 2, 2), floats(4, 3, 3, 2))
case(
    "gradients_masked",
    gradients(1, False, (True, False, False)),
    floats(1, 1, 4, 4),
    floats(2, 1, 3, 2),
)
case(
    "columns",
    lambda x: (
        columns := F.unfold(x, (2, 3), (2, 1), 1, (1, 2)),
        F.fold(columns[0], x.shape[2:], (2, 3), (2, 1), 1, (1, 2)),
    ),
    floats(2, 2, 4, 5),
    dynamic=True,
    then=[(floats(2, 2, 3, 6),)],
)
case(
    "shuffles",
    lambda x: (F.pixel_shuffle(x, 2), F.pixel_unshuffle(x[0], 2), F.channel_shuffle(x, 2)),
    ints(1, 8, 2, 4, dtype=torch.int8),
)


def by_sample(x, w):
    """Gives each sample its own weights, so the groups and the window vary from call to call."""
    groups, padding = x.shape[0], w.shape[-1] // 2
    x, w = x.flatten(0, 1)[None], w.flatten(0, 1)
    y = F.conv1d(x, w, None, 2, padding, 1, groups)
    options = [2], [padding], [1], False, [0], groups, [True, True, False]
    return (
        y,
        F.conv_transpose1d(y, w, None, 2, 1, 1, groups),
        aten.convolution_backward(y, x, w, None, *options)[:2],
    )


case(
    "varying_window",
    by_sample,
    floats(2, 2, 9),
    floats(2, 3, 2, 3),
    dynamic=True,
    then=[(floats(3, 2, 8), floats(3, 2, 2, 4))],
)
case(
    "second_gradients",
    lambda g, x, w: aten._convolution_double_backward(
        x.sin(), w.cos(), w[:, 0, 0], g, w, x, [2], [1], [1], False, [0], 1, [True] * 3
    ),
    floats(2, 3, 3),
    floats(2, 2, 5),
    floats(3, 2, 3),
)
