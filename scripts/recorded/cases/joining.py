"""Joining, splitting, repeating, rolling and flipping."""

import torch

from scripts.recorded import Fails, case, floats, ints, tensor

case(
    "stacks",
    lambda *x: (torch.hstack(x), torch.vstack(x), torch.dstack(x), torch.column_stack(x)),
    floats(3),
    ints(3),
)
case("chunk_cat", torch._chunk_cat, [floats(2, 3), floats(2, 5, 2)], 1, 2)
case(
    "splits",
    lambda x: (*x.tensor_split(3, 1), *x.tensor_split([3, 1, -1, 9], 1), *x.vsplit(2)),
    floats(2, 5),
)
case(
    "repeats",
    lambda x: (x.repeat(2, 1, 2), x.tile(2), x.repeat(0, 1), x.repeat_interleave(2, 1)),
    ints(2, 3),
    dynamic=True,
    then=[(ints(3, 2),)],
)
case(
    "repeat_by_tensor",
    lambda x, repeats: (x.repeat_interleave(repeats, 0), torch.repeat_interleave(repeats)),
    floats(3, 2),
    tensor([0, 3, 1]),
    then=[(floats(3, 2), tensor([0, 0, 0])), Fails("negative", floats(3, 2), tensor([2, -1, 1]))],
)
case(
    "repeat_to_size",
    lambda x, repeats: x.repeat_interleave(repeats, output_size=4),
    floats(2),
    tensor([1, 3]),
    then=[Fails("output_size", floats(2), tensor([1, 2]))],
)
case(
    "reorder",
    lambda x: (x.roll(-7), x.roll((1, 9), (0, 1)), x.flip(0, 1), x.rot90(), x.rot90(-1)),
    ints(3, 4),
    dynamic=True,
    then=[(ints(2, 5),)],
)
case(
    "grids",
    lambda x, y: (*torch.meshgrid(x, y, indexing="xy"), torch.cartesian_prod(x, y)),
    ints(2),
    ints(3),
)
case(
    "combinations",
    lambda x: (torch.combinations(x, 3), torch.combinations(x, 3, True), torch.combinations(x, 5)),
    ints(4),
)
