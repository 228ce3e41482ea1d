"""Padding."""

import torch
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from scripts.recorded import case, floats, ints

aten = torch.ops.aten
MODES = ("constant", "reflect", "replicate", "circular")

case(
    "modes",
    lambda x: [pad(x, (2, 1, 0, 1), mode) for mode in MODES],
    floats(2, 3, 4),
    dynamic=True,
    then=[(floats(2, 4, 5),)],
)
case("cutting", lambda x: [pad(x, (-1, 2, 1, -2), mode) for mode in MODES], floats(1, 4, 5))
case("value", lambda x: (pad(x, (1, 0), value=2.7), pad(x[:0], (0, 0, 1, 1), value=3)), ints(1, 2))
case(
    "gradients",
    lambda g, x: (
        aten.reflection_pad2d_backward(g, x, [2, -1, 1, 1]),
        aten.replication_pad2d_backward(g, x, [2, -1, 1, 1]),
    ),
    floats(1, 4, 5),
    floats(1, 2, 4),
)
case(
    "sequences",
    lambda x: (pad_sequence(x), pad_sequence(x, True, 2.0, "left")),
    [floats(1, 2), floats(3, 2)],
)
