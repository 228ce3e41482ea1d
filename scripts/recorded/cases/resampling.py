"""Resizing and grid sampling."""

import torch
from torch.nn import functional as F

from scripts.recorded import case, floats, ints, uniform

aten = torch.ops.aten
TARGETS = ({"scale_factor": 2}, {"scale_factor": (1.7, 0.6)}, {"size": (2, 7)})
EDGES = ("zeros", "border", "reflection")

for mode, options in {
    "nearest": [{}],
    "nearest-exact": [{}],
    "bilinear": [{}, {"align_corners": True}, {"antialias": True}],
    "bicubic": [{}, {"align_corners": True}, {"antialias": True}],
}.items():

    def resize(x, mode=mode, options=options):
        return [F.interpolate(x, mode=mode, **to, **more) for to in TARGETS for more in options]

    case(mode, resize, floats(1, 1, 4, 5), dynamic=True, then=[(floats(1, 1, 5, 4),)])
    case(f"{mode}_bytes", resize, ints(1, 1, 4, 5, low=0, high=256, dtype=torch.uint8))

case(
    "many_channels",
    lambda x: (
        F.interpolate(x, scale_factor=(2, 1)),
        F.interpolate(x, scale_factor=(1, 3), mode="bilinear"),
        F.interpolate(x, scale_factor=(3, 2), mode="bilinear", align_corners=True),
    ),
    floats(1, 32, 2, 2),
    dynamic=True,
    decomposed=True,
)
case(
    "other_ranks",
    lambda x: (
        F.interpolate(x, 7, mode="linear"),
        F.interpolate(x, scale_factor=1.5),
        F.interpolate(x[None, None], (3, 1, 5), mode="trilinear", align_corners=True),
        F.interpolate(x[None, None], (3, 1, 5), mode="nearest-exact"),
    ),
    floats(2, 2, 3),
    decomposed=True,
)
case(
    "lanczos",
    lambda x: F.interpolate(x, (3, 7), mode="lanczos", antialias=True),
    floats(1, 1, 8, 4),
)
case(
    "resizing_gradients",
    lambda g: (
        aten.upsample_nearest2d_backward(g, [5, 3], [1, 2, 2, 4]),
        aten._upsample_nearest_exact2d_backward(g, [5, 3], [1, 2, 2, 4]),
        aten.upsample_bilinear2d_backward(g, [5, 3], [1, 2, 2, 4], False, 2.7, 0.8),
        aten.upsample_bicubic2d_backward(g, [5, 3], [1, 2, 2, 4], True),
        aten._upsample_bilinear2d_aa_backward(g, [5, 3], [1, 2, 2, 4], False),
    ),
    floats(1, 2, 5, 3),
)
for axes, modes in ((2, ("bilinear", "nearest", "bicubic")), (3, ("bilinear", "nearest"))):

    def sample(x, grid, modes=modes):
        return [
            F.grid_sample(x, grid, m, e, a) for m in modes for e in EDGES for a in (False, True)
        ]

    def gradients(g, x, grid, modes=modes, name=f"grid_sampler_{axes}d_backward"):
        backward, both = getattr(aten, name), [True, True]
        return [
            backward(g, x, grid, m, e, m == e, both) for m in range(len(modes)) for e in range(3)
        ]

    image, points = floats(2, 2, *(3, 4, 2)[:axes]), (2, 3, 1)[:axes]
    grid = uniform(2, *points, axes, low=-1.8, high=1.8)
    case(f"grid_{axes}d", sample, image, grid, dynamic=axes == 2)
    case(f"grid_{axes}d_gradients", gradients, floats(2, 2, *points), image, grid)
case(
    "affine",
    lambda a, b: (
        F.affine_grid(a, [2, 1, 3, 1], False),
        grid := F.affine_grid(b, [1, 1, 2, 2, 3], True),
        aten.affine_grid_generator_backward(grid, [1, 1, 2, 2, 3], False),
    ),
    floats(2, 2, 3),
    floats(1, 3, 4),
)
case(
    "grid_bfloat16",
    lambda x, grid: [F.grid_sample(x, grid, mode, "border") for mode in ("bilinear", "nearest")],
    floats(1, 1, 2, 300, dtype=torch.bfloat16),
    uniform(1, 2, 6, 2, low=-1, high=1, dtype=torch.bfloat16),
)
case(
    "grid_not_finite",
    lambda x, grid: [F.grid_sample(x, grid, "bilinear", e, False) for e in EDGES],
    floats(1, 1, 2, 2, 3),
    torch.tensor([float("nan"), float("inf"), -float("inf")]).diag().view(1, 1, 1, 3, 3),
)
