"""Rows of different lengths."""

import torch

from scripts.recorded import case, floats, tensor

aten = torch.ops.aten
OFFSETS = tensor([0, 2, 2, 5])

case(
    "padded",
    lambda x, offsets: [
        aten._jagged_to_padded_dense_forward(x, [offsets], [n], -1) for n in (2, 4)
    ],
    floats(5, 2),
    OFFSETS,
)
case(
    "unpadded",
    lambda x, offsets: aten._padded_dense_to_jagged_forward(x, [offsets]),
    floats(3, 3, 2),
    OFFSETS,
    then=[(floats(3, 3, 2), tensor([0, 1, 2, 3]))],
)
case("compressed", aten._convert_indices_from_coo_to_csr, tensor([0, 0, 2, 2, 2]), 4)
case("expanded", aten._convert_indices_from_csr_to_coo, OFFSETS, tensor([1, 3, 0, 1, 2]))
case("sparse", lambda x: torch.sparse.mm(x.to_sparse(), x), floats(2, 2), refused="dense ones")
